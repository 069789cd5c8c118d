/* The hints of a table's rules as a list of ranges, which is how they are found and stored. */
#ifndef DELTAS_HINTS_H
#define DELTAS_HINTS_H

#include "deltas/table.h"

struct hinted {
	uint64_t start, end;
	uint8_t hint; /* enum deltac_hint */
};

typedef VEC(struct hinted) hint_vec;

/* Gives each range's hint to those of its rules that it suits. The ranges are sorted and apart. */
bool table_add_hints(struct table *table, const hint_vec *hints, struct deltac_error *err);

bool table_has_hints(const struct table *table);

/* Initialises plain as a copy without hints, which the caller frees in any case. */
bool table_split_hints(const struct table *table, struct table *plain, hint_vec *hints,
		       struct deltac_error *err);

#endif
