/* Calls each clock function of the vDSO. It takes no arguments. */
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

int main(void)
{
	struct timespec spec;
	struct timeval value;

	exit(clock_gettime(CLOCK_MONOTONIC_COARSE, &spec) ||
	     clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spec) ||
	     clock_getres(CLOCK_MONOTONIC, &spec) || gettimeofday(&value, NULL));
}
