/*
 * Finds the inlined calls and the line at an address, in DWARF. The units' ranges are
 * indexed at first, and a unit's functions when an address in it is first asked for.
 * An index borrows the file's libdw handle, the image and the texts.
 */
#ifndef SYMBOLS_DWARF_INDEX_H
#define SYMBOLS_DWARF_INDEX_H

#include "symbols/dwarf_file.h"
#include "symbols/source_frame.h"
#include "symbols/spans.h"
#include "symbols/texts.h"

/* A function's code, or a copy of it that was inlined. */
struct scope {
	void *entry;	 /* Dwarf_Die.addr */
	uint32_t caller; /* the scope that it was inlined into, or NO_ITEM */
};

struct unit {
	Dwarf_Die root; /* of the skeleton, if the unit is split */
	bool is_split, is_indexed;
	Dwarf_CU *entries; /* the unit that has the scopes */
	VEC(struct scope) scopes;
	span_vec spans;
};

/* Set the first six fields, and zero the rest. */
struct dwarf_index {
	Dwarf *dwarf;
	struct cursor lines; /* from dwarf_file_lines */
	const struct image *image;
	uint64_t shift; /* from the addresses in the DWARF, which the spans have, to the image's */
	struct texts *texts;
	const char *folder; /* of the file with the DWARF; NULL if split units may not be opened */

	VEC(struct unit) units;
	span_vec spans;
	struct deltac_error problem; /* the first part that could not be read */
};

bool dwarf_index_build(struct dwarf_index *index, struct deltac_error *err);
void dwarf_index_free(struct dwarf_index *index);

/* Appends the frames at an address, or none if no unit has it. False without memory. */
bool dwarf_index_find(struct dwarf_index *index, uint64_t vaddr, source_frame_vec *frames);

#endif
