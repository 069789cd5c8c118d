/* Sets up the events for a command, for processes or for the host, and runs the main loop. */
#include "profile/profiler.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/syscalls.h"
#include "profile/process_list.h"

#define POLL_MS 100
#define JIT_POLL_MS 10
/* In a profile that goes on, one pass takes in all the mappings of a new process. */
#define GATHER_US 4000
#define NAMING_SLICE_NS (NS_PER_SECOND / 200)
/* A profile that goes on would fill the store with the blobs of builds' products. */
#define MIN_SAVED_AGE_NS (3600 * NS_PER_SECOND)

uint64_t profiler_elapsed_ns(const struct profiler *p)
{
	return clock_ns(CLOCK_MONOTONIC) - p->started_ns;
}

static bool watch(const struct profiler *p, int fd)
{
	return epoll_ctl(p->poll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN }) == 0;
}

static bool open_maps(struct profiler *p, struct deltac_error *err)
{
	const struct pins_options *pins = &p->options.pins;

	if (!loader_open(&p->loader, pins, pins->dir ? PINS_CREATE : PINS_PRIVATE, err))
		return fail_in(err, p->loader.registry.pins.dir);
	inode_probe_from_pins(&p->working_set.probe, &p->loader.registry.pins);
	return true;
}

static bool load_programs(struct profiler *p, struct event_source *source, struct deltac_error *err)
{
	int ring_fd;

	if (!programs_load(&p->programs, p->options.object, p->options.object_size, &p->loader,
			   source, err))
		return false;
	p->samples.clock_offset_ns = p->programs.clock_offset_ns;
	p->periods.epoch_fd = programs_map_fd(&p->programs, "names_epoch");
	p->samples.hints.map_fd = programs_map_fd(&p->programs, "hints");
	ring_fd = programs_map_fd(&p->programs, "records");
	if (!record_ring_open(&p->records, ring_fd, RECORD_RING_BYTES, MAX_RECORD_BYTES, err))
		return false;
	/* Edge-triggered, or every sample that waits in the ring would end the sleep. */
	return epoll_ctl(p->poll_fd, EPOLL_CTL_ADD, ring_fd,
			 &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) == 0 ||
	       fail_errno(err, "cannot watch the ring buffer");
}

/*
 * Past its limit the kernel stops an event until the next tick, and the samples would
 * stand for less time than was spent. Half the limit leaves room for ticks that are late.
 */
static void set_up_clock(struct profiler *p, struct event_source *source)
{
	p->max_frequency = perf_setting("max_sample_rate", UINT64_MAX);
	p->frequency = p->options.frequency > p->max_frequency ? MAX(p->max_frequency / 2, 1)
							       : p->options.frequency;
	source->period_ns = p->periods.blank.period_ns = NS_PER_SECOND / p->frequency;
}

static bool set_up_probe(struct profiler *p, struct event_source *source, struct deltac_error *err)
{
	struct probe_request request = {
		.path = p->options.probe_file,
		.symbol = p->options.probe_symbol,
		.is_for_command = p->options.command,
		.pids = &p->initial_pids,
	};

	if (!probe_create(&p->probe, &p->objects, &request, err))
		return false;
	source->stacks.trace_id = p->probe.calls.id;
	source->choices.trace_id = p->probe.choices.id;
	return true;
}

/* Nearly every command starts with the C library and loader that we have ourselves. */
static void load_common_files(struct profiler *p)
{
	scoped(space_free) struct space own = { 0 };
	struct deltac_error ignored;

	space_read(&own, &p->objects, getpid(), &ignored);
	vec_each (region, &own.regions) {
		const char *name = region->object ? basename(region->object->path) : "";

		if (strncmp(name, "libc.", 5) == 0 || strncmp(name, "ld-", 3) == 0 || *name == '[')
			working_set_admit(&p->working_set, region->object);
	}
}

static void note_program(struct profiler *p, pid_t pid)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/%d/exe", live_thread(pid));
	if (readlink(link, p->program, sizeof(p->program) - 1) > 0)
		p->periods.blank.program = p->program;
}

static bool follow_command(struct profiler *p, struct deltac_error *err)
{
	struct child *child = p->options.command;
	struct tracked *process = tracker_get(&p->tracker, child->pid);

	if (!process)
		return fail_memory(err);
	process->is_sampled = true;
	p->samples.not_yet_started = true;
	load_common_files(p);
	events_add_member(&p->events, child->pid);
	if (!(p->events.source.is_cpu_wide ? events_follow_process(&p->events, child->pid, err)
					   : events_follow(&p->events, child->pid, true, err)))
		return false;
	child_release(child);
	if (!child_check_exec(child, err))
		return fail_in(err, p->options.command_name);
	note_program(p, child->pid);
	return true;
}

