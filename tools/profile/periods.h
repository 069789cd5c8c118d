/*
 * A profile is made in periods, of which each has a call tree of its own: one in all, or with
 * `every_ns` one after another. A sample belongs to the period in which it was taken. When a period
 * has ended, its frames are named a few at a time, so that the samples of the next are still taken
 * in.
 */
#ifndef PROFILE_PERIODS_H
#define PROFILE_PERIODS_H

#include "profile/samples.h"

/* Once it is finished it refers to nothing else, so another thread may read it. */
struct period {
	struct profile profile;
	uint64_t samples, whole;
	uint64_t total;	       /* of its stacks' counts */
	struct call_tree tree; /* which holds the profile's texts */
};

/* Takes NULL too. */
void period_free(struct period *period);

/* Set the first four fields, and zero the rest. A lack of memory is noted in `samples`. */
struct periods {
	struct samples *samples;
	struct profile blank; /* what all periods' profiles share */
	uint64_t every_ns;    /* or 0 */
	int epoch_fd;	      /* for sent_names_age */

	uint64_t start_ns;		   /* of the current one, by CLOCK_MONOTONIC */
	uint64_t wall_offset_ns;	   /* of CLOCK_REALTIME from that */
	uint64_t past_samples, past_whole; /* of those before it */
	uint64_t total;			   /* of the counts of the finished ones' stacks */
	struct period *ended;		   /* and being named; or NULL */
	enum {
		AWAITING_EVENTS, /* .NET sends them late */
		AWAITING_LISTS,	 /* see jit_want_name */
		NAMING,
	} stage; /* of that one */
	uint32_t named_sites;
	VEC(struct period *) finished; /* oldest first; the caller takes them */
};

void periods_free(struct periods *periods);

void periods_begin(struct periods *periods, uint64_t time_ns);
/* Ends the current period, whose samples must have been settled, and begins the next. */
void periods_end(struct periods *periods, uint64_t time_ns);
/* Works on the period that has ended until a time. With UINT64_MAX it waits for no JIT, and
 * finishes. */
void periods_name(struct periods *periods, uint64_t until_ns);
/* The oldest finished period, which the caller frees; or NULL. */
struct period *periods_take(struct periods *periods);

#endif
