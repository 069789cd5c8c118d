/*
 * Finds the inlined calls and the line at an address, in DWARF. The units' ranges are
 * indexed at first, and a unit's functions when an address in it is first asked for.
 * An index borrows the file's libdw handle, the image and the texts.
 */
#ifndef SYMBOLS_DWARF_INDEX_H
#define SYMBOLS_DWARF_INDEX_H

#include "symbols/dwarf_names.h"
#include "symbols/intervals.h"
#include "symbols/split_dwarf.h"

/* A function's code, or a copy of it that was inlined. */
struct scope {
	void *entry;	 /* Dwarf_Die.addr */
	uint32_t caller; /* the scope that it was inlined into, or NO_ITEM */
};

struct unit {
	Dwarf_Die root; /* of the skeleton, if the unit is split */
	bool is_indexed, is_cxx;
	struct split_unit *split; /* owned; or NULL */
	Dwarf_Addr base;	  /* of the split unit's range lists, which only the skeleton has */
	Dwarf_CU *entries;	  /* the unit that has the scopes */
	Dwarf_Files *files;	  /* or NULL */
	Dwarf_Lines *rows;
	size_t row_count;
	VEC(struct scope) scopes;
	interval_vec intervals;
};

/* Set the first seven fields, and zero the rest. */
struct dwarf_index {
	Dwarf *dwarf;
	struct cursor lines; /* .debug_line, from dwarf_file_section */
	const struct image *image;
	uint64_t shift; /* from the addresses in the DWARF, which the intervals have, to the image's
			 */
	struct string_pool *texts;
	struct dwarf_names names;
	struct split_search split;

	VEC(struct unit) units;
	interval_vec intervals;
	struct deltac_error problem; /* the first part that could not be read */
};

bool dwarf_index_build(struct dwarf_index *index, struct deltac_error *err);
void dwarf_index_free(struct dwarf_index *index);

/* Appends the frames at an address, or none if no unit has it. False without memory. */
bool dwarf_index_find(struct dwarf_index *index, uint64_t vaddr, source_frame_vec *frames);

#endif
