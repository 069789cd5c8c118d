/*
 * Sorts out the flat FDEs (ehframe/outline.h) whose code never touches its frame, as nearly all
 * that compilers make do not. That needs only their bytes, which it takes from a pass over the
 * code.
 */
#ifndef REPAIR_SCREEN_H
#define REPAIR_SCREEN_H

#include "elf/image.h"

struct screen {
	const struct arch *arch;
	const range_vec *flat;
	size_t next;	    /* the first of those that has not been seen */
	range_vec suspects; /* those that have to be checked; the caller frees them */
};

/* Takes the pieces of a pass in order. They must hold all of `flat`. False for lack of memory. */
bool screen_take_code(struct screen *screen, struct range piece, const uint8_t *bytes);

#endif
