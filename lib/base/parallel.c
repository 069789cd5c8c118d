/*
 * Each thread takes the next index from a shared counter. No thread is set aside for `finish`:
 * whichever one completes the oldest unfinished task calls it.
 */
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>

#define MAX_THREADS 256
#define STACK_BYTES (1U << 20)

struct run {
	const struct parallel *tasks;
	pthread_mutex_t lock;
	pthread_cond_t advanced; /* signalled when `finished` rises */
	size_t next, finished;	 /* the next index for `work`, and for `finish` */
	bool *worked;		 /* by index: `work` has returned */
	bool finishing;		 /* some thread is in finish_ready's loop */
};

unsigned int usable_cores(void)
{
	cpu_set_t set;

	return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
}

/*
 * Calls `finish`, in order, for the tasks whose work is done, unless another thread is already
 * doing so. The caller holds the lock, which is released around each call.
 */
static void finish_ready(struct run *run)
{
	const struct parallel *tasks = run->tasks;

	if (run->finishing)
		return;
	run->finishing = true;
	while (run->finished < tasks->count && run->worked[run->finished]) {
		pthread_mutex_unlock(&run->lock);
		if (tasks->finish)
			tasks->finish(tasks->context, run->finished);
		pthread_mutex_lock(&run->lock);
		run->finished++;
		pthread_cond_broadcast(&run->advanced);
	}
	run->finishing = false;
}

static void *run_worker(void *argument)
{
	struct run *run = argument;
	const struct parallel *tasks = run->tasks;

	pthread_mutex_lock(&run->lock);
	while (run->next < tasks->count) {
		size_t index = run->next;

		if (tasks->window && index - run->finished >= tasks->window) {
			pthread_cond_wait(&run->advanced, &run->lock);
			continue;
		}
		run->next++;
		pthread_mutex_unlock(&run->lock);
		tasks->work(tasks->context, index);
		pthread_mutex_lock(&run->lock);
		run->worked[index] = true;
		finish_ready(run);
	}
	pthread_mutex_unlock(&run->lock);
	return NULL;
}

void parallel_run(const struct parallel *tasks)
{
	size_t wanted = MIN(tasks->threads ? tasks->threads : usable_cores(), tasks->count);
	scoped_free bool *worked = wanted > 1 ? calloc(tasks->count, sizeof(bool)) : NULL;
	struct run run = {
		.tasks = tasks,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.advanced = PTHREAD_COND_INITIALIZER,
		.worked = worked,
	};
	pthread_t threads[MAX_THREADS];
	pthread_attr_t attributes;
	size_t started = 0;

	if (!worked) {
		for (size_t i = 0; i < tasks->count; i++) {
			tasks->work(tasks->context, i);
			if (tasks->finish)
				tasks->finish(tasks->context, i);
		}
		return;
	}
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	while (started < MIN(wanted - 1, MAX_THREADS) &&
	       pthread_create(&threads[started], &attributes, run_worker, &run) == 0)
		started++;
	pthread_attr_destroy(&attributes);
	run_worker(&run);
	while (started)
		pthread_join(threads[--started], NULL);
}
