/*
 * Merges the BPF program's samples with perf's records of changes, in the order of their
 * times. It finishes the walks that were handed over, and counts every stack in its tree.
 */
#ifndef PROFILE_SAMPLES_H
#define PROFILE_SAMPLES_H

#include "profile/detached.h"
#include "profile/hints.h"
#include "profile/probe.h"
#include "profile/stack_copy.h"
#include "profile/waits.h"
#include "profile/working_set.h"

struct pending {
	uint64_t time_ns; /* first, since it is the key for sorting */
	uint64_t arrival;
	struct change change;	      /* if sample is NULL */
	struct sample_header *sample; /* owned; or the header of a struct choice_record */
	struct sample_trailer trailer;
	stack_copy copy;
};

struct samples {
	struct tracker *tracker;
	struct working_set *working_set;
	struct probe *probe;
	uint64_t clock_offset_ns;  /* of the records' clock from ours */
	struct detached *detached; /* NULL if no event belongs to a process */
	unsigned int max_kernel_frames;
	bool is_off_cpu;
	struct jits jits;
	struct hints hints; /* the caller sets its map */
	struct sent_names sent;
	struct call_tree tree; /* of the current period */
	struct waits waits;
	VEC(struct pending) queue;
	struct page_cache pages;
	uint64_t arrivals;
	bool not_yet_started; /* a command before its exec */
	bool lacked_memory;

	uint64_t ends[END_COUNT];
	uint64_t finished_here; /* from a copy of the stack */
	uint64_t with_guesses;
	uint64_t cut_copies; /* ended as unreadable for want of room in the ring buffer */
	uint64_t cut_kernel_stacks;
	uint64_t ignored[END_COUNT]; /* hits in an IFUNC's other candidates, by the kernel's end */
};

void samples_init(struct samples *samples, struct tracker *tracker, struct working_set *working_set,
		  struct probe *probe, const struct programs *programs, bool inlines);
void samples_free(struct samples *samples);

/* How many have been counted so far, and how many of those are whole. */
uint64_t samples_count(const struct samples *samples);

static inline uint64_t samples_whole(const struct samples *samples)
{
	return samples->ends[DELTAC_END_ROOT] + samples->ends[DELTAC_END_KERNEL];
}

/* Callbacks for record_ring_consume and events_drain. */
bool samples_take_record(void *context, const void *record, size_t size);
void samples_take_change(void *samples, struct change *change);

/* Counts a thread that was blocked already when the profile began, from its sites. */
bool samples_add_sleeper(struct samples *samples, struct sample sample, site_vec *sites,
			 uint64_t since_ns);

/* Works off all that happened up to a time, before which nothing more will arrive. */
void samples_settle(struct samples *samples, uint64_t until_ns);

#endif
