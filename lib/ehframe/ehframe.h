/*
 * Compiles one .eh_frame or .debug_frame section into rows. records.h finds the CIEs and FDEs,
 * interpret.h runs their instructions, and state.h turns each row of the DWARF table into a
 * rule. Everything in a request stays the caller's.
 */
#ifndef EHFRAME_EHFRAME_H
#define EHFRAME_EHFRAME_H

#include "deltas/table.h"
#include "ehframe/outline.h"

struct ehframe_request {
	const struct image *image; /* the code that the section describes */
	const struct frame_section *section;
	enum deltac_source source;
	warning_sink *warn;	 /* hears of records that had to be left out */
	unsigned int threads;	 /* 0: all cores */
	struct outline *outline; /* if set, this zeroed one is filled too */
};

/*
 * Initialises and fills the table, which the caller frees even after a failure. A damaged CIE
 * or FDE costs only its own rows, and gives a warning.
 */
bool ehframe_compile(const struct ehframe_request *request, struct table *table,
		     struct deltac_error *err);

#endif
