/*
 * Spends its time in one function, NAME, whose frame has BYTES bytes. With a number it spins for
 * that many milliseconds of CPU time. Without, it says "ready" and waits for the end of its input.
 */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef BYTES
#define BYTES 64
#endif

__attribute__((noipa)) int NAME(const char *milliseconds)
{
	volatile char frame[BYTES];
	char byte;

	frame[0] = 0;
	if (!milliseconds)
		return write(1, "ready\n", 6) + read(0, &byte, 1) + frame[0] < 0;
	while (clock() < strtol(milliseconds, NULL, 10) * (CLOCKS_PER_SEC / 1000))
		for (int i = 0; i < 100000; i++)
			frame[0]++;
	return 0;
}

int main(int count, char **arguments)
{
	return NAME(arguments[count > 0]) ? 1 : 0;
}
