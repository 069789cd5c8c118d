/* A library for scenes.c. Variants differ in their function's name and in the size of its frame. */
#include "frames.h"

#ifndef NAME
#define NAME plugin
#define FRAME_BYTES 200
#endif

FRAME void NAME(void (*callee)(void))
{
	volatile char frame[FRAME_BYTES];

	frame[0] = 0;
	callee();
	frame[1] = frame[0];
}

void (*entry)(void (*)(void)) = NAME;
void (*while_choosing)(void);

FRAME void nothing(void)
{
	STAY;
}

FRAME void (*choose(void))(void)
{
	if (while_choosing)
		while_choosing();
	return nothing;
}

void chosen(void) __attribute__((ifunc("choose")));
