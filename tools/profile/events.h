/*
 * The perf events that run the BPF program, and whose side-band records report forks,
 * execs and mappings. A struct events owns their descriptors, and a ring for each CPU.
 *
 * Samples come from a clock on each CPU, whose program at once drops every process that
 * is not in a bitmap of members. A thread's own clock would start at a whole period, and
 * so never sample one that runs for less.
 *
 * For probes and side-band records, a thread is followed by an event on each CPU, which its
 * children inherit. With many threads that takes too many descriptors, so the events are then
 * CPU-wide: one for each CPU, whose hits and records are filtered by the same bitmap. So they are
 * for a process with children, for a cgroup, and for any profile off the CPU.
 */
#ifndef PROFILE_EVENTS_H
#define PROFILE_EVENTS_H

#include "base/clock.h"
#include "profile/change.h"
#include "profile/uprobe_events.h"

struct event_source {
	uint64_t period_ns; /* of cpu-clock, which then runs the program of `stacks`; or 0 */
	struct hook stacks;
	struct hook choices; /* trace_id is 0 unless an IFUNC is probed */
	bool is_off_cpu;     /* the scheduler's tracepoints run the programs, and no event does */
	bool is_cpu_wide;
	bool has_members; /* the programs drop all other processes */
	int cgroup_fd; /* with is_cpu_wide: if it is not -1, the members are those of this cgroup */
	uint64_t *members; /* with has_members: the bitmap, which the BPF programs share */
};

struct ring {
	int fd;
	struct perf_event_mmap_page *page; /* NULL while the CPU has no event */
};

struct cpu_clock {
	bool is_open;
	int fd;
	uint64_t enabled_ns; /* as last read */
};

struct events {
	struct event_source source;
	fd_vec fds;	  /* the events that write to the rings, but for the clocks */
	fd_vec clock_fds; /* also those that have stopped, since one may own a ring */
	struct cpu_clock *clocks;
	uint64_t clocks_checked_ns;
	struct uprobe_events uprobes;
	struct ring *rings;
	int cpu_count; /* that are possible */
	u32_vec online;
	int poll_fd; /* the caller's epoll */
	uint64_t lost;
	uint64_t throttles;
	uint64_t threads;   /* that were given events */
	uint64_t closed_ns; /* the CPU time that events counted which are closed by now */
};

/* Would that many threads take too many descriptors? */
bool too_many_threads(size_t threads);

/* The value of kernel.perf_event_NAME, or `otherwise` if it cannot be read. */
uint64_t perf_setting(const char *name, uint64_t otherwise);

/* A zeroed value may be closed. */
bool events_init(struct events *events, const struct event_source *source, int poll_fd,
		 struct deltac_error *err);
void events_close(struct events *events);

/*
 * Starts a clock on each online CPU that has none running, if the source has a period. Call it
 * again and again: CPUs come online, and one that goes offline loses its clock for good.
 */
bool events_run_clocks(struct events *events, struct deltac_error *err);
/* Makes a process a member, and so the children that it starts from now on. */
void events_add_member(struct events *events, pid_t pid);
bool events_has_member(const struct events *events, pid_t pid);

/* Follows a thread and all that it starts, from now or from its next exec; -1 is everything. */
bool events_follow(struct events *events, pid_t tid, bool from_exec, struct deltac_error *err);
/* Follows all the threads of a process, and all that they start. */
bool events_follow_process(struct events *events, pid_t pid, struct deltac_error *err);
void events_stop(const struct events *events);
/* Closes the events that no thread has any more. */
void events_close_unused(struct events *events);
/* The number of periods for which the threads that were followed have run. */
uint64_t events_periods(const struct events *events);

/* Passes on what has happened. Each CPU's changes come in order. */
void events_drain(struct events *events, void (*take)(void *context, struct change *change),
		  void *context);

#endif
