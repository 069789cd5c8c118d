/* A reader never waits for a worker, so the run also ends if no other thread can be started. */
#include "archive/thread_pool.h"

#include <string.h>

#include "base/parallel.h"

void pool_submit(struct thread_pool *pool, void *job)
{
	bool is_queued;

	pthread_mutex_lock(&pool->lock);
	is_queued = pool->jobs.len < pool->workers && vec_push(&pool->jobs, job);
	if (is_queued)
		pthread_cond_signal(&pool->changed);
	pthread_mutex_unlock(&pool->lock);
	if (!is_queued)
		pool->work(pool, job);
}

unsigned int pool_threads_each(struct thread_pool *pool)
{
	size_t unfinished;

	pthread_mutex_lock(&pool->lock);
	unfinished = pool->count - pool->finished;
	pthread_mutex_unlock(&pool->lock);
	return MAX(pool->threads / unfinished, 1);
}

static void serve(void *context, size_t thread)
{
	struct thread_pool *pool = context;

	(void)thread;
	pthread_mutex_lock(&pool->lock);
	while (pool->next < pool->count) {
		size_t index = pool->next++;

		pthread_mutex_unlock(&pool->lock);
		pool->read(pool, index);
		pthread_mutex_lock(&pool->lock);
		if (++pool->finished == pool->count)
			pthread_cond_broadcast(&pool->changed);
	}
	pool->workers++;
	while (pool->jobs.len || pool->finished < pool->count) {
		void *job;

		if (!pool->jobs.len) {
			pthread_cond_wait(&pool->changed, &pool->lock);
			continue;
		}
		job = *pool->jobs.at;
		memmove(pool->jobs.at, pool->jobs.at + 1, --pool->jobs.len * sizeof(job));
		pthread_mutex_unlock(&pool->lock);
		pool->work(pool, job);
		pthread_mutex_lock(&pool->lock);
	}
	pthread_mutex_unlock(&pool->lock);
}

void pool_run(struct thread_pool *pool)
{
	if (!pool->count)
		return;
	pool->threads = pool->threads ?: usable_cores();
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->changed, NULL);
	parallel_run(&(struct parallel){
		.count = pool->threads,
		.threads = pool->threads,
		.context = pool,
		.work = serve,
	});
	vec_free(&pool->jobs);
}
