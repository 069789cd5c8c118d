/* The limit is on the thread's CPU time, so that the result does not depend on the host's load. */
#include "symbols/bounded.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"

struct task {
	void (*work)(void *context);
	void *context;
};

static void *run_task(void *argument)
{
	const struct task *task = argument;

	/* NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous) */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	task->work(task->context);
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	return NULL;
}

static bool has_used(pthread_t thread, uint64_t cpu_ns)
{
	struct timespec used;
	clockid_t clock;

	return pthread_getcpuclockid(thread, &clock) == 0 && clock_gettime(clock, &used) == 0 &&
	       timespec_ns(used) >= cpu_ns;
}

static bool join_within(pthread_t thread, uint64_t wait_ns)
{
	uint64_t end = clock_ns(CLOCK_REALTIME) + wait_ns;
	const struct timespec deadline = { (time_t)(end / NS_PER_SECOND),
					   (long)(end % NS_PER_SECOND) };

	return pthread_timedjoin_np(thread, NULL, &deadline) != ETIMEDOUT;
}

void bounded_run(void (*work)(void *context), void *context, size_t stack_bytes, uint64_t cpu_ns)
{
	struct task task = { work, context };
	pthread_attr_t attributes;
	pthread_t thread;
	bool has_started;

	pthread_attr_init(&attributes);
	has_started = pthread_attr_setstacksize(&attributes, stack_bytes) == 0 &&
		      pthread_create(&thread, &attributes, run_task, &task) == 0;
	pthread_attr_destroy(&attributes);
	while (has_started && !join_within(thread, cpu_ns / 4))
		if (has_used(thread, cpu_ns))
			pthread_cancel(thread);
}
