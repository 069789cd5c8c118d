/* SPDX-License-Identifier: MIT */
/*
 * The loop over a stack's frames in BPF. Each entry point claims scratch space, calls
 * deltac_begin_walk, and gives deltac_walk_frames a body for bpf_loop. That body calls deltac_pass
 * (see frames.h) with functions that store a frame. The program also defines deltac_on_new_mapping,
 * or includes misses.bpf.h for that.
 */
#ifndef DELTAC_WALKER_BPF_H
#define DELTAC_WALKER_BPF_H

#include <deltac/internal/attach.bpf.h>
#include <deltac/internal/fast_path.bpf.h>
#include <deltac/internal/step.h>
#include <deltac/internal/uprobe.bpf.h>

/*
 * Called for each mapping that was read from the kernel and not from the cache. It may change
 * deltac_current_mapping(s), whose VMA and inode entry are in s->search.
 */
int deltac_on_new_mapping(struct deltac_scratch *s);

/* Caches the mapping that has just been read. */
DELTAC_GLOBAL int deltac_record_mapping(struct deltac_scratch *s)
{
	if (s)
		deltac_cache_mapping(s);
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
	if (!s->search.vma.file && !(deltac_current_mapping(s)->flags & DELTAC_INODE_IS_VDSO) &&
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

/* Takes one full step, which leaves a run of one frame or of none. */
DELTAC_INLINE void deltac_step_slowly(struct deltac_scratch *s)
{
	s->run.need = DELTAC_NEED_NOTHING;
	s->run.sp = *deltac_register(&s->walk, DELTAC_HOST(sp));
	s->run.length = deltac_step(&s->walk);
	s->run.at[0].frame = s->walk.frame;
	s->run.at[0].cfa = *deltac_register(&s->walk, DELTAC_HOST(sp));
	s->run.at[0].mapping = s->current_mapping;
}

/*
 * frames.h asks for these three. The walk is the first member of its scratch space. This one
 * fetches what the fast path last needed, and takes a run of frames; or one full step if that has
 * not helped.
 */
DELTAC_INLINE int deltac_step_native(struct deltac_walk *w, int mode)
{
	struct deltac_scratch *s = (struct deltac_scratch *)w;
	const __u64 had_needed = s->run.need;

	if (had_needed == DELTAC_NEED_MAPPING) {
		deltac_enter_mapping(s);
		if (mode != DELTAC_NATIVE_ONLY &&
		    deltac_attach_runtime(s, deltac_cached_mapping_at(s, s->current_mapping),
					  DELTAC_LANGUAGES))
			return 0;
	} else if (had_needed == DELTAC_NEED_RULE) {
		deltac_fetch_rule(s);
	} else if (had_needed == DELTAC_NEED_BLOCK) {
		deltac_load_block(s);
	}
	if (had_needed != DELTAC_NEED_STEP) {
		s->run_limit = s->max_depth - s->depth;
		s->run.need = deltac_begin_run(s) ?: deltac_take_run(s);
		if (s->run.length) {
			deltac_end_run(s);
			return 1;
		}
		if (s->run.need > had_needed)
			return 0;
	}
	s->run.need = DELTAC_NEED_STEP;
	if (mode != DELTAC_NATIVE_ONLY &&
	    (deltac_current_mapping(s)->flags & DELTAC_MAPPING_IS_GENERATED ||
	     deltac_needs_builtins_rule(w, &s->runtimes)) &&
	    deltac_ask_runtimes(w, &s->runtimes,
				!!(deltac_current_mapping(s)->flags & DELTAC_MAPPING_IS_SHARED)))
		return 0;
	deltac_step_slowly(s);
	return (int)s->run.length;
}

DELTAC_INLINE void deltac_begin_interpreted(struct deltac_walk *w, struct deltac_iter *it)
{
	(void)DELTAC_RUNTIME_CALL(begin, it, w);
}

DELTAC_INLINE int deltac_step_interpreted(struct deltac_walk *w, struct deltac_iter *it)
{
	return deltac_iter_next(it);
}

/* Starts a walk at the current thread's user registers. flags are of enum deltac_walk_flag. */
DELTAC_GLOBAL int deltac_begin_walk(struct deltac_scratch *s, int flags, __u64 max_depth)
{
	if (!s)
		return 0;
	s->walk_number++;
	s->depth = s->block_size = s->run.length = s->finder.passes = 0;
	s->max_depth = max_depth;
	s->process = deltac_process_key();
	s->version = deltac_vmas_version(s->process) ?: s->walk_number;
	s->run.need = DELTAC_NEED_MAPPING;
	deltac_reset_runtimes(&s->runtimes);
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

/* These store the frame with an index, and the one that an iterator shows as frame s->depth. */
typedef void deltac_native_sink(void *to, __u64 index, __u64 frame,
				const struct deltac_mapping *mapping);
typedef void deltac_interpreted_sink(struct deltac_scratch *s, struct deltac_iter *it, void *to);

/* For a walk that has no room for another frame. */
DELTAC_INLINE long deltac_end_too_deep(struct deltac_scratch *s)
{
	s->walk.end = DELTAC_END_TOO_DEEP;
	return 1;
}

/* The body of bpf_loop; 1 ends the loop. The sinks are constants, and the second may be NULL. */
DELTAC_INLINE long deltac_pass(const struct deltac_loop *loop, deltac_native_sink *put_native,
			       deltac_interpreted_sink *put_interpreted)
{
	struct deltac_scratch *s = loop->scratch;
	int found;

	if (s->depth >= s->max_depth && (!s->walk.end || s->runtimes.frames_to_count))
		return deltac_end_too_deep(s);
	found = deltac_next_frame(&s->walk, &s->run, &s->runtimes, s->max_depth,
				  put_interpreted		? DELTAC_WITH_FRAMES
				  : DELTAC_ALWAYS_ASKS_RUNTIMES ? DELTAC_WITH_RULES
								: DELTAC_NATIVE_ONLY);
	if (put_interpreted && found == DELTAC_FOUND_INTERPRETED) {
		if (s->depth >= s->max_depth)
			return deltac_end_too_deep(s);
		put_interpreted(s, deltac_iter_at(&s->runtimes, s->runtimes.current), loop->to);
		s->depth++;
	} else if (put_interpreted && found == DELTAC_FOUND_NATIVE) {
		for (int i = 0; i < DELTAC_RUN_FRAMES && s->runtimes.first < s->runtimes.given;
		     i++) {
			const struct deltac_run_frame *at =
				deltac_run_frame(&s->run, s->runtimes.first++);

			if (s->depth >= s->max_depth)
				return deltac_end_too_deep(s);
			put_native(loop->to, s->depth++, at->frame,
				   &deltac_cached_mapping_at(s, at->mapping)->mapping);
		}
	} else if (found == DELTAC_FOUND_NATIVE) {
		const __u64 depth = s->depth, length = s->run.length;
		void *to = loop->to;

		for (__u64 i = 0; i < DELTAC_RUN_FRAMES && i < length; i++)
			put_native(to, depth + i, s->run.at[i].frame,
				   &deltac_cached_mapping_at(s, s->run.at[i].mapping)->mapping);
		s->depth = depth + length;
	}
	return found == DELTAC_FOUND_END;
}

/* Repeats `body`, which calls deltac_pass, until the walk ends. Returns an enum deltac_end. */
DELTAC_INLINE int deltac_walk_frames(struct deltac_scratch *s, void *to, void *body)
{
	struct deltac_loop loop = { s, to };

	/* A walk that uses up its passes has left something out. */
	return (__u64)bpf_loop(DELTAC_PASSES(s->max_depth), body, &loop, 0) <
			       DELTAC_PASSES(s->max_depth)
		       ? s->walk.end
		       : DELTAC_END_TOO_DEEP;
}

#endif
