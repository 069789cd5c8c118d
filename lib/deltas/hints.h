/*
 * Hints tell an unwinder how to cross from one stack to another (enum deltac_hint). In a table
 * they are part of the rules, but the compiler finds them, and a blob stores them, as a list of
 * address ranges. This module converts between the two. The caller owns tables and lists.
 */
#ifndef DELTAS_HINTS_H
#define DELTAS_HINTS_H

#include "deltas/table.h"

struct hinted {
	uint64_t start, end;
	uint8_t hint; /* enum deltac_hint */
};

typedef VEC(struct hinted) hint_vec;

/*
 * Sets each range's hint in the rules there that it suits (see hint_suits), and splits rows at
 * the ends of the range if need be. The ranges must be sorted and must not overlap. After a
 * failure the table is unchanged.
 */
bool table_add_hints(struct table *table, const hint_vec *hints, struct deltac_error *err);

bool table_has_hints(const struct table *table);

/*
 * The reverse: initialises `plain` as a copy of the table without hints, and appends their
 * ranges to `hints`. The caller frees both even after a failure.
 */
bool table_split_hints(const struct table *table, struct table *plain, hint_vec *hints,
		       struct deltac_error *err);

#endif
