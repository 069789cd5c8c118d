/*
 * Run the OpenTelemetry eBPF profiler's own unwinder on deltac's pinned maps.
 *
 *   otel-consumer OBJECT PIN_DIR COMMAND...
 *
 * OBJECT is upstream's prebuilt tracer.ebpf.amd64. Each sample of COMMAND is printed as one line of
 * ID+ADDRESS, innermost frame first; `deltac list` has the IDs' files. Needs root, and deltac in
 * PATH. docs/opentelemetry.md explains the steps.
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <deltac/pins.h>
#include <err.h>
#include <errno.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The number of bpf_task_pt_regs, which the headers of Linux before 5.15 lack. */
#define HELPER_TASK_PT_REGS 175
#define SAMPLES_PER_SECOND 499
#define POLL_MICROSECONDS 10000
#define BUFFER_BYTES (4U << 20)

struct consumer {
	struct bpf_object *object;
	const char *pin_dir;
	enum deltac_layout layout;
	/* Offsets in upstream's struct Trace, which differ from release to release. */
	size_t length_at, frames_at, kernel_length_at;
	size_t stacks, whole;
};

/* libbpf takes only global functions for programs, and upstream's unwinders are local. */
static void make_programs_global(char *image, size_t size)
{
	Elf *elf = elf_memory(image, size);
	Elf_Scn *section = NULL;
	size_t names;

	if (!gelf_getclass(elf) || elf_getshdrstrndx(elf, &names) != 0)
		errx(1, "the object is not an ELF file");
	while ((section = elf_nextscn(elf, section))) {
		GElf_Shdr header, home;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
			continue;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
			const char *name;

			if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC ||
			    !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &home))
				continue;
			name = elf_strptr(elf, names, home.sh_name);
			if (name && strcmp(name, ".text") != 0)
				image[header.sh_offset + i * sizeof(Elf64_Sym) +
				      offsetof(Elf64_Sym, st_info)] =
					GELF_ST_INFO(STB_GLOBAL, STT_FUNC);
		}
	}
	elf_end(elf);
}

static struct bpf_object *open_object(const char *path)
{
	static char image[16 << 20];
	FILE *file = fopen(path, "re");
	struct bpf_object *object;
	size_t size;

	if (!file)
		err(1, "%s", path);
	size = fread(image, 1, sizeof(image), file);
	fclose(file);
	elf_version(EV_CURRENT);
	make_programs_global(image, size);
	object = bpf_object__open_mem(image, size, NULL);
	if (!object || !bpf_object__btf(object))
		errx(1, "%s: not a BPF object of v0.0.202545 or later", path);
	return object;
}

static struct bpf_map *map_named(const struct consumer *c, const char *name)
{
	struct bpf_map *map = bpf_object__find_map_by_name(c->object, name);

	if (!map)
		errx(1, "the object has no map %s", name);
	return map;
}

static struct bpf_program *program_named(const struct consumer *c, const char *name)
{
	struct bpf_program *program = bpf_object__find_program_by_name(c->object, name);

	if (!program)
		errx(1, "the object has no program %s", name);
	return program;
}

/* 0 if there is no such member. */
static size_t member_offset(const struct btf *btf, const char *type_name, const char *member)
{
	const struct btf_type *type =
		btf__type_by_id(btf, btf__find_by_name_kind(btf, type_name, BTF_KIND_STRUCT));

	for (int i = 0; type && i < btf_vlen(type); i++)
		if (strcmp(btf__name_by_offset(btf, btf_members(type)[i].name_off), member) == 0)
			return btf_member_bit_offset(type, i) / 8;
	return 0;
}

static size_t trace_offset(const struct consumer *c, const char *member)
{
	return member_offset(bpf_object__btf(c->object), "Trace", member);
}

