/* Opens, binds and loads the object of profile.bpf.c. */
#include "profile/programs.h"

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

static bool follow_members(struct programs *programs, const struct bpf_program *on_fork,
			   struct event_source *source, struct deltac_error *err)
{
	const struct map members = { .name = "members",
				     .fd = programs_map_fd(programs, "members") };

	if (!array_view_open(&programs->members, &members, MEMBER_WORDS * 8UL, true, err))
		return false;
	source->members = (uint64_t *)programs->members.at;
	programs->fork_link = bpf_program__attach(on_fork);
	return programs->fork_link || fail_errno(err, "cannot attach to sched_process_fork");
}

bool programs_load(struct programs *programs, const void *object, size_t size,
		   struct loader *loader, struct event_source *source, struct deltac_error *err)
{
	struct bpf_program *program, *stacks, *choices, *forks, *clock;

	programs->object = bpf_object__open_mem(object, size, NULL);
	if (!programs->object)
		return fail_errno(err, "cannot open the BPF object");
	bpf_object__for_each_program(program, programs->object)
		bpf_program__set_autoload(program, false);
	stacks = want(programs, !source->period_ns ? "on_probe"
				: source->is_crowd ? "on_member_sample"
						   : "on_sample");
	choices = source->choices.trace_id ? want(programs, "on_choice") : NULL;
	forks = source->is_crowd ? want(programs, "on_fork") : NULL;
	clock = want(programs, "read_clock");
	if (!bind_object(programs->object, loader, NULL, err))
		return false;
	if (bpf_object__load(programs->object) != 0)
		return fail_errno(
			err,
			"cannot load the BPF program, which needs root and Linux 6.1 or later with BTF");
	programs->inodes = (struct map){ .name = "deltac_inodes",
					 .fd = programs_map_fd(programs, "deltac_inodes"),
					 .shape.capacity = DELTAC_MAX_INODES };
	source->stacks.program_fd = bpf_program__fd(stacks);
	source->choices.program_fd = choices ? bpf_program__fd(choices) : -1;
	return (measure_clock_offset(programs, clock) ||
		fail_errno(err, "cannot read the kernel's clock")) &&
	       (!forks || follow_members(programs, forks, source, err));
}

void programs_close(struct programs *programs)
{
	array_view_close(&programs->members);
	bpf_link__destroy(programs->fork_link);
	bpf_object__close(programs->object);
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
