/* SPDX-License-Identifier: MIT */
/*
 * The order of a stack's frames: the native ones from the leaf to the root, and just before each
 * the frames of a runtime that it runs. This is the body of both loops over frames, BPF's in
 * walker.bpf.h and user space's. Each defines the functions that are only declared here.
 */
#ifndef DELTAC_FRAMES_H
#define DELTAC_FRAMES_H

#include <deltac/internal/groups.h>

/*
 * A pass is one turn of such a loop: one call of deltac_next_frame. Most give no frame. In BPF a
 * native frame can take one for each value of enum deltac_need and for each runtime, and may be
 * walked twice. A search for runtimes takes one for each VMA.
 */
#define DELTAC_SEARCH_PASSES 128
#define DELTAC_UNSHOWN_PER_FRAME 4
#define DELTAC_PASSES(frames) (24 * ((frames) + 1) + 2 * DELTAC_SEARCH_PASSES)

/* What a walk does about runtimes. In BPF it is a constant, so that the rest is left out. */
enum deltac_mode {
	DELTAC_NATIVE_ONLY,
	DELTAC_WITH_RULES,  /* it asks them for the way through their generated code */
	DELTAC_WITH_FRAMES, /* and gives their frames */
};

enum deltac_found {
	DELTAC_FOUND_END,
	DELTAC_FOUND_NOTHING, /* go on */
	/* The run's frames; with DELTAC_WITH_FRAMES only those from all->first to all->given. */
	DELTAC_FOUND_NATIVE,
	DELTAC_FOUND_INTERPRETED, /* in the `name` and `line` of the iterator all->current */
};

/*
 * Fills the run, and returns 1; or returns 0 for a walk that goes on. Unless the mode is
 * DELTAC_NATIVE_ONLY, it returns 0 on coming to the file of a runtime, for which it adds an
 * iterator; and in generated code until deltac_ask_runtimes has done.
 */
DELTAC_INLINE int deltac_step_native(struct deltac_walk *w, int mode);
/* Goes on looking for the process's runtimes, and may add an iterator. Returns 0 once it is done.
 */
DELTAC_INLINE int deltac_search_runtimes(struct deltac_walk *w);
/* As deltac_NAME_begin and deltac_iter_next. */
DELTAC_INLINE void deltac_begin_interpreted(struct deltac_walk *w, struct deltac_iter *it);
DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *w, struct deltac_iter *it);

/* For a walk in generated code: asks one more runtime for a rule. Returns 0 once it is done. */
DELTAC_INLINE int deltac_ask_runtimes(struct deltac_walk *w, struct deltac_runtimes *all,
				      int is_shared)
{
	if (all->asked < all->count) {
		w->is_shared = is_shared;
		all->claimant = all->asked++;
		__builtin_memset(&w->rule, 0, sizeof(w->rule));
		all->claim = DELTAC_RUNTIME_CALL(rule, deltac_iter_at(all, all->claimant), w);
		w->has_rule = all->claim & DELTAC_HAS_RULE;
		if (!all->claim)
			return 1;
	} else if (deltac_search_runtimes(w)) {
		return 1;
	}
	all->asked = 0;
	return 0;
}

/* If the walk is in a runtime's builtin, returns 1, and makes that the next runtime to be asked. */
DELTAC_GLOBAL int deltac_find_builtin(struct deltac_walk *w, struct deltac_runtimes *all)
{
	__u64 i;

	for (i = 0; w && all && i < DELTAC_MAX_RUNTIMES && i < all->count; i++) {
		if (all->iters[i].runtime.has_builtins &&
		    deltac_is_in_loop(&all->iters[i], deltac_current_frame(w))) {
			all->asked = i;
			return 1;
		}
	}
	return 0;
}

/* A builtin's inferred rule comes first, since that knows its prologue. */
DELTAC_INLINE int deltac_needs_builtins_rule(struct deltac_walk *w, struct deltac_runtimes *all)
{
	if (!deltac_find_builtin(w, all))
		return 0;
	if (!deltac_find_rule(w, deltac_rule_address(w)) && w->rule.kind != DELTAC_FRAME)
		return 1;
	all->asked = 0;
	return 0;
}

