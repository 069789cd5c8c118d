/* How much code a table's rules cover. The result is plain numbers, and owns nothing. */
#ifndef DELTAS_COVERAGE_H
#define DELTAS_COVERAGE_H

#include "deltas/table.h"

/* In bytes of code. Code whose rule is "none" is not counted. */
struct coverage {
	uint64_t covered;  /* under a rule of any kind but DELTAC_UNSUPPORTED */
	uint64_t inferred; /* the part of `covered` whose source is inference */
	uint64_t unsupported;
	uint64_t by_source[SOURCE_OTHER + 1]; /* adds up to `covered` */
	uint64_t by_reason[REASON_COUNT];     /* adds up to `unsupported` */
};

/* The table must be finished. Fails only for lack of memory. */
bool table_coverage(const struct table *table, struct coverage *coverage, struct deltac_error *err);

#endif
