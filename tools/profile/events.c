/* Opens perf events, attaches the BPF programs to them, and drains their rings. */
#include "profile/events.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define RING_BYTES (512U << 10)
#define MAX_THREAD_EVENTS 256
#define CLOCK_CHECK_NS (NS_PER_SECOND / 10)

bool too_many_threads(size_t threads)
{
	return threads > 1 && threads * sysconf(_SC_NPROCESSORS_ONLN) > MAX_THREAD_EVENTS;
}

uint64_t perf_setting(const char *name, uint64_t otherwise)
{
	char text[24];

	return read_kernel_text(text, sizeof(text), "/proc/sys/kernel/perf_event_%s", name)
		       ? strtoull(text, NULL, 10)
		       : otherwise;
}

/* The kernel lets a thread have an event on an offline CPU, whose ring would be wasted. */
static bool is_online(int cpu)
{
	char path[64], state[2];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d", cpu);
	if (read_kernel_text(state, sizeof(state), "%s/online", path))
		return *state == '1';
	/* A CPU that cannot be taken offline has no such file, and an absent one no folder. */
	return access(path, F_OK) == 0;
}

bool events_init(struct events *events, const struct event_source *source, int poll_fd,
		 struct deltac_error *err)
{
	int cpus = libbpf_num_possible_cpus();

	*events = (struct events){ .source = *source, .poll_fd = poll_fd };
	if (cpus <= 0 || !(events->rings = calloc(cpus, sizeof(*events->rings))) ||
	    !(events->clocks = calloc(cpus, sizeof(*events->clocks))))
		return fail_errno(err, "cannot count the CPUs");
	events->cpu_count = cpus;
	for (int cpu = 0; cpu < cpus; cpu++)
		if (is_online(cpu) && !vec_push(&events->online, cpu))
			return fail_memory(err);
	return true;
}

void events_close(struct events *events)
{
	for (int cpu = 0; cpu < events->cpu_count; cpu++)
		if (events->rings[cpu].page)
			munmap(events->rings[cpu].page, getpagesize() + RING_BYTES);
	vec_each (fd, &events->fds)
		close(*fd);
	vec_free(&events->fds);
	vec_each (fd, &events->clock_fds)
		close(*fd);
	vec_free(&events->clock_fds);
	free(events->clocks);
	uprobe_events_close(&events->uprobes);
	vec_free(&events->online);
	free(events->rings);
	*events = (struct events){ 0 };
}

/* All the events of a CPU share the ring of its first. */
static bool give_ring(struct events *events, struct ring *ring, int fd)
{
	struct epoll_event wake = { .events = EPOLLIN | EPOLLET };
	void *page;

	if (ring->page)
		return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0;
	page = mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return false;
	*ring = (struct ring){ fd, page };
	return epoll_ctl(events->poll_fd, EPOLL_CTL_ADD, fd, &wake) == 0;
}

static bool attach_programs(struct events *events, pid_t tid, int cpu)
{
	struct event_source *source = &events->source;

	return uprobe_events_attach(&events->uprobes, &source->choices, tid, cpu) &&
	       uprobe_events_attach(&events->uprobes, &source->stacks, tid, cpu);
}

static bool fail_to_open(const struct events *events, struct deltac_error *err)
{
	if (errno == EMFILE)
		return fail(err, DELTAC_TOO_LARGE,
			    "no descriptors are left for its threads, after %" PRIu64
			    " of them: raise `ulimit -n`",
			    events->threads);
	return fail_errno(err, "cannot open a perf event%s", errno == EACCES ? " (use sudo)" : "");
}

static bool place_probes(struct events *events, pid_t tid, struct deltac_error *err)
{
	return (uprobe_events_place(&events->uprobes, &events->source.choices, tid) &&
		uprobe_events_place(&events->uprobes, &events->source.stacks, tid)) ||
	       fail_to_open(events, err);
}

