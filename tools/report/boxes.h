/*
 * Chooses and places the boxes of a flame graph. A box is a node of the call tree, that is, a
 * prefix that some chains share. The boxes borrow their labels from the struct chains.
 */
#ifndef REPORT_BOXES_H
#define REPORT_BOXES_H

#include "report/chains.h"

struct box {
	const char *label;     /* NULL for the root box, which spans all samples */
	size_t row;	       /* its depth in the tree; the root is in row 0 */
	uint64_t start, count; /* its left edge and width, in samples */
	size_t first, end;     /* the index range of the chains with this prefix */
};

struct boxes {
	VEC(struct box) list; /* from left to right, and a caller before its callees */
	size_t rows;
	uint64_t total;
	bool is_pruned; /* the budget left some boxes out */
};

/*
 * Fills a zeroed struct with the widest boxes that fit in `budget` bytes of output. Each costs
 * `overhead` plus the length of its label. False if memory runs out.
 */
bool boxes_choose(struct boxes *boxes, const struct chains *chains, size_t budget, size_t overhead);
void boxes_free(struct boxes *boxes);

#endif
