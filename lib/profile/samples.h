/* Puts samples and changes to processes in the order in which they happened, and counts them. */
#ifndef PROFILE_SAMPLES_H
#define PROFILE_SAMPLES_H

#include "profile/tally.h"
#include "profile/tracker.h"

struct pending {
	uint64_t time_ns; /* first, since it is the key for sorting */
	uint64_t arrival;
	struct change change;	      /* unless it is */
	struct sample_header *sample; /* owned */
	byte_vec pieces;	      /* the copy of its stack */
};

struct samples {
	struct tracker *tracker;
	struct stack_tally tally;
	VEC(struct pending) queue;
	VEC(byte_vec) lanes; /* pieces that wait for their sample */
	uint64_t arrivals;
	bool not_yet_started; /* a command before its exec */
	bool lacked_memory;

	uint64_t ends[END_COUNT];
	uint64_t finished_here; /* from a copy of the stack */
	uint64_t with_guesses;
};

void samples_init(struct samples *samples, struct tracker *tracker);
void samples_free(struct samples *samples);

/* Callbacks for libbpf's ring buffer and for events_drain. */
int samples_take_record(void *context, void *record, size_t size);
void samples_take_change(void *samples, struct change *change);

/* Works off all that happened up to a time, before which nothing more will arrive. */
void samples_settle(struct samples *samples, uint64_t until_ns);

#endif
