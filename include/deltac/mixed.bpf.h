/* SPDX-License-Identifier: MIT */
/*
 * A lane's walk with an interpreter's frames among the native ones. Those that a native
 * frame runs come just before it, as its callees. Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_MIXED_BPF_H
#define DELTAC_MIXED_BPF_H

#include <deltac/lane.bpf.h>

/* How many steps a number of frames may take, since some give nothing. */
#define DELTAC_MIXED_PASSES(frames) (3 * (frames))

enum deltac_mixed {
	DELTAC_MIXED_END,
	DELTAC_MIXED_NOTHING,	  /* go on */
	DELTAC_MIXED_NATIVE,	  /* as deltac_lane_step leaves it */
	DELTAC_MIXED_INTERPRETED, /* in lane->script */
};

DELTAC_INLINE void deltac_start_mixing(struct deltac_lane *lane)
{
	lane->script.frame = lane->mixing.group = 0;
	lane->mixing.spans_seen = lane->mixing.has_begun = lane->mixing.holds_native = 0;
}

/* Looks for the current thread in the interpreter that lane->script.runtime describes. */
DELTAC_INLINE void deltac_begin_script(struct deltac_lane *lane, __u64 bias)
{
	lane->script.bias = bias;
	deltac_script_begin(&lane->walk, &lane->script, deltac_thread_pointer());
	lane->mixing.has_begun = lane->script.frame != 0;
}

/*
 * Call this after a step from the stack pointer sp. It finds out whether the native frame
 * runs interpreted ones. Those of a file can only lie beyond the walk's first frame in it.
 */
DELTAC_APART int deltac_find_group(struct deltac_lane *lane, __u64 sp)
{
	const struct deltac_span *span;
	struct deltac_script *s;
	__u64 address;

	if (!lane)
		return 0;
	s = &lane->script;
	span = deltac_current_span(lane);
	if (lane->mixing.spans_seen != lane->spans_read && !lane->mixing.has_begun &&
	    !span->failure && (span->file || span->cookie) &&
	    lane->search.entry.runtime.interpreter) {
		s->runtime = lane->search.entry.runtime;
		deltac_begin_script(lane, span->bias);
	}
	lane->mixing.spans_seen = lane->spans_read;
	address = deltac_frame_address(lane->frame) - !(lane->frame & DELTAC_FRAME_EXACT);
	lane->mixing.group = 0;
	if (s->frame &&
	    deltac_runs_group(&s->runtime, s->anchor, address - s->bias, sp,
			      *deltac_register(&lane->walk, deltac_sp_number(&lane->walk))))
		lane->mixing.group = s->anchor;
	return 0;
}

/*
 * Returns an enum deltac_mixed. If the native walk has ended early, lane->script may
 * have frames left at the end.
 */
DELTAC_INLINE int deltac_mixed_step(struct deltac_lane *lane)
{
	struct deltac_walk *w = &lane->walk;

	if (!lane->mixing.holds_native) {
		__u64 sp = *deltac_register(w, deltac_sp_number(w));

		if (w->end || !deltac_lane_step(lane))
			return DELTAC_MIXED_END;
		deltac_find_group(lane, sp);
	}
	lane->mixing.holds_native = lane->script.frame && lane->script.anchor == lane->mixing.group;
	if (!lane->mixing.holds_native)
		return DELTAC_MIXED_NATIVE;
	return deltac_script_next(w, &lane->script) ? DELTAC_MIXED_INTERPRETED
						    : DELTAC_MIXED_NOTHING;
}

#endif
