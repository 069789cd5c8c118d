/*
 * Where functions begin in code that has no symbols: from the FDEs, and else from inference.
 * Each is worked out when it is first needed. A zeroed value with its image set is ready.
 */
#ifndef SYMBOLS_STARTS_H
#define SYMBOLS_STARTS_H

#include "elf/image.h"

struct starts {
	const struct image *image;
	bool has_described, has_inferred;
	/* Sorted and disjoint. Each range begins with a function, and holds no other's start. */
	range_vec described, inferred;
};

void starts_free(struct starts *starts);

/* False if no function is known to hold the address. */
bool starts_find(struct starts *starts, uint64_t vaddr, uint64_t *start);

#endif