/* Frames of variable length arrived in the same release as the new unwind record. */
static void read_types(struct consumer *c)
{
	bool is_2026 = trace_offset(c, "frame_data");

	c->layout = is_2026 ? DELTAC_LAYOUT_OTEL2026 : DELTAC_LAYOUT_OTEL2024;
	c->length_at = trace_offset(c, is_2026 ? "frame_data_len" : "stack_len");
	c->kernel_length_at = trace_offset(c, "num_kernel_frames");
	c->frames_at = trace_offset(c, is_2026 ? "frame_data" : "frames");
	if (!c->length_at || !c->frames_at)
		errx(1, "the object has no struct Trace of a known form");
}

static int open_pin(const struct consumer *c, const char *name)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", c->pin_dir, name);
	fd = bpf_obj_get(path);
	if (fd < 0)
		err(1, "%s (`deltac load` makes the pins)", path);
	return fd;
}

/* The records of both layouts have one size, so nothing else would notice a mix-up. */
static void check_layout(const struct consumer *c)
{
	int fd = open_pin(c, "deltac_meta"), zero = 0;
	struct deltac_meta meta;

	if (bpf_map_lookup_elem(fd, &zero, &meta) != 0 || meta.version != DELTAC_PINS_VERSION ||
	    meta.layout != c->layout)
		errx(1, "%s: this object needs pins made with --layout %s", c->pin_dir,
		     c->layout == DELTAC_LAYOUT_OTEL2026 ? "otel-2026" : "otel-2024");
	close(fd);
}

/* Unlike reuse by pin path, this accepts maps of other sizes than the object declares. */
static void adopt(const struct consumer *c, const char *name)
{
	int fd = open_pin(c, name);

	if (bpf_map__reuse_fd(map_named(c, name), fd) != 0)
		err(1, "cannot adopt %s", name);
	close(fd);
}

static void adopt_pins(const struct consumer *c)
{
	adopt(c, "stack_delta_page_to_info");
	adopt(c, "unwind_info_array");
	for (int bucket = 8; bucket <= 23; bucket++) {
		char name[40];

		snprintf(name, sizeof(name), "exe_id_to_%d_stack_deltas", bucket);
		adopt(c, name);
	}
}

/* Sets a load-time variable, in the releases that have it. */
static void set_variable(const struct consumer *c, const char *name, uint64_t value)
{
	const struct btf *btf = bpf_object__btf(c->object);
	struct bpf_map *map = map_named(c, ".rodata.var");
	const struct btf_type *section = btf__type_by_id(btf, bpf_map__btf_value_type_id(map));
	size_t size;
	char *values = (char *)bpf_map__initial_value(map, &size);

	for (int i = 0; i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *variable = &btf_var_secinfos(section)[i];
		uint32_t name_off = btf__type_by_id(btf, variable->type)->name_off;

		if (strcmp(btf__name_by_offset(btf, name_off), name) == 0)
			memcpy(values + variable->offset, &value, variable->size);
	}
}

/*
 * For a sample in kernel mode, the unwinder reads the user registers off
 * the task's kernel stack.
 */
static void set_kernel_offsets(const struct consumer *c)
{
	struct btf *kernel = btf__load_vmlinux_btf();
	int16_t stack_at = (int16_t)(kernel ? member_offset(kernel, "task_struct", "stack") : 0);
	/* return bpf_task_pt_regs(task) - task->stack; */
	const struct bpf_insn code[] = {
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_task_btf },
		{ BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_6, BPF_REG_0, stack_at, 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_0, 0, 0 },
		{ BPF_JMP | BPF_CALL, .imm = HELPER_TASK_PT_REGS },
		{ BPF_ALU | BPF_SUB | BPF_X, BPF_REG_0, BPF_REG_6, 0, 0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "Dual MIT/GPL", code,
				    sizeof(code) / sizeof(*code), NULL);
	LIBBPF_OPTS(bpf_test_run_opts, run);

	if (!stack_at || program < 0 || bpf_prog_test_run_opts(program, &run) != 0)
		err(1, "cannot find where this kernel keeps user registers");
	set_variable(c, "task_stack_offset", stack_at);
	set_variable(c, "stack_ptregs_offset", run.retval);
	close(program);
	btf__free(kernel);
}

