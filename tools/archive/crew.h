/*
 * Threads for archives. Each takes a whole archive while there are any, since decompressing is
 * most of the work and is serial. Those that are left over compile members for the others.
 */
#ifndef ARCHIVE_CREW_H
#define ARCHIVE_CREW_H

#include <pthread.h>

#include "base/vec.h"

struct crew {
	size_t count;
	unsigned int threads; /* 0: one for each core */
	void *context;
	/* Called once for each index, on any thread. */
	void (*read)(struct crew *crew, size_t index);
	void (*work)(struct crew *crew, void *job);

	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t next, finished, helpers;
	VEC(void *) jobs;
};

/* The caller sets the first five fields. Returns when all reading and all work are done. */
void crew_run(struct crew *crew);

/* For `read`: leaves the job to a spare thread that has none waiting, or does it at once. */
void crew_share(struct crew *crew, void *job);

/* For `read`: how many threads there are for each archive that is not finished. */
unsigned int crew_threads_each(struct crew *crew);

#endif