/* Loads the process's files, so that its first samples need no copy of the stack. */
static bool read_mappings(struct profiler *p, pid_t pid, struct deltac_error *err)
{
	struct tracked *process = tracker_get(&p->tracker, pid);

	if (!(process ? tracker_read(&p->tracker, process, err) : fail_memory(err)))
		return false;
	hints_follow(&p->samples.hints);
	working_set_follow(&p->working_set, &p->tracker);
	return true;
}

static bool follow_process(struct profiler *p, pid_t pid, struct deltac_error *err)
{
	if (!read_mappings(p, pid, err) || !events_follow_process(&p->events, pid, err))
		return false;
	/* No record tells of what it mapped between the two. */
	tracker_get(&p->tracker, pid)->is_doubtful = true;
	return true;
}

/* The tracker has heard of every child that inherited the events. */
static bool is_followed(const struct profiler *p, pid_t pid)
{
	const struct tracked *process = vec_find(&p->tracker.all, &(uint64_t){ pid }, compare_u64);

	return process && process->is_followed;
}

/* Gives new events to a process that lost its own in exec, and to what it has started since. */
static bool follow_again(struct profiler *p, const struct exec *exec)
{
	scoped_free pid_vec family = { 0 };
	bool ok = vec_push(&family, exec->pid);
	struct deltac_error err;

	for (size_t i = 0; i < family.len; i++) {
		if (i && is_followed(p, family.at[i])) {
			family.at[i] = 0;
			continue;
		}
		/* Listed first, since a later child inherits the events and must not get more. */
		ok &= list_children_since(family.at[i], exec->time_ns, &family);
		ok &= events_follow_process(&p->events, family.at[i], &err) ||
		      err.sys_errno == ENOENT;
	}
	/* The clocks have sampled it all the while. */
	if (!p->events.source.period_ns)
		p->detached.unfollowed_ns += clock_ns(CLOCK_MONOTONIC) - exec->time_ns;
	vec_each (pid, &family)
		if (*pid)
			read_mappings(p, *pid, &err);
	return ok;
}

static void follow_detached(struct profiler *p)
{
	if (!p->detached.waiting.len)
		return;
	vec_each (exec, &p->detached.waiting)
		p->detached.failures += !follow_again(p, exec);
	p->detached.waiting.len = 0;
	events_close_unused(&p->events);
}

/* Only those that were named must still be there. */
static bool follow_initial_pids(struct profiler *p, size_t first, struct deltac_error *err)
{
	char name[32];

	for (size_t i = first; i < p->initial_pids.len; i++) {
		/* It was born a member, and has inherited its events. */
		if (!p->events.source.is_cpu_wide &&
		    events_has_member(&p->events, p->initial_pids.at[i]))
			continue;
		if (follow_process(p, p->initial_pids.at[i], err) ||
		    (i >= p->options.pids.len && err->code != DELTAC_TOO_LARGE))
			continue;
		snprintf(name, sizeof(name), "process %d", p->initial_pids.at[i]);
		return p->options.pids.len != 1 && fail_in(err, name);
	}
	return true;
}

static bool follow_processes(struct profiler *p, struct deltac_error *err)
{
	size_t known = p->initial_pids.len;

	if (known)
		note_program(p, p->initial_pids.at[0]);
	/* A cgroup may be empty at first. */
	if (p->options.cgroup && !events_follow(&p->events, -1, false, err))
		return false;
	/* A child that was born before its parent became a member is not one yet. */
	return follow_initial_pids(p, 0, err) &&
	       (!p->events.source.has_members || p->options.cgroup ||
		(add_descendants(&p->initial_pids, err) && follow_initial_pids(p, known, err)));
}

static bool watch_for_end(struct profiler *p, pid_t pid, struct deltac_error *err)
{
	scoped_fd int fd = sys_pidfd_open(pid);

	if (fd < 0 || !watch(p, fd) || !vec_reserve(&p->pid_fds, 1))
		return fail_errno(err, "cannot watch process %d", pid);
	p->pid_fds.at[p->pid_fds.len++] = take_fd(&fd);
	return true;
}