/* cpu-clock, since virtual machines often have no cycle counter. This one only counts. */
static struct perf_event_attr clock_attributes(bool has_side_band)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.disabled = true,
		.exclude_idle = true,
		.task = has_side_band,
		.comm = has_side_band,
		.comm_exec = has_side_band,
		.mmap = has_side_band,
		.mmap2 = has_side_band,
		.watermark = true,
		.wakeup_watermark = 1,
	};
}

static bool is_running(struct cpu_clock *clock)
{
	struct {
		uint64_t count, enabled_ns;
	} now;

	if (!clock->is_open || read(clock->fd, &now, sizeof(now)) != sizeof(now) ||
	    now.enabled_ns == clock->enabled_ns)
		return false;
	clock->enabled_ns = now.enabled_ns;
	return true;
}

static bool start_clock(struct events *events, int cpu, struct deltac_error *err)
{
	const struct event_source *source = &events->source;
	struct perf_event_attr attributes =
		clock_attributes(source->is_cpu_wide || !source->has_members);
	int fd;

	attributes.sample_period = source->period_ns;
	attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	if (events->clocks[cpu].is_open)
		ioctl(events->clocks[cpu].fd, PERF_EVENT_IOC_DISABLE, 0);
	fd = event_open(&events->clock_fds, &attributes, -1, cpu);
	events->clocks[cpu] = (struct cpu_clock){ .is_open = fd >= 0, .fd = fd };
	/* ENODEV is for a CPU that is offline. */
	if (fd < 0)
		return errno == ENODEV || fail_to_open(events, err);
	return (ioctl(fd, PERF_EVENT_IOC_SET_BPF, source->stacks.program_fd) == 0 &&
		give_ring(events, &events->rings[cpu], fd) &&
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0) ||
	       fail_errno(err, "cannot set up a perf event");
}

bool events_run_clocks(struct events *events, struct deltac_error *err)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (!events->source.period_ns ||
	    (events->clocks_checked_ns && now_ns - events->clocks_checked_ns < CLOCK_CHECK_NS))
		return true;
	events->clocks_checked_ns = now_ns;
	for (int cpu = 0; cpu < events->cpu_count; cpu++)
		if (!is_running(&events->clocks[cpu]) && !start_clock(events, cpu, err))
			return false;
	return true;
}

void events_add_member(struct events *events, pid_t pid)
{
	if (events->source.has_members)
		__atomic_fetch_or(&events->source.members[pid / 64], 1ULL << pid % 64,
				  __ATOMIC_RELAXED);
}

bool events_has_member(const struct events *events, pid_t pid)
{
	return events->source.has_members && events->source.members[pid / 64] >> pid % 64 & 1;
}

bool events_follow(struct events *events, pid_t tid, bool from_exec, struct deltac_error *err)
{
	const struct event_source *source = &events->source;
	/* CPU-wide events would put the uprobes in every process, so other events place them. */
	bool is_probe = source->stacks.trace_id && !source->is_cpu_wide;
	struct perf_event_attr attributes = clock_attributes(true);

	/* The clocks bring those records. */
	if (tid < 0 && source->period_ns)
		return true;
	attributes.enable_on_exec = from_exec;
	attributes.inherit = tid >= 0;
	if (is_probe) {
		attributes.type = PERF_TYPE_TRACEPOINT;
		attributes.config = source->stacks.trace_id;
		attributes.sample_period = 1;
	} else if (!source->period_ns) {
		attributes.config = PERF_COUNT_SW_DUMMY;
	}
	events->threads++;
	if (tid >= 0 && !place_probes(events, tid, err))
		return false;
	vec_each (online, &events->online) {
		int cpu = (int)*online, fd = event_open(&events->fds, &attributes, tid, cpu);

		/* A CPU that has gone offline, or a thread that has ended. */
		if (fd < 0 && (errno == ENODEV || errno == ESRCH))
			continue;
		if (fd < 0)
			return fail_to_open(events, err);
		if ((is_probe && !attach_programs(events, tid, cpu)) ||
		    !give_ring(events, &events->rings[cpu], fd) ||
		    (!from_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0))
			return fail_errno(err, "cannot set up a perf event");
	}
	return true;
}

