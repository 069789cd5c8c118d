/*
 * IFUNCs with several kinds of resolver. Most pick `fast`, and `slow` is also called directly.
 *
 *   indirect FUNCTION COUNT [late]
 *
 * calls plain, tabled, foreign, strlen, memset or time that often from call(). With "late" it
 * first calls it once, prints "ready", and waits for a byte on standard input.
 * With -DLIBRARY only the IFUNCs are compiled, and with -DPROGRAM only the rest.
 */
#include <string.h>

#include "frames.h"

typedef int function(void);
function plain, tabled, foreign, directly;

#ifndef PROGRAM
static volatile int choice = 1;

FRAME int slow(void)
{
	return 0;
}

FRAME int fast(void)
{
	return 1;
}

FRAME function *pick_plain(void)
{
	return choice ? fast : slow;
}

FRAME function *pick_tabled(void)
{
	static const struct {
		long feature;
		function *run;
	} table[] = { { 0, slow }, { 1, fast } };

	return table[choice].run;
}

/* This one picks a function of another file. */
FRAME function *pick_foreign(void)
{
	return choice ? (function *)getpid : slow;
}

int plain(void) __attribute__((ifunc("pick_plain")));
int tabled(void) __attribute__((ifunc("pick_tabled")));
int foreign(void) __attribute__((ifunc("pick_foreign")));

int directly(void)
{
	return slow();
}
#endif

#ifndef LIBRARY
static const char *volatile text = "text";
static volatile size_t size = 100;

FRAME int is(const char *name, const char *wanted)
{
	return name[0] == wanted[0] && name[2] == wanted[2];
}

/* Returns 0 if every result was right. */
FRAME int call(const char *name, long count)
{
	char bytes[100];
	int wrong = 0;

	for (long i = 0; i < count; i++) {
		if (is(name, "plain"))
			wrong |= plain() != 1;
		else if (is(name, "tabled"))
			wrong |= tabled() != 1;
		else if (is(name, "foreign"))
			wrong |= foreign() <= 0;
		else if (is(name, "strlen"))
			wrong |= strlen(text) != 4;
		else if (is(name, "memset"))
			wrong |= ((char *)memset(bytes, (int)(i % 99 + 1), size))[99] != i % 99 + 1;
		else
			wrong |= time(NULL) <= 0;
		wrong |= directly();
	}
	return wrong;
}

int main(int argc, char **argv)
{
	char byte;
	int wrong;

	if (argc > 3) {
		call(argv[1], 1);
		say_ready();
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return 2;
	}
	wrong = argc < 3 || call(argv[1], strtol(argv[2], NULL, 10));
	STAY;
	return wrong;
}
#endif