static bool find_initial_pids(struct profiler *p, struct deltac_error *err)
{
	if (p->options.command)
		return watch_for_end(p, p->options.command->pid, err);
	vec_each (pid, &p->options.pids)
		if (!watch_for_end(p, *pid, err) ||
		    !(vec_push(&p->initial_pids, *pid) || fail_memory(err)))
			return false;
	if (!p->options.cgroup)
		return !p->initial_pids.len || add_descendants(&p->initial_pids, err);
	if (!cgroup_find(p->options.cgroup, p->cgroup, err))
		return fail_in(err, p->options.cgroup);
	p->cgroup_fd = open(p->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return (p->cgroup_fd >= 0 || fail_errno(err, "cannot open %s", p->cgroup)) &&
	       cgroup_add_members(p->cgroup, &p->initial_pids, err);
}

static size_t count_threads(const pid_vec *pids)
{
	scoped_free u64_vec tids = { 0 };
	struct deltac_error ignored;

	vec_each (pid, pids)
		list_threads(*pid, &tids, &ignored);
	return tids.len;
}

static bool is_cpu_wide(const struct profiler *p)
{
	const struct profiler_options *options = &p->options;

	if (!options->command && !options->pids.len)
		return options->cgroup;
	return options->is_off_cpu || p->initial_pids.len > options->pids.len ||
	       too_many_threads(count_threads(&p->initial_pids));
}

bool profiler_start(struct profiler *p, struct store *store, const struct profiler_options *options,
		    struct deltac_error *err)
{
	struct event_source source = { .is_off_cpu = options->is_off_cpu };

	*p = (struct profiler){
		.options = *options,
		.tracker = { .objects = &p->objects },
		.working_set = { .objects = &p->objects,
				 .loader = &p->loader,
				 .inodes = &p->programs.inodes,
				 .lingers = options->every_ns },
		.periods = { .samples = &p->samples,
			     .blank.is_off_cpu = options->is_off_cpu,
			     .every_ns = options->every_ns },
		.cgroup_fd = -1,
		.poll_fd = epoll_create1(EPOLL_CLOEXEC),
	};
	objects_init(&p->objects, store, &options->target);
	p->objects.backup_bytes = OBJECTS_BACKUP_BYTES;
	p->objects.min_saved_age_ns = options->every_ns ? MIN_SAVED_AGE_NS : 0;
	samples_init(&p->samples, &p->tracker, &p->working_set, &p->probe, &p->programs,
		     options->inlines);
	p->samples.is_off_cpu = options->is_off_cpu;
	p->samples.max_kernel_frames =
		MIN(perf_setting("max_stack", MAX_KERNEL_FRAMES), MAX_KERNEL_FRAMES);
	if (!options->probe_file && !options->is_off_cpu)
		set_up_clock(p, &source);
	if (!find_initial_pids(p, err))
		return false;
	source.is_cpu_wide = is_cpu_wide(p);
	source.has_members =
		source.is_cpu_wide || (source.period_ns && (options->command || options->pids.len));
	source.cgroup_fd = p->cgroup_fd;
	if ((options->command || options->pids.len) && !source.is_cpu_wide)
		p->samples.detached = &p->detached;
	raise_descriptor_limit();
	/* Until a file is loaded, each sample in it costs a copy of the stack. */
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	if (!open_maps(p, err) || (options->probe_file && !set_up_probe(p, &source, err)) ||
	    !load_programs(p, &source, err))
		return false;
	if (!events_init(&p->events, &source, p->poll_fd, err) ||
	    !programs_start(&p->programs, err) || !events_run_clocks(&p->events, err) ||
	    !(options->command			     ? follow_command(p, err)
	      : options->pids.len || options->cgroup ? follow_processes(p, err)
						     : events_follow(&p->events, -1, false, err)))
		return false;
	p->started_ns = clock_ns(CLOCK_MONOTONIC);
	periods_begin(&p->periods, p->started_ns);
	return true;
}

/* Settles each period's samples in its own tree. */
static void settle(struct profiler *p, uint64_t until_ns)
{
	const uint64_t last_ns = p->started_ns + MIN(p->duration_ns ?: UINT64_MAX / 2,
						     p->options.duration_ns ?: UINT64_MAX / 2);
	uint64_t end_ns;

	while (p->periods.every_ns && !p->samples.lacked_memory &&
	       (end_ns = p->periods.start_ns + p->periods.every_ns) <= until_ns &&
	       end_ns < last_ns) {
		samples_settle(&p->samples, end_ns - 1);
		periods_end(&p->periods, end_ns);
	}
	samples_settle(&p->samples, until_ns);
}

/* Samples first: a change that one of them depends on was recorded before it. */
static void take_in(struct profiler *p)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	p->is_behind = !record_ring_consume(&p->records, samples_take_record, &p->samples);
	if (p->is_behind && p->samples.queue.len)
		now_ns = MIN(now_ns, vec_last(&p->samples.queue)->time_ns);
	events_drain(&p->events, samples_take_change, &p->samples);
	settle(p, now_ns);
	hints_follow(&p->samples.hints);
	working_set_follow(&p->working_set, &p->tracker);
	tracker_prune(&p->tracker, now_ns);
	jits_follow(&p->samples.jits, now_ns);
	/* A period that has ended needs its files until it has its names. */
	p->samples.lacked_memory |=
		!p->periods.ended &&
		!working_set_sweep(&p->working_set, &p->tracker, &p->samples.tree,
				   p->probe.unprobed.object, now_ns);
}

