/* The boxes of a flame graph: one for each distinct beginning of a chain. */
#ifndef REPORT_BOXES_H
#define REPORT_BOXES_H

#include "report/chains.h"

struct box {
	const char *label; /* the chains' string; NULL for the box of all samples, in row 0 */
	size_t row;
	uint64_t start, count; /* in samples, from the left */
	size_t first, end;     /* the chains that pass through it */
};

struct boxes {
	VEC(struct box) list; /* from left to right, and a caller before its callees */
	size_t rows;
	uint64_t total;
	bool is_pruned;
};

/*
 * Fills a zeroed struct with the widest boxes that fit a budget, where each costs
 * overhead plus its label's length. False if memory runs out.
 */
bool boxes_choose(struct boxes *boxes, const struct chains *chains, size_t budget, size_t overhead);
void boxes_free(struct boxes *boxes);

#endif
