/*
 * Where functions begin in code that has no symbols: from the FDEs, and else from the file's blob.
 * Each is read when it is first needed. A zeroed value with its image set is ready.
 */
#ifndef SYMBOLS_STARTS_H
#define SYMBOLS_STARTS_H

#include "elf/image.h"

/* How the caller finds the functions that the file's FDEs do not describe. */
struct start_finder {
	bool (*find)(void *context, uint64_t vaddr, uint64_t *start);
	void *context;
};

struct starts {
	const struct image *image;
	bool tried_header, tried_fdes;
	byte_vec header; /* .eh_frame_hdr, if it has the usual search table */
	range_vec fdes;	 /* sorted; listed only once that table has missed */
};

void starts_free(struct starts *starts);

/* False if no function is known to hold the address. */
bool starts_find(struct starts *starts, const struct start_finder *finder, uint64_t vaddr,
		 uint64_t *start);

#endif
