/* Names the function of a DWARF entry. A struct dwarf_names borrows the libdw handle and texts. */
#ifndef SYMBOLS_DWARF_NAMES_H
#define SYMBOLS_DWARF_NAMES_H

#include <elfutils/libdw.h>

#include "symbols/source_frame.h"
#include "symbols/string_pool.h"

/* Set the first two fields, and zero the rest. */
struct dwarf_names {
	Dwarf *dwarf;
	struct string_pool *texts;
	/* DWARF has no links to parents. These are the entries that a search has gone through, */
	struct intern parents;
	VEC(u64_vec) children; /* and for each the addresses of its children */
};

void dwarf_names_free(struct dwarf_names *names);

/*
 * Sets the frame's two names. A function of C++ that has no mangled name, or one that cannot be
 * demangled, is qualified by the namespaces, classes and functions around its declaration.
 */
void dwarf_names_find(struct dwarf_names *names, Dwarf_Die entry, bool is_cxx,
		      struct source_frame *frame);

/* An attribute's string, or NULL. */
const char *dwarf_entry_text(Dwarf_Die *entry, unsigned int attribute);
/* An attribute's number, or 0. */
uint64_t dwarf_entry_number(Dwarf_Die *entry, unsigned int attribute);

#endif
