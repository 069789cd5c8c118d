/* Tables made from other tables, and what a table covers. */
#ifndef DELTAS_COMBINE_H
#define DELTAS_COMBINE_H

#include "deltas/table.h"
#include "elf/image.h"

/* Gives each "none" of table the rule of filler, which it frees. */
bool table_fill_gaps(struct table *table, struct table *filler, struct deltac_error *err);

/* Adds the rows of a finished table to one that is not, and that ends before them. */
bool table_append(struct table *table, const struct table *later, struct deltac_error *err);

/* Turns every rule into "none" unless the SOURCE_BIT of its source is in the mask. */
bool table_keep_sources(struct table *table, unsigned int sources, struct deltac_error *err);

/* Walks the stretches of code that a table leaves as "none". */
struct gap_walk {
	struct range gap;
	const struct range *code; /* that holds it */

	const struct range *code_end;
	struct row row;
	bool has_row;
};

struct gap_walk table_gaps(const struct table *table, const range_vec *code);
bool gap_next(struct gap_walk *walk);

/* In bytes of code. */
struct coverage {
	uint64_t covered;  /* with a rule, stop, signal or plt */
	uint64_t inferred; /* the part of covered that is flagged so */
	uint64_t unsupported;
	uint64_t by_source[SOURCE_OTHER + 1]; /* covered */
	uint64_t by_reason[REASON_COUNT];     /* unsupported */
};

bool table_coverage(const struct table *table, struct coverage *coverage, struct deltac_error *err);

#endif
