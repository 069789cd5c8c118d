/*
 * The kernel takes the perf events off a process that changes credentials in exec, as
 * for a setuid or setgid program or one with file capabilities. It reports that as an
 * exit, after the record of the exec and before that of the program's first mapping.
 */
#ifndef PROFILE_DETACHED_H
#define PROFILE_DETACHED_H

#include "profile/events.h"

struct exec {
	pid_t pid;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	char command[16];
};

/* A zeroed value is empty. */
struct detached {
	VEC(struct exec) unfinished; /* no mapping has followed yet */
	VEC(struct exec) waiting;    /* to be followed again */

	uint64_t count;
	uint64_t unfollowed_ns; /* the sum of the times until we had caught up */
	uint64_t failures;	/* processes that could not be followed again */
	char first_command[16];
};

void detached_free(struct detached *detached);

/* Takes each change in order. True if it says that the process has lost its events. */
bool detached_note(struct detached *detached, const struct change *change);

/* Adds the children of a process that began no earlier than one clock tick before a time. */
bool list_children_since(pid_t pid, uint64_t time_ns, pid_vec *children);

#endif
