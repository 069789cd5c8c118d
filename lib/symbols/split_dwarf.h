/*
 * Opens the part of a unit's DWARF that -gsplit-dwarf has left in a .dwo file or an object file,
 * or that was packed into a .dwp file. libdw's own search takes no hooks, and of those reads only
 * .dwo files on the host that have one .debug_info.dwo section.
 */
#ifndef SYMBOLS_SPLIT_DWARF_H
#define SYMBOLS_SPLIT_DWARF_H

#include "elf/debugfile.h"
#include "symbols/dwarf_file.h"

/* Set the first five fields, which it borrows, and zero the rest. */
struct split_search {
	const struct image *image;
	const struct debug_search *search;
	const struct dwarf_file *skeletons;
	const char *path, *folder; /* of the file with the skeletons; each may be NULL */

	bool has_sought_package;
	struct dwarf_file package;
};

struct split_unit {
	Dwarf_Die root;
	Dwarf *dwarf;
	Elf *elf;
	void *headers;
	struct dwarf_file file; /* unless it is in the package */
};

/* The name of the file that has the rest of a unit, or NULL if the unit is not a skeleton. */
const char *split_name_of(Dwarf_Die *skeleton);

/* Fills a zeroed unit, which must be closed before the search is. The error has the cause. */
bool split_unit_open(struct split_unit *unit, struct split_search *search, Dwarf_Die *skeleton,
		     struct deltac_error *err);
void split_unit_close(struct split_unit *unit);
void split_search_close(struct split_search *search);

#endif
