/* SPDX-License-Identifier: MIT */
/*
 * Part of frames.h: which native frame runs which group of a runtime's frames.
 *
 * A group that has an address for its anchor belongs to the native frame that holds it. Numbered
 * groups belong to the frames of the runtime's loop, in order. Their numbers differ for the moment
 * in which a frame has been pushed and its loop not yet entered, and likewise on the way out. That
 * happens only at the leaf. So the walk first runs ahead to the root and counts the loops. Spare
 * groups then go to the frame at which it met the runtime, and spare loops get none.
 */
#ifndef DELTAC_GROUPS_H
#define DELTAC_GROUPS_H

#include <deltac/internal/runtimes.h>
#include <deltac/internal/step_frame.h>

#define DELTAC_RUN_FRAMES 16

/* The consecutive native frames that the last step has left. */
struct deltac_run {
	__u64 length;
	__u64 need; /* what a step has to tell the next; 0 is always right */
	__u64 sp;   /* of the first frame */
	struct deltac_run_frame {
		__u64 frame, cfa;
		__u64 mapping; /* in BPF, its index in the cache */
	} at[DELTAC_RUN_FRAMES];
};

DELTAC_INLINE struct deltac_run_frame *deltac_run_frame(struct deltac_run *run, __u64 index)
{
	DELTAC_OPAQUE(index);
	return &run->at[index % DELTAC_RUN_FRAMES];
}

DELTAC_INLINE int deltac_has_numbered_group(const struct deltac_iter *it)
{
	return it->frame && it->anchor <= DELTAC_LAST_GROUP_NUMBER;
}

/* Does the native frame that was matched last hold this address? */
DELTAC_INLINE int deltac_is_in_held_frame(const struct deltac_runtimes *all, __u64 address)
{
	return all->held_sp <= address && address < all->held_cfa;
}

/* Does it run the iterator's next frame? */
DELTAC_INLINE int deltac_is_due(const struct deltac_runtimes *all, const struct deltac_iter *it)
{
	return it->frame &&
	       (it->anchor > DELTAC_LAST_GROUP_NUMBER ? deltac_is_in_held_frame(all, it->anchor)
						      : it->due_groups != 0);
}

/* The address in the runtime's file of a native frame's instruction, if it lies there. */
DELTAC_INLINE __u64 deltac_address_in_file(const struct deltac_iter *it, __u64 frame)
{
	return deltac_frame_address(frame) - !(frame & DELTAC_FRAME_EXACT) - it->bias;
}

DELTAC_INLINE int deltac_is_in_loop(const struct deltac_iter *it, __u64 frame)
{
	const __u64 address = deltac_address_in_file(it, frame);
	int i;

	for (i = 0; i < DELTAC_LOOP_RANGES; i++)
		if (address >= it->runtime.loops[i].start && address < it->runtime.loops[i].end)
			return 1;
	return 0;
}

/* Settles the loops that have been counted with so many groups. */
DELTAC_INLINE void deltac_balance_groups(struct deltac_iter *it, __u64 groups)
{
	it->spare_groups = groups > it->loops ? groups - it->loops : 0;
	it->spare_loops = it->loops + it->spare_groups - groups;
	it->has_spare_groups = it->spare_groups != 0;
	it->groups -= groups;
	it->loops = it->inner_groups = 0;
}

/* Allows for a nested loop or the boundary at the native frame that is being matched. Returns 0. */
DELTAC_GLOBAL int deltac_adjust_loops(struct deltac_runtimes *all, __u64 index, __u64 frame)
{
	struct deltac_iter *it = all ? deltac_iter_at(all, index) : 0;
	__u64 is_nested;

	if (!it)
		return 0;
	is_nested = it->was_loop &&
		    deltac_address_in_file(it, frame) - it->grouping.nested_loop_start <
			    it->grouping.nested_loop_end - it->grouping.nested_loop_start;
	if (all->frames_to_count)
		it->loops -= is_nested;
	else
		it->spare_loops += is_nested;
	if (!deltac_is_in_held_frame(all, it->grouping.boundary))
		return 0;
	if (!all->frames_to_count)
		it->spare_loops += it->outer_spare_loops;
	else if (it->groups)
		deltac_balance_groups(it, it->inner_groups);
	return 0;
}

/* Matches a native frame with one runtime. Returns 1 if it runs some of that one's frames. */
DELTAC_GLOBAL int deltac_match_frame(struct deltac_runtimes *all, __u64 index, __u64 frame)
{
	struct deltac_iter *it = all ? deltac_iter_at(all, index) : 0;
	__u64 claim;
	int is_loop;

	if (!it)
		return 0;
	if (it->grouping.boundary | it->grouping.nested_loop_end)
		deltac_adjust_loops(all, index, frame);
	claim = all->claimant == index ? all->claim : 0;
	is_loop = claim & DELTAC_IS_LOOP || deltac_is_in_loop(it, frame);
	it->was_loop = is_loop;
	if (all->frames_to_count) {
		it->loops += is_loop;
		it->loop_sp = is_loop ? all->held_sp : it->loop_sp;
		return 0;
	}
	if (claim & DELTAC_IS_FRAME || (is_loop && it->runtime.has_builtins)) {
		it->frame = it->anchor = is_loop = 1;
		it->native_frame = frame;
		it->native_sp = all->held_sp;
		it->native_cfa = all->held_cfa;
	}
	it->due_groups = is_loop && !it->spare_loops && deltac_has_numbered_group(it);
	it->spare_loops -= is_loop && it->spare_loops;
	if (deltac_is_in_held_frame(all, it->first_sp)) {
		it->due_groups += it->spare_groups;
		it->spare_groups = 0;
	}
	return deltac_is_due(all, it);
}

