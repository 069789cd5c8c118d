#include <stdio.h>

/* The tests set it, to make an upgrade. */
#ifndef RELEASE
#define RELEASE 1
#endif

int toy_sum(int (*term)(int), int count);

static int echo(int number)
{
	return printf("%d\n", number);
}

/* Says that it runs, and then waits for the end of its input. */
int main(void)
{
	toy_sum(echo, RELEASE);
	fflush(stdout);
	return getchar() != EOF;
}
