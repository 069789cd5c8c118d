/*
 * blocked NAP_MS LOCK_MS: sleeps in one function, and then waits in another for a lock that a
 * second thread holds. It prints the microseconds that each of the two took.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held;

static long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noipa)) static long nap(long ms)
{
	long start = now_us();

	usleep(1000 * ms);
	return now_us() - start;
}

__attribute__((noipa)) static long contend(void)
{
	long start = now_us();

	pthread_mutex_lock(&lock);
	return now_us() - start;
}

static void *hold(void *ms)
{
	pthread_mutex_lock(&lock);
	pthread_barrier_wait(&is_held);
	/* The mutex's word is 2 once a thread waits for it. */
	while (__atomic_load_n((int *)&lock, __ATOMIC_RELAXED) != 2)
		usleep(100);
	usleep(1000 * strtol(ms, NULL, 10));
	pthread_mutex_unlock(&lock);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t holder;
	long napped, contended;

	if (argc != 3)
		return 2;
	napped = nap(strtol(argv[1], NULL, 10));
	pthread_barrier_init(&is_held, NULL, 2);
	pthread_create(&holder, NULL, hold, argv[2]);
	pthread_barrier_wait(&is_held);
	contended = contend();
	pthread_join(holder, NULL);
	printf("%ld %ld\n", napped, contended);
	return 0;
}
