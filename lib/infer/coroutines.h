/*
 * Finds the roots of coroutine stacks. makecontext and similar functions write a return
 * address onto the new stack: that of a trampoline, which runs when the coroutine returns. No
 * call precedes the trampoline, so the rule that an unwinder looks up, at the return address
 * minus 1, belongs to unrelated code.
 */
#ifndef INFER_COROUTINES_H
#define INFER_COROUTINES_H

#include "infer/gaps.h"

/* True for libc and static programs, whose code is all searched for glibc's trampoline. */
bool image_may_hold_libc(const struct image *image);

/* Lists the trampolines' addresses in rising order. `known` has the rules of the file's tables. */
bool coroutines_find(const struct image *image, const struct table *known, struct gaps *gaps,
		     u64_vec *trampolines, struct deltac_error *err);

/*
 * Marks the address before each trampoline as a root: with the rule `stop` where it has no
 * rule, and otherwise with DELTAC_HINT_COROUTINE.
 */
bool coroutines_mark(struct table *table, const u64_vec *trampolines, struct deltac_error *err);

#endif
