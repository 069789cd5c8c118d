/* Prints a line once its libraries are mapped, and waits to be ended. */
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	puts("ready");
	fflush(stdout);
	return pause();
}
