/* Compiles one section of call-frame information into rows. */
#ifndef EHFRAME_EHFRAME_H
#define EHFRAME_EHFRAME_H

#include "deltas/table.h"
#include "elf/frames.h"

struct ehframe_request {
	const struct image *image; /* the code that the section describes */
	const struct frame_section *section;
	enum deltac_source source;
	warning_sink *warn;   /* hears of records that had to be left out */
	unsigned int threads; /* 0: all cores */
};

/* Initialises the table, which the caller frees in any case. */
bool ehframe_compile(const struct ehframe_request *request, struct table *table,
		     struct deltac_error *err);

#endif
