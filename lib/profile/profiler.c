#include "profile/profiler.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "base/syscalls.h"
#include "profile/records.h"

#define POLL_MS 100
#define NS_PER_SECOND 1000000000ULL

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

uint64_t profiler_elapsed_ns(const struct profiler *p)
{
	return clock_ns(CLOCK_MONOTONIC) - p->started_ns;
}

static bool watch(const struct profiler *p, int fd)
{
	return epoll_ctl(p->poll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN }) == 0;
}

/* Returns the descriptor of the program, or -1. */
static int load_program(struct profiler *p, struct deltac_error *err)
{
	const char *name = p->options.probe_file ? "on_probe" : "on_sample";
	struct bpf_program *program;

	p->object = bpf_object__open_mem(p->options.object, p->options.object_size, NULL);
	if (!p->object)
		return fail_errno(err, "cannot open the BPF object") - 1;
	bpf_object__for_each_program(program, p->object)
		bpf_program__set_autoload(program, strcmp(bpf_program__name(program), name) == 0);
	if (!session_bind(&p->session, p->object, &p->processes, err))
		return -1;
	if (bpf_object__load(p->object) != 0)
		return fail_errno(
			       err,
			       "cannot load the BPF program, which needs root and Linux 6.1 or later with BTF") -
		       1;
	p->records = ring_buffer__new(bpf_object__find_map_fd_by_name(p->object, "records"),
				      samples_take_record, &p->samples, NULL);
	/* Edge-triggered, or every sample that waits in the ring would end the sleep. */
	if (!p->records || epoll_ctl(p->poll_fd, EPOLL_CTL_ADD,
				     bpf_object__find_map_fd_by_name(p->object, "records"),
				     &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) != 0)
		return fail_errno(err, "cannot map the ring buffer") - 1;
	return bpf_program__fd(bpf_object__find_program_by_name(p->object, name));
}

/* Nearly every command starts with the C library and loader that we have ourselves. */
static void load_common_files(struct profiler *p)
{
	scoped(space_free) struct space own = { 0 };
	struct deltac_error ignored;
	size_t kept = 0;

	space_read(&own, &p->objects, getpid(), &ignored);
	vec_each (region, &own.regions) {
		const char *name = region->object ? basename(region->object->path) : "";

		if (strncmp(name, "libc.", 5) == 0 || strncmp(name, "ld-", 3) == 0 || *name == '[')
			own.regions.at[kept++] = *region;
	}
	own.regions.len = kept;
	tracker_load(&p->tracker, &own);
}

static bool follow_command(struct profiler *p, struct deltac_error *err)
{
	struct tracked *process = tracker_get(&p->tracker, p->child.pid);

	if (!process)
		return fail_memory(err);
	process->is_wanted = true;
	p->samples.not_yet_started = true;
	load_common_files(p);
	if (!events_follow(&p->events, p->child.pid, true, err))
		return false;
	child_release(&p->child);
	return child_check_exec(&p->child, err) || fail_in(err, p->options.command[0]);
}

static bool register_as_it_is(struct profiler *p, pid_t pid, struct deltac_error *err)
{
	struct tracked *process = tracker_get(&p->tracker, pid);

	if (!process)
		return fail_memory(err);
	if (!space_read(&process->space, &p->objects, pid, err))
		return false;
	process->is_known = process->is_wanted = process->is_dirty = true;
	tracker_sync(&p->tracker, 0);
	return true;
}

static bool follow_process(struct profiler *p, pid_t pid, struct deltac_error *err)
{
	scoped_free u64_vec threads = { 0 };
	struct deltac_error ignored;
	char folder[64];

	if (!register_as_it_is(p, pid, err))
		return false;
	snprintf(folder, sizeof(folder), "/proc/%d/task", pid);
	if (!list_pids(folder, &threads, err))
		return false;
	vec_each (tid, &threads)
		if (!events_follow(&p->events, (pid_t)*tid, false, err))
			return false;
	/* Nothing has told of what it mapped meanwhile. It may have ended, too. */
	register_as_it_is(p, pid, &ignored);
	return true;
}

/* Sets *pid to the process to follow, or 0 for all. */
static bool find_subject(struct profiler *p, pid_t *pid, struct deltac_error *err)
{
	scoped(process_free) struct process process = { 0 };

	if (p->options.command ? !child_fork(&p->child, p->options.command, err)
			       : p->options.pid && !process_read(&process, p->options.pid, err))
		return false;
	*pid = p->options.command ? p->child.pid : process.pid;
	return !*pid || ((p->pid_fd = sys_pidfd_open(*pid)) >= 0 && watch(p, p->pid_fd)) ||
	       fail_errno(err, "cannot watch the process");
}

