/*
 * A fixed amount of work under 45 frames.
 * Prints the least CPU time that a slice of it took, in ns.
 */
#include <stdio.h>
#include <time.h>

#define FRAMES 45
#define OTHER_FRAMES 5 /* _start, two of glibc's, main and work */
#define SLICES 5

static long cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000000000 + used.tv_nsec;
}

/* A slice spans about ten samples at 99 Hz. Each step waits for the last, which keeps its time
 * steady. */
static __attribute__((noinline)) long work(void)
{
	long start = cpu_ns();
	unsigned long state = start;

	for (int i = 0; i < 80000000; i++) {
		state *= state;
		__asm__ volatile("" : "+r"(state));
	}
	return cpu_ns() - start;
}

static __attribute__((noinline)) long descend(int levels)
{
	long ns = levels > 1 ? descend(levels - 1) : work();

	__asm__ volatile("" : "+r"(ns));
	return ns;
}

int main(void)
{
	long least = 0;

	for (int i = 0; i < SLICES; i++) {
		long ns = descend(FRAMES - OTHER_FRAMES);

		least = i && least < ns ? least : ns;
	}
	printf("%ld\n", least);
	return 0;
}