static void load_programs(const struct consumer *c)
{
	/* The first two in the order of their slots in perf_progs. */
	static const char *const names[] = { "perf_unwind_stop", "perf_unwind_native",
					     "native_tracer_entry" };
	struct bpf_map *traces = map_named(c, "trace_events");
	struct bpf_program *program;

	bpf_object__for_each_program(program, c->object) bpf_program__set_autoload(program, false);
	for (int i = 0; i < 3; i++) {
		bpf_program__set_autoload(program_named(c, names[i]), true);
		bpf_program__set_type(program_named(c, names[i]), BPF_PROG_TYPE_PERF_EVENT);
	}
	if (bpf_map__type(traces) == BPF_MAP_TYPE_RINGBUF)
		bpf_map__set_max_entries(traces, BUFFER_BYTES);
	set_variable(c, "origin_id_sampling", 1);
	set_variable(c, "inverse_pac_mask", UINT64_MAX);
	set_kernel_offsets(c);
	if (bpf_object__load(c->object) != 0)
		err(1, "cannot load the object");
	for (int slot = 0; slot < 2; slot++) {
		int fd = bpf_program__fd(program_named(c, names[slot]));

		if (bpf_map_update_elem(bpf_map__fd(map_named(c, "perf_progs")), &slot, &fd, 0) !=
		    0)
			err(1, "cannot fill perf_progs");
	}
}

struct frame {
	uint64_t file, address; /* the address of an error is its code */
	bool is_error;
};

/* Both return the frame's length in words. */
static size_t read_frame_2024(const uint64_t *words, struct frame *frame)
{
	*frame = (struct frame){ words[0], words[1], words[2] & 0x80 };
	return 3;
}

static size_t read_frame_2026(const uint64_t *words, struct frame *frame)
{
	*frame = (struct frame){ words[1], words[0] << 12 >> 12, words[0] >> 56 & 1 };
	return words[0] >> 52 & 15;
}

static int print_trace(void *context, void *trace, size_t size)
{
	struct consumer *c = context;
	bool is_2026 = c->layout == DELTAC_LAYOUT_OTEL2026;
	struct frame frame = { .is_error = true };
	size_t at = c->frames_at, end;
	uint16_t length, kernel_length = 0;

	memcpy(&length, (char *)trace + c->length_at, sizeof(length));
	end = at + length * (is_2026 ? 8 : 24);
	/* Newer releases put the kernel's frames first, as bare addresses. */
	if (c->kernel_length_at)
		memcpy(&kernel_length, (char *)trace + c->kernel_length_at, sizeof(kernel_length));
	at += 8 * (size_t)kernel_length;
	/* Amid exec or exit a thread has no user stack. */
	if (at == end)
		return 0;
	while (at < end && end <= size) {
		uint64_t words[3] = { 0 };

		memcpy(words, (char *)trace + at,
		       end - at < sizeof(words) ? end - at : sizeof(words));
		at += 8 * (is_2026 ? read_frame_2026 : read_frame_2024)(words, &frame);
		if (frame.is_error) {
			printf("error %" PRIu64 "\n", frame.address);
			break;
		}
		printf("%016" PRIx64 "+0x%" PRIx64 "%c", frame.file, frame.address,
		       at < end ? ' ' : '\n');
	}
	c->stacks++;
	c->whole += !frame.is_error;
	return 0;
}

static void print_perf_sample(void *context, int cpu, void *trace, __u32 size)
{
	(void)cpu;
	print_trace(context, trace, size);
}

static pid_t start(char *const *command)
{
	pid_t pid;

	errno = posix_spawnp(&pid, command[0], NULL, NULL, command, environ);
	if (errno) {
		warn("%s", command[0]);
		return -1;
	}
	return pid;
}

static bool attach(const struct consumer *c, pid_t pid)
{
	struct perf_event_attr event = {
		.size = sizeof(event),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 1000000000 / SAMPLES_PER_SECOND,
		.inherit = true,
	};
	int fd = syscall(SYS_perf_event_open, &event, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0 && bpf_program__attach_perf_event(program_named(c, "native_tracer_entry"), fd))
		return true;
	warn("cannot sample the command");
	return false;
}

