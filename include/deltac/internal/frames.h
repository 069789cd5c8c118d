/* SPDX-License-Identifier: MIT */
/*
 * The order of a stack's frames: the native ones from the leaf to the root, and just before each
 * the interpreted ones that it runs. This is the body of both loops over frames, BPF's in
 * walker.bpf.h and user space's. Each defines the two functions that are only declared here.
 */
#ifndef DELTAC_FRAMES_H
#define DELTAC_FRAMES_H

#include <deltac/internal/interpreter.h>

/* How many calls of deltac_next_frame a number of frames may take, since some give nothing. */
#define DELTAC_PASSES(frames) (6 * ((frames) + 1))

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
DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *w, struct deltac_interp_iter *s);

DELTAC_INLINE void deltac_reset_iter(struct deltac_interp_iter *s, __u64 thread_pointer)
{
	s->frame = s->has_begun = s->may_begin = s->holds_native = 0;
	s->thread_pointer = thread_pointer;
}

/* Interpreted frames are looked for only once the native walk has entered the interpreter. */
DELTAC_INLINE void deltac_note_runtime(struct deltac_interp_iter *s,
				       const struct deltac_runtime *runtime, __u64 bias)
{
	if (s->has_begun)
		return;
	s->runtime = *runtime;
	s->bias = bias;
	s->may_begin = s->thread_pointer != 0;
}

/* Call this after a native step from the stack pointer sp. Does that frame run the next group? */
DELTAC_GLOBAL int deltac_match_group(struct deltac_walk *w, struct deltac_interp_iter *s, __u64 sp)
{
	const struct deltac_runtime *runtime;
	__u64 address;
	int runs_it;

	if (!w || !s)
		return 0;
	if (s->may_begin)
		deltac_interp_begin(w, s);
	runtime = &s->runtime;
	address = deltac_frame_address(w->frame) - !(w->frame & DELTAC_FRAME_EXACT) - s->bias;
	if (s->entry_frame > DELTAC_LAST_GROUP_NUMBER)
		runs_it = sp <= s->entry_frame &&
			  s->entry_frame < *deltac_register(w, deltac_sp_number(w));
	else
		runs_it = (address >= runtime->loops[0].start && address < runtime->loops[0].end) ||
			  (address >= runtime->loops[1].start && address < runtime->loops[1].end);
	s->native_entry_frame = runs_it ? s->entry_frame : 0;
	s->holds_native = 1;
	return 0;
}

/*
 * Returns an enum deltac_found. `s` is NULL for native frames alone. If the native
 * walk ends early, the interpreted frames that are left follow its last frame.
 */
DELTAC_INLINE int deltac_next_frame(struct deltac_walk *w, struct deltac_interp_iter *s)
{
	if (!w->end && !(s && s->holds_native)) {
		__u64 sp = s ? *deltac_register(w, deltac_sp_number(w)) : 0;

		if (!deltac_step_native(w))
			return DELTAC_FOUND_NOTHING;
		if (!s)
			return DELTAC_FOUND_NATIVE;
		deltac_match_group(w, s, sp);
	}
	if (!s)
		return DELTAC_FOUND_END;
	if (s->frame && (!s->holds_native || s->entry_frame == s->native_entry_frame)) {
		s->last_entry_frame = s->entry_frame;
		return deltac_step_interpreted(w, s) ? DELTAC_FOUND_INTERPRETED
						     : DELTAC_FOUND_NOTHING;
	}
	if (!s->holds_native)
		return DELTAC_FOUND_END;
	s->holds_native = 0;
	return DELTAC_FOUND_NATIVE;
}

#endif
