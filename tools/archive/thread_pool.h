/*
 * A thread pool for archives. Each thread takes a whole archive while there are any, since
 * decompressing is most of the work and is serial. The rest compile members for those threads.
 */
#ifndef ARCHIVE_THREAD_POOL_H
#define ARCHIVE_THREAD_POOL_H

#include <pthread.h>

#include "base/vec.h"

struct thread_pool {
	size_t count;
	unsigned int threads; /* 0: one for each core */
	void *context;
	/* Called once for each index, on any thread. */
	void (*read)(struct thread_pool *pool, size_t index);
	void (*work)(struct thread_pool *pool, void *job);

	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t next, finished, workers;
	VEC(void *) jobs;
};

/* The caller sets the first five fields. Returns when all reading and all work are done. */
void pool_run(struct thread_pool *pool);

/* For `read`: leaves the job to a spare thread that has none waiting, or does it at once. */
void pool_submit(struct thread_pool *pool, void *job);

/* For `read`: how many threads there are for each archive that is not finished. */
unsigned int pool_threads_each(struct thread_pool *pool);

#endif
