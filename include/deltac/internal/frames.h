/* SPDX-License-Identifier: MIT */
/*
 * The order of a stack's frames: the native ones from the leaf to the root, and just before each
 * the interpreted ones that it runs. This is the body of both loops over frames, BPF's in
 * walker.bpf.h and user space's. Each defines the two functions that are only declared here.
 */
#ifndef DELTAC_FRAMES_H
#define DELTAC_FRAMES_H

#include <deltac/internal/interpreter.h>

/*
 * A pass is one turn of such a loop: one call of deltac_next_frame. Some give no frame. In BPF a
 * native frame can take one for each of the five values of enum deltac_need, and the interpreter's
 * iterator takes one for each frame that it does not show.
 */
#define DELTAC_PASSES_PER_FRAME 6
#define DELTAC_PASSES(frames) (DELTAC_PASSES_PER_FRAME * ((frames) + 1))

enum deltac_found {
	DELTAC_FOUND_END,
	DELTAC_FOUND_NOTHING,	  /* go on */
	DELTAC_FOUND_NATIVE,	  /* in the walk's `frame` */
	DELTAC_FOUND_INTERPRETED, /* in the iterator's `name` and `line` */
};

/*
 * As deltac_step, but it may also return 0 for a walk that goes on. At a frame in an
 * interpreter's file, it calls deltac_note_runtime.
 */
DELTAC_INLINE int deltac_step_native(struct deltac_walk *w);
/* As deltac_interp_next. */
DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *w, struct deltac_interp_iter *iter);

DELTAC_INLINE void deltac_reset_iter(struct deltac_interp_iter *iter, __u64 thread_pointer)
{
	iter->frame = iter->has_begun = iter->may_begin = iter->holds_native = 0;
	iter->thread_pointer = thread_pointer;
}

/* Interpreted frames are looked for only once the native walk has entered the interpreter. */
DELTAC_INLINE void deltac_note_runtime(struct deltac_interp_iter *iter,
				       const struct deltac_runtime *runtime, __u64 bias)
{
	if (iter->has_begun)
		return;
	iter->runtime = *runtime;
	iter->bias = bias;
	iter->may_begin = iter->thread_pointer != 0;
}

/* Call this after a native step from the stack pointer sp. Does that frame run the next group? */
DELTAC_GLOBAL int deltac_match_group(struct deltac_walk *w, struct deltac_interp_iter *iter,
				     __u64 sp)
{
	const struct deltac_runtime *runtime;
	__u64 address;
	int runs_it;

	if (!w || !iter)
		return 0;
	if (iter->may_begin)
		deltac_interp_begin(w, iter);
	runtime = &iter->runtime;
	address = deltac_frame_address(w->frame) - !(w->frame & DELTAC_FRAME_EXACT) - iter->bias;
	if (iter->entry_frame > DELTAC_LAST_GROUP_NUMBER)
		runs_it = sp <= iter->entry_frame &&
			  iter->entry_frame < *deltac_register(w, deltac_sp_number(w));
	else
		runs_it = (address >= runtime->loops[0].start && address < runtime->loops[0].end) ||
			  (address >= runtime->loops[1].start && address < runtime->loops[1].end);
	iter->native_entry_frame = runs_it ? iter->entry_frame : 0;
	iter->holds_native = 1;
	return 0;
}

/*
 * Returns an enum deltac_found. `iter` is NULL for native frames alone. If the native
 * walk ends early, the interpreted frames that are left follow its last frame.
 */
DELTAC_INLINE int deltac_next_frame(struct deltac_walk *w, struct deltac_interp_iter *iter)
{
	if (!w->end && !(iter && iter->holds_native)) {
		__u64 sp = iter ? *deltac_register(w, deltac_sp_number(w)) : 0;

		if (!deltac_step_native(w))
			return DELTAC_FOUND_NOTHING;
		if (!iter)
			return DELTAC_FOUND_NATIVE;
		deltac_match_group(w, iter, sp);
	}
	if (!iter)
		return DELTAC_FOUND_END;
	if (iter->frame && (!iter->holds_native || iter->entry_frame == iter->native_entry_frame)) {
		iter->last_entry_frame = iter->entry_frame;
		return deltac_step_interpreted(w, iter) ? DELTAC_FOUND_INTERPRETED
							: DELTAC_FOUND_NOTHING;
	}
	if (!iter->holds_native)
		return DELTAC_FOUND_END;
	iter->holds_native = 0;
	return DELTAC_FOUND_NATIVE;
}

#endif
