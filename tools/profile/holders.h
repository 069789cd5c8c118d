/*
 * Keeps the uprobes of a trace event in the processes that are profiled, and its BPF program
 * attached. The kernel does both only while a perf event for it is open. A struct holders owns
 * those events.
 */
#ifndef PROFILE_HOLDERS_H
#define PROFILE_HOLDERS_H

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
struct anchor {
	pid_t pid;
	int fd;
};

struct holders {
	fd_vec fds;
	VEC(struct anchor) anchors;
	bool needs_anchors; /* the kernel may swap inherited events, so each new process gets them
			     */
};

/* perf_event_open(2), which also adds the descriptor to the list. */
int event_open(fd_vec *fds, struct perf_event_attr *attributes, pid_t tid, int cpu);

/*
 * These do nothing for a hook without a trace event, or for a thread that has ended. After a
 * failure, errno has the cause.
 */

/* Attaches the program, unless that has been done. */
bool holders_attach(struct holders *holders, struct hook *hook, pid_t tid, int cpu);
/* Puts the uprobes into the thread's address space, and into those of its children. */
bool holders_place(struct holders *holders, const struct hook *hook, pid_t tid);
/* For a process that has just begun, and one that has ended. */
void holders_anchor(struct holders *holders, const struct hook *hook, pid_t pid);
void holders_drop_anchors(struct holders *holders, pid_t pid);

/* A zeroed value may be closed. */
void holders_close(struct holders *holders);

#endif
