/* Reports, as warnings and in JSON, each way in which a profile may have missed samples. */
#include "profile_gaps.h"

#include <inttypes.h>

/* A virtual machine misses a few timer interrupts whenever its host is busy. */
#define MISSED_WORTH_A_WARNING 100

static json_t *json_ifunc(const struct probe *probe)
{
	json_t *chosen;

	if (!probe->resolver)
		return json_object();
	chosen = json_array();
	vec_each (vaddr, &probe->chosen)
		json_array_append_new(chosen, json_address(*vaddr));
	return json_pack("{s:{s:o, s:I, s:b}}", "ifunc", "implementations", chosen, "unconfirmed",
			 probe->unconfirmed, "unprobed", !!probe->unprobed.vaddr);
}

json_t *json_gaps(const struct profiler *p)
{
	return json_merged(
		json_pack("{s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "frequency", p->frequency,
			  "throttled", p->events.throttles, "missed", p->missed, "privileged_execs",
			  p->detached.count, "unfollowed_ns", p->detached.unfollowed_ns,
			  "cut_kernel_stacks", p->samples.cut_kernel_stacks, "cut_copies",
			  p->samples.cut_copies, "lost_records", p->events.lost),
		json_ifunc(&p->probe));
}

static void warn_of_ifunc(const struct probe *probe)
{
	if (probe->unprobed.vaddr)
		warn_about(print_warning, probe->object->path,
			   "%.200s is an IFUNC whose resolver chose %s:0x%" PRIx64
			   ", which had no probe: those calls are not counted",
			   probe->symbol,
			   probe->unprobed.object ? probe->unprobed.object->path : "[unknown]",
			   probe->unprobed.vaddr);
	if (probe->unconfirmed)
		warn_about(print_warning, probe->object->path,
			   "%.200s is an IFUNC whose resolver's choice was not known for %" PRIu64
			   " call%s: those may be of any of its implementations",
			   probe->symbol, probe->unconfirmed, plural(probe->unconfirmed));
}

static const char *why_no_samples(const struct profiler *p)
{
	if (p->options.probe_file)
		return "nothing called that function; calls that were inlined, or that go to another copy of the file, are not seen";
	if (p->options.is_off_cpu)
		return "no thread blocked; without --off-cpu, the profile shows where they run";
	if (p->options.cgroup && !p->initial_pids.len)
		return "the cgroup had no processes";
	if (p->duration_ns < 20 * p->periods.blank.period_ns)
		return "it ended after too little CPU time; raise -F, or let it run longer";
	return "its threads were idle or blocked, and used almost no CPU time; --off-cpu shows where they wait";
}

static void warn_of_survivors(const struct profiler *p)
{
	if (p->survivors)
		warn_about(
			print_warning, p->options.command_name,
			"the profile ended with it, but %zu of its children still ran; make it wait for them, or profile them with --pid %d",
			p->survivors, p->first_survivor);
}

void warn_of_gaps(const struct profiler *p)
{
	const struct detached *detached = &p->detached;

	if (!samples_count(&p->samples) && !p->dropped && !p->survivors && !reader_has_gone())
		warn_about(print_warning, NULL, "no samples: %s", why_no_samples(p));
	if (p->events.lost)
		warn_about(print_warning, NULL,
			   "%" PRIu64
			   " records of mappings were lost, so some stacks may be incomplete",
			   p->events.lost);
	if (detached->unfollowed_ns)
		warn_about(
			print_warning, detached->first_command,
			"the kernel stops probing at an exec that changes credentials (setuid, setgid or capabilities): after %" PRIu64
			" such exec%s, up to %.1f ms went unrecorded until deltac had attached again; --all has no such gaps",
			detached->count, plural(detached->count),
			(double)detached->unfollowed_ns / 1e6);
	if (detached->failures && p->options.probe_file)
		warn_about(print_warning, NULL,
			   "deltac could not attach again after %" PRIu64
			   " exec%s, so all that followed is missing",
			   detached->failures, plural(detached->failures));
	if (p->events.throttles)
		warn_about(
			print_warning, NULL,
			"the kernel throttled sampling %" PRIu64
			" time%s, so the counts are too low: lower -F, or raise kernel.perf_event_max_sample_rate",
			p->events.throttles, plural(p->events.throttles));
	if (p->missed >= MAX(MISSED_WORTH_A_WARNING, samples_count(&p->samples) / 4))
		warn_about(print_warning, NULL,
			   "the timer could not keep up with %u Hz and missed %" PRIu64
			   " samples, so the counts are too low: lower -F",
			   p->frequency, p->missed);
	if (p->samples.cut_kernel_stacks)
		warn_about(print_warning, NULL,
			   "%" PRIu64
			   " kernel stack%s reached the limit of %u frames, and may be truncated%s",
			   p->samples.cut_kernel_stacks, plural(p->samples.cut_kernel_stacks),
			   p->samples.max_kernel_frames,
			   p->samples.max_kernel_frames < MAX_KERNEL_FRAMES
				   ? ": raise kernel.perf_event_max_stack"
				   : "");
	if (p->samples.cut_copies)
		warn_about(print_warning, NULL,
			   "the ring buffer had no room to copy %" PRIu64
			   " stack%s, which ended as unreadable",
			   p->samples.cut_copies, plural(p->samples.cut_copies));
	warn_of_survivors(p);
	warn_of_ifunc(&p->probe);
}
