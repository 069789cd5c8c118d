/*
 * A stack that is hard to unwind: 100 large frames, a callback from qsort and a
 * signal handler. At its tip it prints "ready", and then:
 *
 *   deep spin [MS]     computes for that much CPU time, or for ever
 *   deep syscall [MS]  the same, but inside read()
 *   deep call [COUNT]  calls probed() that often, or for ever with short pauses
 *   deep sleep         waits in pause()
 *
 * With "alternate" as a third argument the handler has a stack of its own. The
 * frames are main, descend 100 times, the C library's qsort, compare, its raise
 * and signal return, handler, and one of spin, read_zeros, call and rest.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "frames.h"

#define DEPTH 100
#define FRAME_BYTES 9000

static void (*tip)(long amount);
static long tip_amount;
static char alternate_stack[1 << 18];

FRAME void read_zeros(long ms)
{
	static char zeros[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);

	for (long end = cpu_ms() + ms; !ms || cpu_ms() < end;)
		if (read(fd, zeros, sizeof(zeros)) < 0)
			exit(1);
}

FRAME void probed(void)
{
	STAY;
}

FRAME void call(long count)
{
	for (long i = 0; !count || i < count; i++) {
		probed();
		if (!count)
			usleep(10000);
	}
	STAY;
}

FRAME void rest(long unused)
{
	(void)unused;
	for (;;)
		pause();
}

FRAME void handler(int number)
{
	(void)number;
	say_ready();
	tip(tip_amount);
	STAY;
}

FRAME int compare(const void *a, const void *b)
{
	static int calls;

	if (!calls++)
		raise(SIGUSR1);
	return *(const int *)a - *(const int *)b;
}

FRAME void descend(int levels)
{
	volatile char large[FRAME_BYTES];
	int pair[] = { 2, 1 };

	large[levels] = 0;
	if (levels > 1)
		descend(levels - 1);
	else
		qsort(pair, 2, sizeof(*pair), compare);
	large[0] = large[levels];
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };
	stack_t alternate = { .ss_sp = alternate_stack, .ss_size = sizeof(alternate_stack) };
	const char *mode = argc > 1 ? argv[1] : "";

	tip = strcmp(mode, "spin") == 0	     ? spin
	      : strcmp(mode, "syscall") == 0 ? read_zeros
	      : strcmp(mode, "call") == 0    ? call
	      : strcmp(mode, "sleep") == 0   ? rest
					     : NULL;
	if (!tip) {
		fputs("usage: deep spin|syscall|call|sleep [AMOUNT [alternate]]\n", stderr);
		return 2;
	}
	tip_amount = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	if ((argc > 3 && sigaltstack(&alternate, NULL) != 0) ||
	    sigaction(SIGUSR1, &action, NULL) != 0)
		return 1;
	descend(DEPTH);
	return 0;
}
