/* A parallel for loop whose results are consumed in order. No thread outlives the call. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include "base/util.h"

struct parallel {
	size_t count;
	unsigned int threads; /* counting the calling thread; 0 means usable_cores() */
	void *context;
	/* Called once for each index, on any thread. */
	void (*work)(void *context, size_t index);
	/* Optional. Called after work for each index in rising order, one call at a time. */
	void (*finish)(void *context, size_t index);
	/* If not 0, work runs at most this many tasks ahead of finish, which bounds memory. */
	size_t window;
};

/* Returns when all tasks are finished. If no thread can be started, the caller's runs them all. */
void parallel_run(const struct parallel *tasks);

/* The number of CPUs in the calling thread's affinity mask. */
unsigned int usable_cores(void);

#endif
