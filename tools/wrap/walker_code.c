/* Lets libbpf load wrap.bpf.c, and takes the relocated code just before the kernel would. */
#include "wrap/walker_code.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/util.h"

/* From objects.S. */
extern const char wrap_object[], wrap_object_end[];

static const char *const entry_names[ENTRIES] = { "deltac_wrap_stack", "deltac_wrap_stackid" };

struct extraction {
	struct walker_code *code;
	const struct btf *btf;
};

static void describe(struct walker_code *code, uint32_t index, const struct btf *btf, uint32_t type)
{
	const struct btf_type *func = btf__type_by_id(btf, type);
	const struct btf_type *prototype = btf__type_by_id(btf, func->type);
	struct walker_function *function = &code->functions[index];
	/* A struct btf_param is a name and a type. */
	const uint32_t *parameters = (const uint32_t *)(prototype + 1);

	snprintf(function->name, sizeof(function->name), "%s",
		 btf__name_by_offset(btf, func->name_off));
	function->is_global = btf_vlen(func) != 0;
	for (size_t i = 0; i < ENTRIES; i++) {
		if (strcmp(function->name, entry_names[i]) == 0) {
			code->entries[i] = index;
			function->is_global = false;
		}
	}
	function->parameter_count = function->is_global ? btf_vlen(prototype) : 0;
	for (size_t i = 0; i < function->parameter_count; i++) {
		const struct btf_type *parameter =
			btf__type_by_id(btf, btf__resolve_type(btf, parameters[2 * i + 1]));

		if (btf_is_ptr(parameter))
			function->pointee_sizes[i] = btf__resolve_size(btf, parameter->type);
	}
}

/* Replaces a load's descriptor by an index in map_ids. */
static int enter_map(struct walker_code *code, struct bpf_insn *insn)
{
	struct bpf_map_info info = { 0 };
	uint32_t index = 0;

	if (bpf_obj_get_info_by_fd(insn->imm, &info, &(uint32_t){ sizeof(info) }) != 0)
		return -errno;
	while (index < code->map_count && code->map_ids[index] != info.id)
		index++;
	if (index == WALKER_MAX_MAPS)
		return -E2BIG;
	code->map_ids[index] = info.id;
	code->map_count = MAX(code->map_count, index + 1);
	insn->imm = (int32_t)index;
	return 0;
}

static int take_code(struct bpf_program *program, struct bpf_prog_load_opts *load, long cookie)
{
	struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV },
				      { .code = BPF_JMP | BPF_EXIT } };
	const struct extraction *extraction = (const void *)cookie;
	struct walker_code *code = extraction->code;
	int status = 0;

	code->insn_count = bpf_program__insn_cnt(program);
	code->function_count = load->func_info_cnt;
	if (code->insn_count > WALKER_MAX_INSNS || code->function_count > WALKER_MAX_FUNCTIONS)
		return -E2BIG;
	memcpy(code->insns, bpf_program__insns(program), code->insn_count * sizeof(*code->insns));
	for (uint32_t i = 0; i < code->function_count; i++) {
		/* A struct bpf_func_info is an instruction and a type. */
		const uint32_t *record = (const uint32_t *)load->func_info + 2 * (size_t)i;

		code->functions[i].start = record[0];
		code->functions[i].end =
			i + 1 < code->function_count ? record[2] : code->insn_count;
		describe(code, i, extraction->btf, record[1]);
	}
	for (struct bpf_insn *insn = code->insns; !status && insn < code->insns + code->insn_count;
	     insn++)
		if (insn_is_load(insn, LOAD_MAP_FD) || insn_is_load(insn, LOAD_MAP_VALUE))
			status = enter_map(code, insn);
	load->func_info_cnt = load->line_info_cnt = 0;
	return status
		       ?: code->function_count ? bpf_program__set_insns(program, nothing, 2)
					       : -ENOTSUP;
}

struct bpf_object *walker_code_load(struct walker_code *code, const char *pin_dir,
				    struct deltac_error *err)
{
	struct extraction extraction = { .code = code };
	LIBBPF_OPTS(libbpf_prog_handler_opts, handling, .cookie = (long)&extraction,
		    .prog_prepare_load_fn = take_code);
	LIBBPF_OPTS(bpf_object_open_opts, opening, .pin_root_path = pin_dir);
	struct bpf_object *object;

	libbpf_register_prog_handler("deltac_wrap", BPF_PROG_TYPE_KPROBE, 0, &handling);
	object = bpf_object__open_mem(wrap_object, wrap_object_end - wrap_object, &opening);
	if (object) {
		extraction.btf = bpf_object__btf(object);
		if (bpf_object__load(object) == 0)
			return object;
	}
	error_set(err, DELTAC_SYSTEM, errno, "cannot load the walker%s",
		  errno == EPERM ? ", which needs root" : "");
	bpf_object__close(object);
	return NULL;
}

void walker_code_read_counters(const struct bpf_object *object, uint64_t sums[WRAP_COUNTERS])
{
	const int fd = bpf_object__find_map_fd_by_name(object, "deltac_counters");
	const size_t cpus = MAX(libbpf_num_possible_cpus(), 1);
	scoped_free uint64_t *counts = calloc(cpus, sizeof(*counts));

	for (uint32_t i = 0; counts && i < WRAP_COUNTERS; i++)
		if (bpf_map_lookup_elem(fd, &i, counts) == 0)
			for (size_t cpu = 0; cpu < cpus; cpu++)
				sums[i] += counts[cpu];
}
