/*
 * The profiled processes that have JIT code. The set owns a struct jit for each, reads their files
 * as they grow, and keeps the names of those that were sampled until the profile is written.
 */
#ifndef PROFILE_JITS_H
#define PROFILE_JITS_H

#include "jit/jit.h"

struct followed_jit {
	struct jit *jit; /* NULL if the process has ended without a sample */
	bool is_sampled, was_gone;
};

/* Set `warn`, and zero the rest. A JIT's number is its index in the list, plus 1. */
struct jits {
	warning_sink *warn;
	VEC(struct followed_jit) list;
	u32_vec open;  /* the numbers of those whose files are still read */
	u32_vec spare; /* the numbers that may be used again */
	struct intern pids;
	u32_vec by_pid; /* the number for the process's current program, or 0 */
	uint64_t read_ns;
};

void jits_free(struct jits *jits);

/* Returns the process's number, or 0 without memory. */
uint32_t jits_get(struct jits *jits, pid_t pid, bool is_sampled);
/* The ID now stands for another program. */
void jits_forget(struct jits *jits, pid_t pid);
/* Adds the child of a process that has JIT code. */
void jits_fork(struct jits *jits, pid_t pid, pid_t parent, uint64_t time_ns);

static inline struct jit *jits_at(const struct jits *jits, uint32_t number)
{
	return number ? jits->list.at[number - 1].jit : NULL;
}

/* Reads on, if it is time to, and lets go of the files of processes that have ended. */
void jits_follow(struct jits *jits, uint64_t now_ns);
void jits_finish(struct jits *jits);
/* Frees those that have ended, but for those marked in `is_needed`. That has a byte for each number
 * and for 0, and gets more marks. False without memory. */
bool jits_prune(struct jits *jits, uint8_t *is_needed);

#endif
