/* Tells the BPF program which processes have rules for their JIT code: struct process_hint. */
#ifndef PROFILE_HINTS_H
#define PROFILE_HINTS_H

#include "profile/jits.h"
#include "profile/tracker.h"

/* It borrows all three. */
struct hints {
	int map_fd;
	struct tracker *tracker;
	struct jits *jits;
};

/* If the process's mappings have changed. With stack_top 0, that is read from /proc. */
void hints_update(const struct hints *hints, struct tracked *process, uint64_t stack_top);
/* The same for every process. */
void hints_follow(const struct hints *hints);

#endif
