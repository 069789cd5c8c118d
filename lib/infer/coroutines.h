/*
 * The roots of coroutines. makecontext and its kind plant a return address on
 * the new stack: that of a trampoline, which runs when the coroutine returns.
 * No call precedes it, so the rule that unwinders look up there is not its own.
 */
#ifndef INFER_COROUTINES_H
#define INFER_COROUTINES_H

#include "deltas/table.h"
#include "elf/image.h"

/* Lists the trampolines' addresses in rising order. `known` has the rules of the file's tables. */
bool coroutines_find(const struct image *image, const struct table *known, u64_vec *trampolines,
		     struct deltac_error *err);

/* Makes the address before each a root: by `stop` where it has no rule, and else by a hint. */
bool coroutines_mark(struct table *table, const u64_vec *trampolines, struct deltac_error *err);

#endif
