/* A library like plugin.c's. Linked with .far at another address, it has two segments of code. */
#include "frames.h"

FRAME __attribute__((section(".far"))) void far(void (*callee)(void))
{
	volatile char frame[72];

	frame[0] = 0;
	callee();
	frame[1] = frame[0];
}

FRAME void near(void (*callee)(void))
{
	far(callee);
	STAY;
}

void (*entry)(void (*)(void)) = near;
