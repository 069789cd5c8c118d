/* SPDX-License-Identifier: MIT */
/* The runtimes that one walk has met, and the choice of each one's functions by its number. */
#ifndef DELTAC_RUNTIMES_H
#define DELTAC_RUNTIMES_H

#include <deltac/internal/runtimes/java/java.h>
#include <deltac/internal/runtimes/node/node.h>
#include <deltac/internal/runtimes/pcre2/pcre2.h>
#include <deltac/internal/runtimes/perl/perl.h>
#include <deltac/internal/runtimes/php/php.h>
#include <deltac/internal/runtimes/python/python.h>
#include <deltac/internal/runtimes/ruby/ruby.h>

/* deltac/trace.bpf.h explains it. */
#ifdef DELTAC_LANGUAGES
#define DELTAC_ALWAYS_ASKS_RUNTIMES (DELTAC_LANGUAGES != 0)
#else
#define DELTAC_ALWAYS_ASKS_RUNTIMES 0
#define DELTAC_LANGUAGES (~0U)
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): these expand to the arms of one conditional. */
#define DELTAC_RUNTIME_ARM(NAME, name, own, number, function, ...) \
	(DELTAC_LANGUAGES) & DELTAC_##NAME && (number) == own      \
		? deltac_##name##_##function(__VA_ARGS__)          \
		:
/* Calls deltac_NAME_function for an iterator's runtime. BPF has no function pointers. */
#define DELTAC_RUNTIME_CALL(function, it, ...)                                       \
	(DELTAC_EACH_RUNTIME(DELTAC_RUNTIME_ARM, (it)->runtime.number, function, it, \
			     ##__VA_ARGS__) 0)
/* NOLINTEND(bugprone-macro-parentheses) */

#define DELTAC_MAX_RUNTIMES 3

struct deltac_runtimes {
	__u64 count;
	__u64 epoch; /* for the iterators; it begins as 0 */
	/* For frames.h. All of these begin as 0. */
	__u64 begun;	       /* how many have been asked for their frames */
	__u64 has_frames;      /* one of those has any */
	__u64 asked;	       /* how many have been asked about the walk's generated code */
	__u64 claim, claimant; /* the answer, and the index of the one that gave it */
	__u64 matched;	       /* how many of the run's frames have been matched with groups */
	__u64 first, given;    /* the range of its frames that was given last */
	__u64 is_holding;      /* the last that was matched waits for the frames that it runs */
	__u64 held_sp, held_cfa;
	__u64 current, current_anchor; /* of the runtime's frame that was given last */
	__u64 unshown;		       /* how many of the runtimes' frames have been passed over */
	__u64 frames_to_count;	       /* not 0 while the walk runs ahead */

	/* The walk from before it ran ahead, without its buffer. */
	__u64 saved_walk[__builtin_offsetof(struct deltac_walk, words) / 8];
	struct deltac_iter iters[DELTAC_MAX_RUNTIMES];
};

DELTAC_INLINE void deltac_reset_runtimes(struct deltac_runtimes *all)
{
	__builtin_memset(all, 0, __builtin_offsetof(struct deltac_runtimes, saved_walk));
}

DELTAC_INLINE struct deltac_iter *deltac_iter_at(struct deltac_runtimes *all, __u64 index)
{
	DELTAC_OPAQUE(index);
	if (index >= DELTAC_MAX_RUNTIMES)
		return all->iters;
	DELTAC_OPAQUE(index);
	return &all->iters[index];
}

/*
 * A cleared iterator for the runtime in the file with this bias; or NULL if the walk has met that
 * one already, or too many. The caller fills in the runtime and its process, and raises `count`.
 */
DELTAC_INLINE struct deltac_iter *deltac_new_iter(struct deltac_runtimes *all,
						  struct deltac_walk *w, __u64 bias)
{
	struct deltac_iter *it = deltac_iter_at(all, all->count);

	for (__u64 i = 0; i < DELTAC_MAX_RUNTIMES && i < all->count; i++)
		if (all->iters[i].bias == bias)
			return 0;
	if (all->count >= DELTAC_MAX_RUNTIMES)
		return 0;
	it->bias = bias;
	it->arch = w->arch;
	it->epoch = all->epoch;
	it->first_sp = *deltac_register(w, deltac_sp_number(w));
	__builtin_memset(&it->frame, 0,
			 __builtin_offsetof(struct deltac_iter, line) -
				 __builtin_offsetof(struct deltac_iter, frame));
	__builtin_memset(it->own, 0, sizeof(it->own));
	for (int i = 0; i < DELTAC_KNOWN_FRAMES; i++)
		it->known[i].key = 0;
	return it;
}

/* Gives the name that a runtime has just described its key. Returns 1. */
DELTAC_GLOBAL int deltac_finish_name(struct deltac_iter *it)
{
	if (!it)
		return 1;
	if (!it->is_repeat) {
		it->name.runtime = it->runtime.number;
		it->name.key = deltac_name_key(&it->name);
		deltac_known_frame(it)->key = it->name.key;
		deltac_known_frame(it)->line = it->line;
	}
	if (it->identity && it->decoded && it->epoch && it->line && !it->unread)
		deltac_remember_function(it);
	return 1;
}

/* Moves it->frame to its caller. Returns 1 if it->name and it->line show the frame that it left. */
DELTAC_INLINE int deltac_iter_next(struct deltac_iter *it)
{
	const int is_shown = DELTAC_RUNTIME_CALL(next, it) && deltac_finish_name(it);

	if (!it->frame)
		it->identity = it->given = it->decoded = 0;
	return is_shown;
}

/* For the frame that was last shown: a key for its name and its line together. */
DELTAC_INLINE __u64 deltac_iter_site(const struct deltac_iter *it)
{
	return deltac_frame_address(deltac_mix(it->name.key, it->line)) | DELTAC_FRAME_INTERPRETED;
}

/*
 * For a walk that BPF records and user space repeats. In a list of frames, a word with these flags
 * begins each group, also one with no frame to show. It has the group's anchor, and above that the
 * index of a struct deltac_recorded_runtime, or DELTAC_MAX_RUNTIMES for frames to be read again.
 */
#define DELTAC_FRAME_ANCHOR (DELTAC_FRAME_INTERPRETED | DELTAC_FRAME_EXACT)
#define DELTAC_ANCHOR_BITS 56

DELTAC_INLINE int deltac_is_anchor(__u64 frame)
{
	return (frame & DELTAC_FRAME_ANCHOR) == DELTAC_FRAME_ANCHOR;
}

struct deltac_recorded_runtime {
	__u64 bias;
	struct deltac_grouping grouping;
};

#endif
