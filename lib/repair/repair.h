/* Checks a file's CFI against its code, and replaces the rules that are false. */
#ifndef REPAIR_REPAIR_H
#define REPAIR_REPAIR_H

#include "deltas/table.h"
#include "elf/frames.h"
#include "repair/contradiction.h"

struct repair_request {
	const struct image *image;
	const frame_vec
		*frames[2]; /* the file's own sections of CFI, and those of its debug file */
	/*
	 * Check every function. Otherwise only those are checked that look hand-written, and the
	 * code around any that needs a repair.
	 */
	bool is_thorough;
	const range_vec
		*suspects; /* unless thorough: what screen.h has left of the first .eh_frame */
	contradiction_vec *contradictions; /* if set, gets them in address order */
};

/* `table` has the rows of those sections. Sets *has_repaired if any changes. */
bool repair_table(const struct repair_request *request, struct table *table, bool *has_repaired,
		  struct deltac_error *err);

#endif
