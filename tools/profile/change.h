/* The side-band records of perf events, which tell how processes change. */
#ifndef PROFILE_CHANGE_H
#define PROFILE_CHANGE_H

#include <linux/perf_event.h>

#include "process/procfs.h"

enum change_type {
	CHANGE_FORK,
	CHANGE_EXEC,
	CHANGE_MAP,
	CHANGE_EXIT,
	CHANGE_LOST, /* a ring overflowed, so any process may have changed unseen */
};

struct change {
	enum change_type type;
	uint64_t time_ns; /* the kernel's CLOCK_MONOTONIC */
	pid_t pid;
	pid_t parent;		/* of a fork; for a new thread it equals pid */
	pid_t tid;		/* of an exit */
	uint64_t lost;		/* how many records */
	char command[16];	/* after an exec */
	struct mapping mapping; /* its path is the caller's to free */
};

/*
 * False for a record of no interest. `members`, unless it is NULL, is a bitmap of the only
 * processes that matter.
 */
bool change_parse(const struct perf_event_header *header, const uint64_t *members,
		  struct change *change);

#endif
