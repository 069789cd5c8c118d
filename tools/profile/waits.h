/*
 * For a profile off the CPU: which stack each blocked thread waits in, and since when.
 * A zeroed value is empty.
 */
#ifndef PROFILE_WAITS_H
#define PROFILE_WAITS_H

#include "profile/call_tree.h"

struct wait {
	uint64_t since_ns; /* 0: the thread is not blocked */
	uint32_t stack;
};

struct waits {
	struct intern threads;
	VEC(struct wait) by_thread;
};

void waits_free(struct waits *waits);

/* Any wait of the thread's that has not ended is forgotten. False without memory. */
bool waits_begin(struct waits *waits, pid_t tid, uint32_t stack, uint64_t time_ns);
/* These add the time waited to the stack's count. False without memory. */
bool waits_end(struct waits *waits, pid_t tid, uint64_t time_ns, struct call_tree *tree);
bool waits_end_all(struct waits *waits, uint64_t time_ns, struct call_tree *tree);
/* Ends them all in one tree, and lets them go on in the next. False without memory. */
bool waits_carry_over(struct waits *waits, uint64_t time_ns, struct call_tree *ended,
		      struct call_tree *next);

#endif
