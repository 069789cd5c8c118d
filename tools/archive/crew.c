/* A reader never waits for a helper, so the run also ends if no other thread can be started. */
#include "archive/crew.h"

#include <string.h>

#include "base/parallel.h"

void crew_share(struct crew *crew, void *job)
{
	bool is_queued;

	pthread_mutex_lock(&crew->lock);
	is_queued = crew->jobs.len < crew->helpers && vec_push(&crew->jobs, job);
	if (is_queued)
		pthread_cond_signal(&crew->changed);
	pthread_mutex_unlock(&crew->lock);
	if (!is_queued)
		crew->work(crew, job);
}

unsigned int crew_threads_each(struct crew *crew)
{
	size_t unfinished;

	pthread_mutex_lock(&crew->lock);
	unfinished = crew->count - crew->finished;
	pthread_mutex_unlock(&crew->lock);
	return MAX(crew->threads / unfinished, 1);
}

static void serve(void *context, size_t thread)
{
	struct crew *crew = context;

	(void)thread;
	pthread_mutex_lock(&crew->lock);
	while (crew->next < crew->count) {
		size_t index = crew->next++;

		pthread_mutex_unlock(&crew->lock);
		crew->read(crew, index);
		pthread_mutex_lock(&crew->lock);
		if (++crew->finished == crew->count)
			pthread_cond_broadcast(&crew->changed);
	}
	crew->helpers++;
	while (crew->jobs.len || crew->finished < crew->count) {
		void *job;

		if (!crew->jobs.len) {
			pthread_cond_wait(&crew->changed, &crew->lock);
			continue;
		}
		job = *crew->jobs.at;
		memmove(crew->jobs.at, crew->jobs.at + 1, --crew->jobs.len * sizeof(job));
		pthread_mutex_unlock(&crew->lock);
		crew->work(crew, job);
		pthread_mutex_lock(&crew->lock);
	}
	pthread_mutex_unlock(&crew->lock);
}

void crew_run(struct crew *crew)
{
	if (!crew->count)
		return;
	crew->threads = crew->threads ?: usable_cores();
	pthread_mutex_init(&crew->lock, NULL);
	pthread_cond_init(&crew->changed, NULL);
	parallel_run(&(struct parallel){
		.count = crew->threads,
		.threads = crew->threads,
		.context = crew,
		.work = serve,
	});
	vec_free(&crew->jobs);
}
