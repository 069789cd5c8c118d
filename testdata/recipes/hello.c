/* A program with a cold path, calls through the PLT, and a function that nothing uses. */
#include <stdio.h>
#include <stdlib.h>

void unused(void)
{
#ifdef PADDING
	__asm__(".fill " PADDING ", 1, 0x90");
#endif
	puts("unused");
	puts("still unused");
}

int main(int argc, char **argv)
{
	if (argc > 2)
		abort();
	puts(argv[0]);
	return 0;
}
