/* Puts prepared files into the pins, in a batch, as far as the budget and their IDs allow. */
#ifndef WATCH_PLACING_H
#define WATCH_PLACING_H

#include "watch/ledger.h"
#include "watch/prepare.h"

enum placed {
	PLACED_NOT_YET, /* try it again in the next batch */
	PLACED_AFTER_CENSUS,
	PLACED_TOO_LATE, /* the table to share has gone or changed, or its entry has expired */
	PLACED_NO_ROOM,	 /* for now; the error is in `prepared`, as for the next */
	PLACED_FAILED,
	PLACED_DONE,
};

struct placement {
	struct prepared prepared;
	struct load_job job;  /* the caller sets job.lowered, and frees it in the end */
	bool is_census_fresh; /* one began after the file was prepared */
	bool may_improve;     /* inferred rules could follow */

	enum placed placed;
	bool is_writing;
	bool is_provisional; /* with PLACED_DONE: they should */
};

/* The ledger must be locked. */
void place_files(struct ledger *ledger, struct placement *const *placements, size_t count);

#endif
