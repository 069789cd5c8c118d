/* Opens, binds and loads the object of profile.bpf.c. */
#include "profile/programs.h"

#include "load/kernel_types.h"
#include "pins/inodes.h"

int programs_map_fd(const struct programs *programs, const char *name)
{
	return bpf_object__find_map_fd_by_name(programs->object, name);
}

static struct bpf_program *want(const struct programs *programs, const char *name)
{
	struct bpf_program *program = bpf_object__find_program_by_name(programs->object, name);

	bpf_program__set_autoload(program, true);
	return program;
}

/* Our clock is read last, so that no record seems earlier than it was. */
static bool measure_clock_offset(struct programs *programs, const struct bpf_program *program)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);
	uint64_t kernel_ns, before_ns = clock_ns(CLOCK_MONOTONIC), after_ns;

	if (bpf_prog_test_run_opts(bpf_program__fd(program), &options) != 0)
		return false;
	after_ns = clock_ns(CLOCK_MONOTONIC);
	if (bpf_map_lookup_elem(programs_map_fd(programs, "kernel_time"), &(uint32_t){ 0 },
				&kernel_ns) != 0)
		return false;
	if (kernel_ns < before_ns || kernel_ns > after_ns)
		programs->clock_offset_ns = kernel_ns - after_ns;
	return true;
}

static bool set_filter(struct programs *programs, const struct event_source *source)
{
	const struct profile_config config = {
		!source->has_members	? FILTER_NONE
		: source->cgroup_fd < 0 ? FILTER_MEMBERS
					: FILTER_CGROUP,
		getpid(),
	};

	return bpf_map__set_initial_value(
		       bpf_object__find_map_by_name(programs->object, ".rodata.profile"), &config,
		       sizeof(config)) == 0;
}

static bool share_members(struct programs *programs, struct event_source *source,
			  struct deltac_error *err)
{
	const struct map members = { .name = "members",
				     .fd = programs_map_fd(programs, "members") };

	if (!array_view_open(&programs->members, &members, MEMBER_WORDS * 8UL, true, err))
		return false;
	source->members = (uint64_t *)programs->members.at;
	return source->cgroup_fd < 0 ||
	       bpf_map_update_elem(programs_map_fd(programs, "cgroups"), &(uint32_t){ 0 },
				   &source->cgroup_fd, BPF_ANY) == 0 ||
	       fail_errno(err, "cannot use the cgroup");
}

bool programs_load(struct programs *programs, const void *object, size_t size,
		   struct loader *loader, struct event_source *source, struct deltac_error *err)
{
	struct bpf_program *program, *stacks, *choices, *clock;
	scoped_fd int types_fd = -1;

	programs->object = open_with_kernel_types(object, size, &types_fd);
	if (!programs->object)
		return fail_program(err, "cannot open the BPF object");
	bpf_object__for_each_program(program, programs->object)
		bpf_program__set_autoload(program, false);
	stacks = want(programs, source->is_off_cpu  ? "on_switch"
				: source->period_ns ? "on_sample"
						    : "on_probe");
	choices = source->choices.trace_id ? want(programs, "on_choice") : NULL;
	if (source->has_members)
		want(programs, "on_fork");
	if (source->is_off_cpu)
		want(programs, "on_wakeup");
	programs->namer = want(programs, "name_in_kernel");
	clock = want(programs, "read_clock");
	if (!inodes_create_private(&programs->inodes, err) ||
	    !bind_object(programs->object, loader, &programs->inodes, err))
		return false;
	if (!set_filter(programs, source) || bpf_object__load(programs->object) != 0)
		return fail_program(err, "cannot load the BPF program");
	source->stacks.program_fd = bpf_program__fd(stacks);
	source->choices.program_fd = choices ? bpf_program__fd(choices) : -1;
	return (measure_clock_offset(programs, clock) ||
		fail_errno(err, "cannot read the kernel's clock")) &&
	       (!source->has_members || share_members(programs, source, err));
}

bool programs_start(struct programs *programs, struct deltac_error *err)
{
	/* Wakes come first, so that no wait is begun whose end goes unseen. */
	static const char *const names[] = { "on_fork", "on_wakeup", "on_switch" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		const struct bpf_program *program =
			bpf_object__find_program_by_name(programs->object, names[i]);

		if (bpf_program__autoload(program) &&
		    !(vec_push(&programs->links, bpf_program__attach(program)) &&
		      *vec_last(&programs->links)))
			return fail_errno(err, "cannot attach to %s",
					  bpf_program__section_name(program));
	}
	return true;
}

void programs_stop(struct programs *programs)
{
	while (programs->links.len)
		bpf_link__destroy(programs->links.at[--programs->links.len]);
}

void programs_close(struct programs *programs)
{
	programs_stop(programs);
	vec_free(&programs->links);
	array_view_close(&programs->members);
	if (*programs->inodes.name)
		drop_fd(&programs->inodes.fd);
	bpf_object__close(programs->object);
}

bool programs_name_in_kernel(const struct programs *programs, uint64_t address,
			     struct kernel_name *name)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &address, .ctx_size_in = sizeof(address));

	if (bpf_prog_test_run_opts(bpf_program__fd(programs->namer), &options) != 0 ||
	    !options.retval ||
	    bpf_map_lookup_elem(programs_map_fd(programs, "kernel_name"), &(uint32_t){ 0 }, name) !=
		    0)
		return false;
	/* It is "NAME", "NAME [MODULE]", or else the address. */
	name->text[strcspn(name->text, " ")] = '\0';
	return strncmp(name->text, "0x", 2) != 0;
}

bool programs_read_counters(const struct programs *programs, struct sample_counters *sum,
			    struct deltac_error *err)
{
	int cpus = libbpf_num_possible_cpus();
	scoped_free struct sample_counters *by_cpu = calloc(MAX(cpus, 1), sizeof(*by_cpu));

	*sum = (struct sample_counters){ 0 };
	if (!by_cpu || bpf_map_lookup_elem(programs_map_fd(programs, "counters"), &(uint32_t){ 0 },
					   by_cpu) != 0)
		return fail_errno(err, "cannot read the counters");
	for (int cpu = 0; cpu < cpus; cpu++) {
		sum->dropped += by_cpu[cpu].dropped;
		sum->bytes += by_cpu[cpu].bytes;
		for (size_t end = 0; end < DELTAC_END_COUNT; end++)
			sum->ends[end] += by_cpu[cpu].ends[end];
	}
	return true;
}
