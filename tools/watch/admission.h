/* Puts prepared files into the pins, in a batch, as far as the budget and their IDs allow. */
#ifndef WATCH_ADMISSION_H
#define WATCH_ADMISSION_H

#include "watch/budget.h"
#include "watch/prepare.h"

#define MAX_JOBS 48 /* and so the most files in a batch */

enum admit_status {
	ADMIT_NOT_YET, /* try it again in the next batch */
	ADMIT_AFTER_SCAN,
	ADMIT_TOO_LATE, /* the table to share has gone or changed, or its entry has expired */
	ADMIT_NO_ROOM,	/* for now; the error is in `prepared`, as for the next */
	ADMIT_FAILED,
	ADMIT_DONE,
};

struct admission {
	struct prepared prepared;
	struct load_job job; /* the caller sets job.lowered, and frees it in the end */
	bool is_scan_fresh;  /* one began after the file was prepared */
	bool may_improve;    /* inferred rules, or a check of all the CFI, could follow */
	bool has_servers;    /* they are there to spare the host that check too */

	enum admit_status status;
	bool is_writing;
	bool is_provisional; /* with ADMIT_DONE: they should */
};

/* The budget must be locked. */
void admit_files(struct budget *budget, struct admission *const *admissions, size_t count);

#endif
