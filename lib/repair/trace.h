/*
 * Finds the true rules of a function whose CFI contradicts its code, by a data-flow analysis over
 * its blocks. trace.c says how.
 */
#ifndef REPAIR_TRACE_H
#define REPAIR_TRACE_H

#include "repair/function.h"

struct correction {
	struct range range;
	struct deltac_rule rule;
};

typedef VEC(struct correction) correction_vec;

/* The callees after which fp is not what it was, although the ABI says so. */
struct fp_losers {
	const range_vec *functions; /* sorted */
	bool all;
};

/*
 * Appends the corrections in address order, and sets *loses_fp if the function can leave with fp
 * changed. False for lack of memory.
 */
bool trace_function(const struct cfi_function *f, struct fp_losers losers,
		    correction_vec *corrections, bool *loses_fp);

#endif
