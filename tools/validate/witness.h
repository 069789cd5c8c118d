/*
 * libdw's own evaluation of one section of call-frame information. Nothing in
 * this folder shares parsing or interpreting code with lib/ehframe.
 */
#ifndef VALIDATE_WITNESS_H
#define VALIDATE_WITNESS_H

#include <elfutils/libdw.h>

#include "elf/frames.h"

struct witness_fde {
	struct range range;
	size_t size_at; /* where its size is in the section */
	uint8_t size_bytes;
};

struct witness {
	VEC(struct witness_fde) fdes; /* sorted and apart */
	uint8_t *memory;
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *cfi;
};

/* A zeroed witness may be closed, and one that failed to open. */
bool witness_open(struct witness *witness, const struct image *image,
		  const struct frame_section *section, struct deltac_error *err);
void witness_close(struct witness *witness);

/* The FDE over an address, or NULL; *until is lowered to where that answer changes. */
const struct witness_fde *witness_fde_at(const struct witness *witness, uint64_t vaddr,
					 uint64_t *until);

/* libdw's row at an address, to be freed; NULL if it cannot evaluate the FDE that far. */
Dwarf_Frame *witness_row(const struct witness *witness, uint64_t vaddr);

#endif