bool profiler_start(struct profiler *p, struct store *store, const struct profiler_options *options,
		    struct deltac_error *err)
{
	struct event_source source = { 0 };
	pid_t pid;

	*p = (struct profiler){
		.options = *options,
		.processes.fd = -1,
		.tracker = { &p->objects, &p->session, &p->processes },
		.poll_fd = epoll_create1(EPOLL_CLOEXEC),
		.pid_fd = -1,
	};
	objects_init(&p->objects, store, &options->target);
	samples_init(&p->samples, &p->tracker);
	if (!find_subject(p, &pid, err))
		return false;
	raise_descriptor_limit();
	/* Until we have registered a mapping, each sample in it costs a copy of the stack. */
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	if (!processes_create(&p->processes, err) ||
	    !session_open(&p->session, &options->pins, !options->pins.dir, err) ||
	    (options->probe_file && !probe_create(&p->probe, &p->objects, options->probe_file,
						  options->probe_symbol, err)) ||
	    (source.program_fd = load_program(p, err)) < 0)
		return false;
	source.probe_id = p->probe.id;
	source.period_ns = p->profile.period_ns =
		p->probe.id ? 0 : NS_PER_SECOND / options->frequency;
	if (!events_init(&p->events, &source, p->poll_fd, err) ||
	    !(options->command ? follow_command(p, err)
	      : pid	       ? follow_process(p, pid, err)
			       : events_follow(&p->events, -1, false, err)))
		return false;
	p->started_ns = clock_ns(CLOCK_MONOTONIC);
	p->profile.start_ns = clock_ns(CLOCK_REALTIME);
	return true;
}

/* Samples first: a change that one of them depends on was recorded before it. */
static void take_in(struct profiler *p)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	p->is_behind = ring_buffer__consume(p->records) < 0;
	if (p->is_behind && p->samples.queue.len)
		now_ns = MIN(now_ns, vec_last(&p->samples.queue)->time_ns);
	events_drain(&p->events, samples_take_change, &p->samples);
	samples_settle(&p->samples, now_ns);
	tracker_sync(&p->tracker, now_ns);
}

void profiler_poll(struct profiler *p)
{
	struct epoll_event ready[16];

	epoll_wait(p->poll_fd, ready, ARRAY_LEN(ready),
		   p->is_behind || p->samples.queue.len ? 0 : POLL_MS);
	p->has_ended = poll(&(struct pollfd){ p->pid_fd, POLLIN, 0 }, 1, 0) > 0;
	take_in(p);
	if (p->has_ended && p->child.pid && waitpid(p->child.pid, &p->status, 0) > 0)
		p->child.pid = 0;
}

static bool add_counters(struct profiler *p, struct deltac_error *err)
{
	scoped_free struct sample_counters *by_cpu = calloc(p->events.cpu_count, sizeof(*by_cpu));
	uint32_t index = 0;

	if (!by_cpu || bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(p->object, "counters"),
					   &index, by_cpu))
		return fail_errno(err, "cannot read the counters");
	for (int cpu = 0; cpu < p->events.cpu_count; cpu++) {
		p->dropped += by_cpu[cpu].dropped;
		p->ring_bytes += by_cpu[cpu].bytes;
		for (size_t end = 0; end < DELTAC_END_COUNT; end++)
			p->kernel_ends[end] += by_cpu[cpu].ends[end];
	}
	return true;
}

bool profiler_finish(struct profiler *p, struct deltac_error *err)
{
	events_stop(&p->events);
	p->profile.duration_ns = profiler_elapsed_ns(p);
	do
		take_in(p);
	while (p->is_behind);
	samples_settle(&p->samples, UINT64_MAX);
	if (p->samples.lacked_memory)
		return fail_memory(err);
	return add_counters(p, err) &&
	       tally_finish(&p->samples.tally, &p->objects, &p->profile, err);
}

void profiler_close(struct profiler *p)
{
	child_close(&p->child);
	events_close(&p->events);
	ring_buffer__free(p->records);
	bpf_object__close(p->object);
	probe_remove(&p->probe);
	vec_free(&p->profile.frames);
	vec_free(&p->profile.stacks);
	samples_free(&p->samples);
	tracker_free(&p->tracker);
	session_close(&p->session);
	objects_free(&p->objects);
	drop_fd(&p->processes.fd);
	drop_fd(&p->poll_fd);
	drop_fd(&p->pid_fd);
}
