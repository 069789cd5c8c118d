/* Runs numbered tasks on several threads, and finishes them in order. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include "base/util.h"

struct parallel {
	size_t count;
	unsigned int threads; /* the caller's included; 0: one for each usable core */
	void *context;
	/* Called once for each index, on any thread. */
	void (*work)(void *context, size_t index);
	/* Optional. Called after work for each index in rising order, one call at a time. */
	void (*finish)(void *context, size_t index);
	/* If not 0, work runs at most this many tasks ahead of finish, which bounds memory. */
	size_t window;
};

/* Cannot fail: the caller's thread does whatever no other can be started for. */
void parallel_run(const struct parallel *tasks);

unsigned int usable_cores(void);

#endif
