/* Prints "ready", and then waits again and again below main, outer and inner, until its input ends.
 */
#include <poll.h>
#include <stdio.h>

static volatile int is_done;

__attribute__((noinline)) void inner(void)
{
	is_done = poll(&(struct pollfd){ 0, POLLIN, 0 }, 1, 10);
}

__attribute__((noinline)) void outer(void)
{
	while (!is_done)
		inner();
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	outer();
	return !is_done;
}
