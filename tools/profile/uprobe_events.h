/*
 * The perf events that keep a trace event's uprobes in the profiled processes, and its BPF program
 * attached. The kernel does both only while such an event is open.
 */
#ifndef PROFILE_UPROBE_EVENTS_H
#define PROFILE_UPROBE_EVENTS_H

#include <linux/perf_event.h>

#include "base/vec.h"

typedef VEC(int) fd_vec;

/* A BPF program, and the trace event that runs it. */
struct hook {
	uint64_t trace_id;
	int program_fd;
	bool is_attached;
};

/* An event that keeps a trace event's probes in one process. */
struct process_event {
	pid_t pid;
	int fd;
};

struct uprobe_events {
	fd_vec fds;
	VEC(struct process_event) per_process;
	/* The kernel may swap inherited events, so each new process gets one of its own. */
	bool needs_per_process;
};

/* perf_event_open(2), which also adds the descriptor to the list. */
int event_open(fd_vec *fds, struct perf_event_attr *attributes, pid_t tid, int cpu);

/*
 * These do nothing for a hook without a trace event, or for a thread that has ended. After a
 * failure, errno has the cause.
 */

/* Attaches the program, unless that has been done. */
bool uprobe_events_attach(struct uprobe_events *uprobes, struct hook *hook, pid_t tid, int cpu);
/* Puts the uprobes into the thread's address space, and into those of its children. */
bool uprobe_events_place(struct uprobe_events *uprobes, const struct hook *hook, pid_t tid);
/* For a process that has just begun, and one that has ended. */
void uprobe_events_add_process(struct uprobe_events *uprobes, const struct hook *hook, pid_t pid);
void uprobe_events_drop_process(struct uprobe_events *uprobes, pid_t pid);

/* A zeroed value may be closed. */
void uprobe_events_close(struct uprobe_events *uprobes);

#endif
