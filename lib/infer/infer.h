/* Derives rules from machine code, where no unwind table covers it. infer.c says how. */
#ifndef INFER_INFER_H
#define INFER_INFER_H

#include "infer/gaps.h"

/*
 * Initialises `inferred`, which the caller frees even on failure, with rules for the gaps that
 * `known` leaves. It takes those over, and leaves *gaps zeroed. Code that cannot be understood is
 * no error: it gets no rule. Unless `entries` is NULL, it gets the addresses at which functions
 * seem to begin: unsorted, with repeats, and some without rules.
 */
bool infer_rules(const struct image *image, const struct table *known, struct gaps *gaps,
		 struct table *inferred, u64_vec *entries, struct deltac_error *err);

#endif
