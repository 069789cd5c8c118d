/* Derives rules from machine code, where no unwind table covers it. infer.c says how. */
#ifndef INFER_INFER_H
#define INFER_INFER_H

#include "deltas/table.h"
#include "elf/image.h"

/*
 * Initialises `inferred`, which the caller frees even on failure, with rules only for code
 * that has none in `known`. All code is read for this, on up to `threads` threads, so its digest
 * is computed too, and `trampolines` gets those of coroutines_find. Code that cannot be understood
 * is no error: it gets no rule. Unless `entries` is NULL, it gets the addresses at which functions
 * seem to begin: unsorted, with repeats, and some without rules.
 */
bool infer_rules(const struct image *image, const struct table *known, unsigned int threads,
		 struct table *inferred, u64_vec *trampolines, uint64_t *code_digest,
		 u64_vec *entries, struct deltac_error *err);

#endif
