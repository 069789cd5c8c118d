/* SPDX-License-Identifier: MIT */
/*
 * The loop over a stack's frames in BPF. Each entry point claims scratch space, calls
 * deltac_begin_walk, and runs bpf_loop over deltac_pass with a function that says where a frame
 * goes. It also defines deltac_review_mapping, or includes misses.bpf.h for that.
 */
#ifndef DELTAC_WALKER_BPF_H
#define DELTAC_WALKER_BPF_H

#include <deltac/internal/frames.h>
#include <deltac/internal/mapping_cache.bpf.h>
#include <deltac/internal/rule_cache.bpf.h>
#include <deltac/internal/step.h>
#include <deltac/internal/uprobe.bpf.h>

/* Sees the current mapping when it has just been read, and may change it. s->search is still its.
 */
int deltac_review_mapping(struct deltac_scratch *s);

/* Takes the mapping that deltac_read_mapping has just set into use. */
DELTAC_GLOBAL int deltac_adopt_mapping(struct deltac_scratch *s)
{
	const struct deltac_mapping *mapping;

	if (!s)
		return 0;
	deltac_cache_mapping(s);
	mapping = deltac_current_mapping(s);
	if (mapping->flags & DELTAC_MAPPING_HAS_RUNTIME && s->walk.flags & DELTAC_INTERPRETED)
		deltac_note_runtime(&s->interp, &s->search.entry.runtime, mapping->bias);
	return 0;
}

DELTAC_INLINE void deltac_read_current_mapping(struct deltac_scratch *s)
{
	deltac_read_mapping(&s->search, deltac_current_mapping(s), deltac_rule_address(&s->walk));
}

/* Makes the mapping around the walk's pc current. It takes the walk out of uprobes' code first. */
DELTAC_INLINE void deltac_enter_mapping(struct deltac_scratch *s)
{
	if (deltac_may_be_trampoline(&s->walk))
		deltac_leave_uprobe(&s->walk);
	if (deltac_use_cached_mapping(s))
		return;
	deltac_read_current_mapping(s);
	if (!s->search.vma.file && !deltac_current_mapping(s)->flags &&
	    deltac_leave_uprobe(&s->walk))
		deltac_read_current_mapping(s);
	deltac_confirm_mapping(&s->search, deltac_current_mapping(s));
	deltac_adopt_mapping(s);
	deltac_review_mapping(s);
}

/* What deltac_try_cached_step finds. */
enum deltac_try {
	DELTAC_TRY_DONE,
	DELTAC_TRY_NO_MAPPING, /* the walk has not met the pc's mapping yet */
	DELTAC_TRY_NO_RULE,    /* the cache has none, but may take one */
	DELTAC_TRY_FAILED,
};

/* Takes a step on the fast path. Returns an enum deltac_try. */
DELTAC_GLOBAL int deltac_try_cached_step(struct deltac_scratch *s)
{
	const struct deltac_cached_mapping *cached;
	struct deltac_walk *w;
	__u64 rule;

	if (!s)
		return DELTAC_TRY_FAILED;
	w = &s->walk;
	cached = deltac_may_be_trampoline(w) ? NULL
					     : deltac_recent_mapping(s, deltac_rule_address(w));
	if (!cached)
		return DELTAC_TRY_NO_MAPPING;
	if (w->is_exact && (deltac_is_asleep(w) || deltac_may_be_clone_child(w)))
		return DELTAC_TRY_FAILED;
	rule = deltac_cached_rule(cached, deltac_rule_address(w));
	if (!rule)
		return DELTAC_TRY_NO_RULE;
	return deltac_apply_packed(s, rule) ? DELTAC_TRY_DONE : DELTAC_TRY_FAILED;
}

/* Looks the current frame's rule up in its table, and returns 1 if it has put that in the cache. */
DELTAC_GLOBAL int deltac_fill_cache(struct deltac_scratch *s)
{
	return s && deltac_cached_mapping_at(s, s->current_mapping)->stamp &&
	       !deltac_find_rule(&s->walk, deltac_rule_address(&s->walk)) &&
	       deltac_cache_rule(s, deltac_rule_address(&s->walk));
}

/* frames.h asks for these two. The walk is the first member of its scratch space. */
DELTAC_INLINE int deltac_step_native(struct deltac_walk *w)
{
	struct deltac_scratch *s = (struct deltac_scratch *)w;
	int result = deltac_try_cached_step(s);

	if (result == DELTAC_TRY_NO_MAPPING) {
		deltac_enter_mapping(s);
		result = deltac_try_cached_step(s);
	}
	if (result == DELTAC_TRY_NO_RULE && deltac_fill_cache(s))
		result = deltac_try_cached_step(s);
	return result == DELTAC_TRY_DONE || deltac_step(w);
}

DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *w, struct deltac_interp_iter *s)
{
	return deltac_interp_next(w, s);
}

/* Starts a walk at the current thread's user registers. flags are of enum deltac_walk_flag. */
DELTAC_GLOBAL int deltac_begin_walk(struct deltac_scratch *s, int flags, __u64 max_depth)
{
	if (!s)
		return 0;
	s->walk_number++;
	s->depth = s->block_size = 0;
	s->max_depth = max_depth;
	s->version = deltac_vmas_version();
	if (flags & DELTAC_INTERPRETED)
		deltac_reset_iter(&s->interp, deltac_thread_pointer());
	if (deltac_host_arch() < 0)
		s->walk.end = DELTAC_END_UNSUPPORTED;
	else
		deltac_start_walk(&s->walk, deltac_host_arch(), flags);
	if (!s->walk.end && deltac_correct_first_frame(&s->walk)) {
		deltac_enter_mapping(s);
		deltac_rewind_breakpoint(&s->walk);
	}
	return 0;
}

/* The argument of bpf_loop's body, which must lie on the stack. */
struct deltac_loop {
	struct deltac_scratch *scratch;
	void *to;
};

/* Stores a frame as number s->depth. `found` is an enum deltac_found. */
typedef void deltac_frame_sink(struct deltac_scratch *s, void *to, int found);

/* The body of bpf_loop, with constants for its last two arguments. 1 ends the loop. */
DELTAC_INLINE long deltac_pass(const struct deltac_loop *loop, int with_interpreters,
			       deltac_frame_sink *put)
{
	struct deltac_scratch *s = loop->scratch;
	int found = deltac_next_frame(&s->walk, with_interpreters ? &s->interp : NULL);

	if (found == DELTAC_FOUND_END)
		return 1;
	if (found == DELTAC_FOUND_NOTHING)
		return 0;
	if (s->depth >= s->max_depth) {
		s->walk.end = DELTAC_END_TOO_DEEP;
		return 1;
	}
	put(s, loop->to, found);
	s->depth++;
	return 0;
}

/* Runs the loop, whose body calls deltac_pass. Returns an enum deltac_end. */
DELTAC_INLINE int deltac_run_loop(struct deltac_scratch *s, void *to, void *body)
{
	struct deltac_loop loop = { s, to };

	bpf_loop(DELTAC_INTERPRETED_PASSES(s->max_depth) + 1, body, &loop, 0);
	return s->walk.end ?: DELTAC_END_TOO_DEEP;
}

#endif
