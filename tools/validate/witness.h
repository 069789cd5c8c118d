/*
 * libdw's evaluation of one .eh_frame or .debug_frame section, as an independent check on the
 * compiler: nothing in this folder shares parsing or interpreting code with lib/ehframe. A
 * witness owns a copy of the section and the libdw handles on it.
 */
#ifndef VALIDATE_WITNESS_H
#define VALIDATE_WITNESS_H

#include <elfutils/libdw.h>

#include "elf/frames.h"

struct witness_fde {
	struct range range;
	size_t size_at;	    /* the section offset of its address_range field */
	uint8_t size_bytes; /* that field's width; 0 if it is LEB128 */
};

struct witness {
	VEC(struct witness_fde) fdes; /* sorted by address, without overlaps */
	uint64_t shift;		      /* from libdw's addresses to those here */
	uint8_t *memory;
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *cfi;
};

/* witness_close is safe on a zeroed witness, and is needed even if opening failed. */
bool witness_open(struct witness *witness, const struct image *image,
		  const struct frame_section *section, struct deltac_error *err);
void witness_close(struct witness *witness);

/* Returns the FDE that covers vaddr, or NULL. Lowers *until to where that answer changes. */
const struct witness_fde *witness_fde_at(const struct witness *witness, uint64_t vaddr,
					 uint64_t *until);

/* Returns libdw's row at vaddr, which the caller frees. NULL if libdw cannot evaluate it. */
Dwarf_Frame *witness_row(const struct witness *witness, uint64_t vaddr);

#endif