DELTAC_GLOBAL int deltac_is_root(const struct deltac_iter *it, const struct deltac_run_frame *at)
{
	return it && at &&
	       ((it->grouping.root_cfa && at->cfa == it->grouping.root_cfa) ||
		deltac_address_in_file(it, at->frame) - it->runtime.root.start <
			it->runtime.root.end - it->runtime.root.start);
}

/* Ends the run and the walk at a frame that a runtime knows to be the root. */
DELTAC_GLOBAL int deltac_end_at_root(struct deltac_runtimes *all, struct deltac_walk *w,
				     struct deltac_run *run)
{
	if (!all || !w || !run)
		return 0;
	for (__u64 index = 0; index < DELTAC_MAX_RUNTIMES && index < all->count; index++) {
		const struct deltac_iter *it = &all->iters[index];
		const __u64 root_cfa = it->grouping.root_cfa;

		if (!root_cfa && !it->runtime.root.end)
			continue;
		/* A step that finds no return address leaves the walk in its frame. */
		if (w->end == DELTAC_END_BAD_ADDRESS && !deltac_find_cfa(w) &&
		    w->words[0] == root_cfa)
			w->end = DELTAC_END_ROOT;
		for (__u64 i = 0; i < DELTAC_RUN_FRAMES && i < run->length; i++) {
			if (deltac_is_root(it, &run->at[i])) {
				run->length = i + 1;
				w->end = DELTAC_END_ROOT;
				return 0;
			}
		}
	}
	return 0;
}

/* Matches the run's next frames, up to the first that must wait for others or is not shown. */
DELTAC_GLOBAL int deltac_match_run(struct deltac_runtimes *all, struct deltac_run *run)
{
	if (!all || !run)
		return 0;
	for (int i = 0; i < DELTAC_RUN_FRAMES && all->matched < run->length && !all->is_holding;
	     i++) {
		all->held_sp = all->matched ? all->held_cfa : run->sp;
		all->held_cfa = deltac_run_frame(run, all->matched)->cfa;
		for (__u64 index = 0; index < DELTAC_MAX_RUNTIMES && index < all->count; index++)
			all->is_holding |= deltac_match_frame(
				all, index, deltac_run_frame(run, all->matched)->frame);
		all->matched++;
	}
	/* A frame that was guessed must be seen to be so. */
	if (run->at[0].frame & DELTAC_FRAME_GUESS)
		all->claim &= ~DELTAC_IS_HIDDEN;
	all->is_holding |= all->claim & DELTAC_IS_HIDDEN && !all->frames_to_count;
	return 0;
}

/* For a runtime that has just begun. If it has counted its groups, runs ahead by `most` frames. */
DELTAC_GLOBAL int deltac_note_begun(struct deltac_runtimes *all, const struct deltac_walk *w,
				    __u64 most)
{
	struct deltac_iter *it;

	if (!all || !w)
		return 0;
	it = deltac_iter_at(all, all->begun++);
	all->has_frames |= it->frame;
	it->groups = it->grouping.count;
	it->inner_groups = it->grouping.inner_count;
	if (!it->groups || w->end || all->frames_to_count)
		return 0;
	for (unsigned long i = 0; i < sizeof(all->saved_walk) / 8; i++)
		all->saved_walk[i] = ((const deltac_any_word *)w)[i];
	for (int i = 0; i < DELTAC_MAX_RUNTIMES; i++)
		all->iters[i].loops = 0;
	all->frames_to_count = most;
	return 0;
}

/* Counts the run that has just been matched, and at the walk's end takes the walk back. */
DELTAC_GLOBAL int deltac_count_run(struct deltac_runtimes *all, struct deltac_walk *w,
				   struct deltac_run *run)
{
	if (!all || !w || !run)
		return 0;
	all->given = all->matched;
	if (!w->end && run->length < all->frames_to_count) {
		all->frames_to_count -= run->length;
		return 0;
	}
	for (int i = 0; i < DELTAC_MAX_RUNTIMES; i++) {
		struct deltac_iter *it = &all->iters[i];
		const int has_passed_boundary = it->grouping.boundary && !it->inner_groups;

		if (it->groups && w->end == DELTAC_END_ROOT && !has_passed_boundary)
			deltac_balance_groups(it, it->groups);
		else if (it->groups && w->end == DELTAC_END_ROOT && it->loops > it->groups)
			it->outer_spare_loops = it->loops - it->groups;
		it->groups = it->was_loop = 0;
	}
	for (unsigned long i = 0; i < sizeof(all->saved_walk) / 8; i++)
		((deltac_any_word *)w)[i] = all->saved_walk[i];
	all->frames_to_count = run->need = 0;
	return 0;
}

#endif
