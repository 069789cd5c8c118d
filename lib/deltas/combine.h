/*
 * Merging tables, and finding the code that a table has no rules for. The compiler uses both to
 * let each source of rules fill the gaps of those before it. Tables stay the caller's, unless a
 * function says otherwise.
 */
#ifndef DELTAS_COMBINE_H
#define DELTAS_COMBINE_H

#include "deltas/table.h"
#include "elf/image.h"

/*
 * Wherever `table` has "none", gives it the rule of `filler`. Frees and zeroes the filler. Either
 * table's rules may get other IDs. It takes time for the rows of the smaller table, and for a bulk
 * move of some of the larger's.
 */
bool table_fill_gaps(struct table *table, struct table *filler, struct deltac_error *err);

/*
 * Copies the rows of the finished table `later` to the end of an unfinished one. They must all
 * lie after its own.
 */
bool table_append(struct table *table, const struct table *later, struct deltac_error *err);

/* Turns every rule into "none" unless the SOURCE_BIT of its source is in the mask. */
bool table_keep_sources(struct table *table, unsigned int sources, struct deltac_error *err);

/* An iterator over the gaps: the ranges of code for which a table has "none". */
struct gap_walk {
	struct range gap;

	const range_vec *code;
	size_t index; /* of the range of code that holds the gap */
	struct row row;
};

struct gap_walk table_gaps(const struct table *table, const range_vec *code);
/* Sets walk->gap. Returns false after the last gap. */
bool gap_next(struct gap_walk *walk);

#endif