/* Changes when the process maps other code. */
static uint64_t hash_code_mappings(pid_t pid)
{
	char line[PATH_MAX + 128];
	uint64_t hash = 0;
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	maps = fopen(line, "re");
	if (!maps)
		return 0;
	while (fgets(line, sizeof(line), maps))
		for (const char *at = strstr(line, " r-xp ") ? line : ""; *at; at++)
			hash = hash * 31 + *at;
	fclose(maps);
	return hash;
}

/* deltac loads the process's files, and writes their addresses into the object's own trie. */
static bool run_deltac(const struct consumer *c, pid_t pid)
{
	char number[16], trie[PATH_MAX];
	char *command[] = { "deltac", "load",	   "--quiet",	       "--pid",
			    number,   "--pin-dir", (char *)c->pin_dir, "--pid-map",
			    trie,     NULL };
	int status = -1;
	pid_t loader;

	snprintf(number, sizeof(number), "%d", pid);
	snprintf(trie, sizeof(trie), "%s/consumer_%d", c->pin_dir, pid);
	if (bpf_obj_pin(bpf_map__fd(map_named(c, "pid_page_to_mapping_info")), trie) != 0) {
		warn("%s", trie);
		return false;
	}
	loader = start(command);
	if (loader > 0)
		waitpid(loader, &status, 0);
	unlink(trie);
	return status == 0;
}

/* The process stands still meanwhile, so that it cannot end half-way. */
static bool register_process(const struct consumer *c, pid_t pid)
{
	siginfo_t info;
	bool ok;

	kill(pid, SIGSTOP);
	ok = waitid(P_PID, pid, &info, WSTOPPED | WEXITED | WNOWAIT) == 0 &&
	     (info.si_code != CLD_STOPPED || run_deltac(c, pid));
	kill(pid, SIGCONT);
	return ok;
}

static bool profile(struct consumer *c, char *const *command)
{
	const struct bpf_map *traces = map_named(c, "trace_events");
	struct ring_buffer *ring = NULL;
	struct perf_buffer *perf = NULL;
	uint64_t registered = 0;
	bool ok, has_ended = false;
	pid_t pid;

	if (bpf_map__type(traces) == BPF_MAP_TYPE_RINGBUF)
		ring = ring_buffer__new(bpf_map__fd(traces), print_trace, c, NULL);
	else
		perf = perf_buffer__new(bpf_map__fd(traces), BUFFER_BYTES / getpagesize(),
					print_perf_sample, NULL, c, NULL);
	if (!ring && !perf)
		err(1, "cannot read trace_events");

	pid = start(command);
	ok = pid > 0 && attach(c, pid);
	while (ok && !has_ended) {
		uint64_t mapped;

		/* The unwinder does not wake its reader. */
		usleep(POLL_MICROSECONDS);
		mapped = hash_code_mappings(pid);
		ok = mapped == registered || register_process(c, pid);
		registered = mapped;
		has_ended = waitpid(pid, NULL, WNOHANG) == pid;
		if (ring)
			ring_buffer__consume(ring);
		else
			perf_buffer__consume(perf);
		fflush(stdout);
	}
	if (pid > 0 && !has_ended)
		kill(pid, SIGKILL);
	ring_buffer__free(ring);
	perf_buffer__free(perf);
	return ok;
}

int main(int argc, char **argv)
{
	static struct consumer c;

	if (argc < 4)
		errx(2, "usage: otel-consumer OBJECT PIN_DIR COMMAND...");
	c.object = open_object(argv[1]);
	c.pin_dir = argv[2];
	read_types(&c);
	check_layout(&c);
	adopt_pins(&c);
	load_programs(&c);
	if (!profile(&c, argv + 3))
		return 1;
	printf("%zu of %zu stacks are whole\n", c.whole, c.stacks);
	return 0;
}