static bool probe_thread(struct events *events, pid_t tid, struct deltac_error *err)
{
	events->threads++;
	return place_probes(events, tid, err) &&
	       (attach_programs(events, tid, -1) || fail_to_open(events, err));
}

bool events_follow_process(struct events *events, pid_t pid, struct deltac_error *err)
{
	const struct event_source *source = &events->source;
	scoped_free u64_vec threads = { 0 };

	events_add_member(events, pid);
	if (source->is_cpu_wide) {
		if (!events->fds.len && !events_follow(events, -1, false, err))
			return false;
		if (source->period_ns || source->is_off_cpu)
			return true;
	}
	if (!list_threads(pid, &threads, err))
		return false;
	vec_each (tid, &threads)
		if (!(source->is_cpu_wide ? probe_thread(events, (pid_t)*tid, err)
					  : events_follow(events, (pid_t)*tid, false, err)))
			return false;
	return true;
}

void events_stop(const struct events *events)
{
	vec_each (fd, &events->clock_fds)
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
	vec_each (fd, &events->fds)
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
}

/* With that of the threads which inherited it. */
static uint64_t count_of(int fd)
{
	uint64_t count;

	return read(fd, &count, sizeof(count)) == sizeof(count) ? count : 0;
}

static bool owns_ring(const struct events *events, int fd)
{
	for (int cpu = 0; cpu < events->cpu_count; cpu++)
		if (events->rings[cpu].page && events->rings[cpu].fd == fd)
			return true;
	return false;
}

void events_close_unused(struct events *events)
{
	for (size_t i = events->fds.len; i--;) {
		struct pollfd event = { .fd = events->fds.at[i] };

		if (owns_ring(events, event.fd) || poll(&event, 1, 0) <= 0 ||
		    !(event.revents & POLLHUP))
			continue;
		events->closed_ns += count_of(event.fd);
		close(event.fd);
		events->fds.at[i] = events->fds.at[--events->fds.len];
	}
}

uint64_t events_periods(const struct events *events)
{
	uint64_t ns = events->closed_ns;

	vec_each (fd, &events->fds)
		ns += count_of(*fd);
	return events->source.period_ns ? ns / events->source.period_ns : 0;
}

/* Keeps count of what a record tells, and says whether it is a change to be passed on. */
static bool take_record(struct events *events, const struct perf_event_header *header,
			struct change *change)
{
	if (header->type == PERF_RECORD_THROTTLE)
		events->throttles++;
	if (!change_parse(header, events->source.is_cpu_wide ? events->source.members : NULL,
			  change))
		return false;
	events->lost += change->lost;
	if (change->type == CHANGE_EXIT)
		uprobe_events_drop_process(&events->uprobes, change->tid);
	if (change->type != CHANGE_FORK)
		return true;
	if (change->pid == change->parent)
		return false;
	uprobe_events_add_process(&events->uprobes, &events->source.choices, change->pid);
	uprobe_events_add_process(&events->uprobes, &events->source.stacks, change->pid);
	return true;
}

void events_drain(struct events *events, void (*take)(void *context, struct change *change),
		  void *context)
{
	uint64_t record[UINT16_MAX / 8 + 1];

	for (int cpu = 0; cpu < events->cpu_count; cpu++) {
		struct perf_event_mmap_page *page = events->rings[cpu].page;
		uint64_t head = page ? __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) : 0;

		for (uint64_t tail = page ? page->data_tail : 0; tail < head;) {
			const char *data = (const char *)page + page->data_offset;
			size_t at = tail % RING_BYTES;
			size_t size = ((const struct perf_event_header *)(data + at))->size;
			size_t before_end = MIN(size, RING_BYTES - at);
			struct change change;

			memcpy(record, data + at, before_end);
			memcpy((char *)record + before_end, data, size - before_end);
			tail += size;
			__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
			if (take_record(events, (const void *)record, &change))
				take(context, &change);
		}
	}
}
