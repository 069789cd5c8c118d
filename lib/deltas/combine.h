/*
 * Merging tables, and finding the code that a table has no rules for. The compiler uses both to
 * let each source of rules fill the gaps of those before it. Tables stay the caller's, unless a
 * function says otherwise.
 */
#ifndef DELTAS_COMBINE_H
#define DELTAS_COMBINE_H

#include "base/flags.h"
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
	const struct range *code; /* the range of code that holds the gap */

	const struct range *code_end;
	struct range none; /* the current range without a rule, whether it is code or not */
	struct range listed[FLAG_GROUP]; /* more such ranges: those from `taken` to `count` */
	size_t taken, count;
	const struct table *table;
	size_t row, page; /* where to look for more */
};

struct gap_walk table_gaps(const struct table *table, const range_vec *code);
/* Sets walk->gap and walk->code. Returns false after the last gap. */
bool gap_next(struct gap_walk *walk);

#endif
