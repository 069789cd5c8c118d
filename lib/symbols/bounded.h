/* Runs a computation on a stack of a given size, and cancels it if it takes too long. */
#ifndef SYMBOLS_BOUNDED_H
#define SYMBOLS_BOUNDED_H

#include "base/util.h"

/*
 * Returns when `work` has ended or was cancelled, or at once if no thread can be started. It may be
 * cancelled at any instruction, so it must take no lock and allocate nothing.
 */
void bounded_run(void (*work)(void *context), void *context, size_t stack_bytes, uint64_t cpu_ns);

#endif