static bool has_exited(int pid_fd)
{
	return poll(&(struct pollfd){ pid_fd, POLLIN, 0 }, 1, 0) > 0;
}

/* Closing a descriptor also takes it out of the epoll set. */
static void note_ends(struct profiler *p)
{
	for (size_t i = p->pid_fds.len; i--;) {
		if (!has_exited(p->pid_fds.at[i]))
			continue;
		close(p->pid_fds.at[i]);
		p->pid_fds.at[i] = p->pid_fds.at[--p->pid_fds.len];
		p->has_ended = !p->pid_fds.len;
	}
}

void profiler_poll(struct profiler *p)
{
	const bool has_work = p->is_behind || p->samples.queue.len ||
			      (p->periods.ended && p->periods.stage == NAMING);
	struct epoll_event ready[16];
	struct deltac_error ignored;

	if (epoll_wait(p->poll_fd, ready, ARRAY_LEN(ready),
		       has_work		  ? 0
		       : p->periods.ended ? JIT_POLL_MS
					  : POLL_MS) > 0 &&
	    !has_work && p->periods.every_ns)
		usleep(GATHER_US);
	note_ends(p);
	take_in(p);
	follow_detached(p);
	periods_name(&p->periods, clock_ns(CLOCK_MONOTONIC) + NAMING_SLICE_NS);
	/* What fails is tried again. */
	events_run_clocks(&p->events, &ignored);
}

static bool add_counters(struct profiler *p, struct deltac_error *err)
{
	struct sample_counters counters;
	uint64_t taken, periods;

	if (!programs_read_counters(&p->programs, &counters, err))
		return false;
	taken = p->dropped = counters.dropped;
	p->ring_bytes = counters.bytes;
	for (size_t end = 0; end < DELTAC_END_COUNT; end++) {
		p->kernel_ends[end] =
			counters.ends[end] - MIN(counters.ends[end], p->samples.ignored[end]);
		taken += p->kernel_ends[end];
	}
	/* A clock for a whole CPU also counts the time in which it is idle. */
	periods = p->samples.detached ? events_periods(&p->events) : 0;
	p->missed = periods - MIN(periods, taken);
	return true;
}

static void count_survivors(struct profiler *p)
{
	vec_each (process, &p->tracker.all) {
		scoped_fd int fd = process->is_followed ? sys_pidfd_open((pid_t)process->pid) : -1;

		if (fd >= 0 && !has_exited(fd) && !p->survivors++)
			p->first_survivor = (pid_t)process->pid;
	}
}

void profiler_stop(struct profiler *p)
{
	events_stop(&p->events);
	programs_stop(&p->programs);
	p->duration_ns = profiler_elapsed_ns(p);
	do
		take_in(p);
	while (p->is_behind);
	/* Names may need much memory of their own. */
	record_ring_close(&p->records);
	settle(p, UINT64_MAX);
	if (p->options.command && p->has_ended)
		count_survivors(p);
	p->samples.lacked_memory |=
		!waits_end_all(&p->samples.waits, p->started_ns + p->duration_ns, &p->samples.tree);
}

bool profiler_finish(struct profiler *p, struct deltac_error *err)
{
	jits_finish(&p->samples.jits);
	periods_end(&p->periods, p->started_ns + p->duration_ns);
	periods_name(&p->periods, UINT64_MAX);
	return p->samples.lacked_memory ? fail_memory(err) : add_counters(p, err);
}

void profiler_close(struct profiler *p)
{
	events_close(&p->events);
	record_ring_close(&p->records);
	programs_close(&p->programs);
	probe_remove(&p->probe);
	periods_free(&p->periods);
	samples_free(&p->samples);
	detached_free(&p->detached);
	working_set_free(&p->working_set);
	tracker_free(&p->tracker);
	loader_close(&p->loader);
	objects_free(&p->objects);
	drop_fd(&p->poll_fd);
	drop_fd(&p->cgroup_fd);
	vec_free(&p->initial_pids);
	vec_each (fd, &p->pid_fds)
		close(*fd);
	vec_free(&p->pid_fds);
}
