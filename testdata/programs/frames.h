/* For programs whose stacks the tests know frame by frame. */
#ifndef FRAMES_H
#define FRAMES_H

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that is neither inlined, cloned nor merged with another. */
#ifdef __clang__
#define FRAME static __attribute__((noinline, used))
#else
#define FRAME static __attribute__((noipa, used))
#endif

/* After a last call, so that it is not made a jump. */
#define STAY __asm__ volatile("" ::: "memory")

static inline long cpu_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static inline void say_ready(void)
{
	if (write(STDOUT_FILENO, "ready\n", 6) != 6)
		exit(1);
}

/* Computes for that much CPU time; with 0, for ever. */
FRAME void spin(long ms)
{
	for (long end = cpu_ms() + ms; !ms || cpu_ms() < end;)
		for (int i = 0; i < 1000000; i++)
			STAY;
}

#endif
