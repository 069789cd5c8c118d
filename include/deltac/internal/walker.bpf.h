/* SPDX-License-Identifier: MIT */
/*
 * The loop over a stack's frames in BPF. Each entry point claims scratch space, calls
 * deltac_begin_walk, and gives deltac_walk_frames a body for bpf_loop. That body calls deltac_pass
 * (see frames.h) with functions that store a frame. The program also defines deltac_on_new_mapping,
 * or includes misses.bpf.h for that.
 */
#ifndef DELTAC_WALKER_BPF_H
#define DELTAC_WALKER_BPF_H

#include <deltac/internal/fast_path.bpf.h>
#include <deltac/internal/frames.h>
#include <deltac/internal/step.h>
#include <deltac/internal/uprobe.bpf.h>

/*
 * Called for each mapping that was read from the kernel and not from the cache. It may change
 * deltac_current_mapping(s), whose VMA and inode entry are in s->search.
 */
int deltac_on_new_mapping(struct deltac_scratch *s);

/* Caches the mapping that has just been read, and notes the interpreter in it, if any. */
DELTAC_GLOBAL int deltac_record_mapping(struct deltac_scratch *s)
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
	if (deltac_may_be_trampoline(s->walk.pc))
		deltac_leave_uprobe(&s->walk);
	if (deltac_use_cached_mapping(s))
		return;
	deltac_read_current_mapping(s);
	if (!s->search.vma.file && !deltac_current_mapping(s)->flags &&
	    deltac_leave_uprobe(&s->walk))
		deltac_read_current_mapping(s);
	deltac_confirm_mapping(&s->search, deltac_current_mapping(s));
	deltac_record_mapping(s);
	deltac_on_new_mapping(s);
}

/* Caches the rule at the walk's pc, and for an unchecked frame whether that follows a call. */
DELTAC_INLINE void deltac_fetch_rule(struct deltac_scratch *s)
{
	struct deltac_walk *w = &s->walk;

	if ((w->is_unchecked > w->is_exact && deltac_note_call(s)) ||
	    deltac_find_rule(w, deltac_rule_address(w)))
		return;
	deltac_cache_rule(s);
	if (w->is_unchecked > w->is_exact)
		deltac_note_call(s);
}

/*
 * frames.h asks for these two. The walk is the first member of its scratch space. This one fetches
 * what the fast path last needed, and takes a run of frames; or one full step if that has not
 * helped.
 */
DELTAC_INLINE int deltac_step_native(struct deltac_walk *w)
{
	struct deltac_scratch *s = (struct deltac_scratch *)w;
	const __u64 had_needed = s->need;

	if (had_needed == DELTAC_NEED_MAPPING)
		deltac_enter_mapping(s);
	else if (had_needed == DELTAC_NEED_RULE)
		deltac_fetch_rule(s);
	else if (had_needed == DELTAC_NEED_BLOCK)
		deltac_load_block(s);
	if (had_needed != DELTAC_NEED_STEP) {
		/*
		 * Each frame must be matched with the interpreter's, and
		 * the walk must not go too deep.
		 */
		s->run_limit = s->interp.may_begin || s->interp.frame ? 1 : s->max_depth - s->depth;
		s->need = deltac_begin_run(s) ?: deltac_take_run(s);
		if (s->run_length) {
			deltac_end_run(s);
			return 1;
		}
		if (s->need > had_needed)
			return 0;
	}
	s->need = DELTAC_NEED_NOTHING;
	s->run_length = deltac_step(w);
	s->run[0].frame = w->frame;
	s->run[0].mapping = s->current_mapping;
	return (int)s->run_length;
}

DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *w, struct deltac_interp_iter *iter)
{
	return deltac_interp_next(w, iter);
}

/* Starts a walk at the current thread's user registers. flags are of enum deltac_walk_flag. */
DELTAC_GLOBAL int deltac_begin_walk(struct deltac_scratch *s, int flags, __u64 max_depth)
{
	if (!s)
		return 0;
	s->walk_number++;
	s->depth = s->block_size = 0;
	s->max_depth = max_depth;
	s->version = deltac_vmas_version() ?: s->walk_number;
	s->need = DELTAC_NEED_MAPPING;
	deltac_reset_iter(&s->interp, flags & DELTAC_INTERPRETED ? deltac_thread_pointer() : 0);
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

/* These store the frame with an index, and the one that s->interp shows as frame s->depth. */
typedef void deltac_native_sink(void *to, __u64 index, __u64 frame,
				const struct deltac_mapping *mapping);
typedef void deltac_interpreted_sink(struct deltac_scratch *s, void *to);

/* The body of bpf_loop; 1 ends the loop. The sinks are constants, and the second may be NULL. */
DELTAC_INLINE long deltac_pass(const struct deltac_loop *loop, deltac_native_sink *put_native,
			       deltac_interpreted_sink *put_interpreted)
{
	struct deltac_scratch *s = loop->scratch;
	int found;

	if (s->depth >= s->max_depth) {
		if (!s->walk.end || s->interp.frame || s->interp.holds_native)
			s->walk.end = DELTAC_END_TOO_DEEP;
		return 1;
	}
	found = deltac_next_frame(&s->walk, put_interpreted ? &s->interp : NULL);
	if (put_interpreted && found == DELTAC_FOUND_INTERPRETED) {
		put_interpreted(s, loop->to);
		s->depth++;
	} else if (found == DELTAC_FOUND_NATIVE) {
		const __u64 depth = s->depth, length = s->run_length;
		void *to = loop->to;

		for (__u64 i = 0; i < DELTAC_RUN_FRAMES && i < length; i++)
			put_native(to, depth + i, s->run[i].frame,
				   &deltac_cached_mapping_at(s, s->run[i].mapping)->mapping);
		s->depth = depth + length;
	}
	return found == DELTAC_FOUND_END;
}

/* Repeats `body`, which calls deltac_pass, until the walk ends. Returns an enum deltac_end. */
DELTAC_INLINE int deltac_walk_frames(struct deltac_scratch *s, void *to, void *body)
{
	struct deltac_loop loop = { s, to };

	bpf_loop(DELTAC_PASSES(s->max_depth), body, &loop, 0);
	return s->walk.end ?: DELTAC_END_TOO_DEEP;
}

#endif