/* Have all native frames been given? */
DELTAC_INLINE int deltac_has_left_native(const struct deltac_walk *w, const struct deltac_run *run,
					 const struct deltac_runtimes *all)
{
	return w->end && all->given >= run->length && !all->frames_to_count;
}

/* Sets all->current to a runtime whose frame comes next, and returns 1; or returns 0. */
DELTAC_GLOBAL int deltac_choose_runtime(struct deltac_runtimes *all)
{
	__u64 i;

	for (i = 0; all && i < DELTAC_MAX_RUNTIMES && i < all->count; i++) {
		if (all->is_holding ? !deltac_is_due(all, &all->iters[i]) : !all->iters[i].frame)
			continue;
		all->current = i;
		all->current_anchor = all->iters[i].anchor;
		return 1;
	}
	return 0;
}

DELTAC_INLINE int deltac_give_interpreted(struct deltac_walk *w, struct deltac_runtimes *all,
					  __u64 max_frames)
{
	const int is_shown = deltac_step_interpreted(w, deltac_iter_at(all, all->current));
	struct deltac_iter *it = deltac_iter_at(all, all->current);

	it->due_groups -= it->due_groups && it->anchor != all->current_anchor;
	/* Memory that is no runtime's may lead round a circle of frames that are not shown. */
	all->unshown += !is_shown;
	if (all->unshown > DELTAC_UNSHOWN_PER_FRAME * (max_frames + 1))
		it->frame = 0;
	return is_shown ? DELTAC_FOUND_INTERPRETED : DELTAC_FOUND_NOTHING;
}

/* A pass that gives no frame, and prepares for those to come. Returns 0 if none is needed. */
DELTAC_INLINE int deltac_advance(struct deltac_walk *w, struct deltac_run *run,
				 struct deltac_runtimes *all, __u64 max_frames)
{
	if (all->begun < all->count) {
		deltac_begin_interpreted(w, deltac_iter_at(all, all->begun));
		deltac_note_begun(all, w, max_frames);
	} else if (all->matched < run->length) {
		deltac_match_run(all, run);
		if (all->frames_to_count)
			deltac_count_run(all, w, run);
	} else if (!w->end) {
		all->matched = all->given = all->claim = run->length = 0;
		if (deltac_step_native(w, DELTAC_WITH_FRAMES))
			deltac_end_at_root(all, w, run);
	} else if (all->frames_to_count) {
		deltac_count_run(all, w, run);
	} else {
		/* A walk that was cut short may not have come to the runtime's file. */
		return !all->has_frames && !deltac_end_is_whole(w->end) &&
		       deltac_search_runtimes(w);
	}
	return 1;
}

/*
 * Returns an enum deltac_found. If the native walk ends early, the runtimes' frames that are left
 * follow its last frame.
 */
DELTAC_INLINE int deltac_next_frame(struct deltac_walk *w, struct deltac_run *run,
				    struct deltac_runtimes *all, __u64 max_frames, int mode)
{
	if (mode != DELTAC_WITH_FRAMES)
		return w->end			     ? DELTAC_FOUND_END
		       : deltac_step_native(w, mode) ? DELTAC_FOUND_NATIVE
						     : DELTAC_FOUND_NOTHING;
	if (all->given + all->is_holding < all->matched) {
		all->first = all->given;
		all->given = all->matched - all->is_holding;
		return DELTAC_FOUND_NATIVE;
	}
	if (!all->is_holding && deltac_advance(w, run, all, max_frames))
		return DELTAC_FOUND_NOTHING;
	if (deltac_choose_runtime(all))
		return deltac_give_interpreted(w, all, max_frames);
	if (!all->is_holding)
		return DELTAC_FOUND_END;
	all->is_holding = 0;
	all->given += !!(all->claim & DELTAC_IS_HIDDEN);
	return DELTAC_FOUND_NOTHING;
}

#endif
