/* SPDX-License-Identifier: MIT */
/*
 * The frames of CRuby, as its own backtrace gives them.
 *
 * Each fiber has an array of control frames, for C functions too. A call of vm_exec runs a frame
 * that is marked FINISH and all that this one calls, in the interpreter or in YJIT's code, until a
 * C function calls vm_exec again. So groups are numbered, and vm_exec is their loop.
 */
#ifndef DELTAC_RUBY_H
#define DELTAC_RUBY_H

#include <deltac/internal/runtimes/ruby/describe.h>
#include <deltac/internal/runtimes/ruby/yjit.h>

/* Fills the state's `read`. A builtin is left as a plain frame. */
DELTAC_GLOBAL int deltac_ruby_read_frame(struct deltac_iter *it, __u64 address)
{
	struct deltac_ruby_frame *frame;

	if (!it)
		return 0;
	frame = &deltac_ruby_state(it)->read;
	deltac_fetch_block(it, DELTAC_RUBY_AT(it, frame_bytes), address);
	frame->pc = DELTAC_RUBY_FIELD(it, frame_pc);
	frame->iseq = DELTAC_RUBY_FIELD(it, frame_iseq);
	frame->ep = DELTAC_RUBY_FIELD(it, frame_ep);
	frame->magic = deltac_word_at(it, frame->ep) & DELTAC_RUBY_MAGIC_MASK;
	frame->kind = frame->is_entry = 0;
	switch (frame->magic) {
	case DELTAC_RUBY_CFUNC_FRAME:
		frame->kind = frame->iseq ? DELTAC_RUBY_HIDDEN : DELTAC_RUBY_C_FUNCTION;
		return 0;
	case DELTAC_RUBY_DUMMY_FRAME:
		frame->kind = frame->iseq && frame->pc ? DELTAC_RUBY_PLAIN : DELTAC_RUBY_HIDDEN;
		return 0;
	case DELTAC_RUBY_TOP_FRAME:
		/* An extension's Init function runs under one that has no code. */
		if (!frame->pc)
			return 0;
		break;
	case DELTAC_RUBY_METHOD_FRAME:
	case DELTAC_RUBY_BLOCK_FRAME:
	case DELTAC_RUBY_CLASS_FRAME:
	case DELTAC_RUBY_EVAL_FRAME:
	case DELTAC_RUBY_RESCUE_FRAME:
		break;
	default:
		return 0;
	}
	frame->kind = DELTAC_RUBY_PLAIN;
	frame->is_entry = !!(it->word & DELTAC_RUBY_FINISH);
	return 0;
}

/* Ruby 3.4 passes some builtins off as C functions, and 4.0 all whose path begins "<internal:". */
DELTAC_GLOBAL int deltac_ruby_is_builtin(struct deltac_iter *it, __u64 iseq)
{
	if (!it || !DELTAC_RUBY_SINCE(it, 3, 4) || !deltac_ruby_fetch_body(it, iseq))
		return 0;
	if (DELTAC_RUBY_AT(it, c_trace_mask))
		return !!(deltac_word_at(it, it->word + DELTAC_RUBY_AT(it, body_attributes)) &
			  DELTAC_RUBY_AT(it, c_trace_mask));
	return deltac_ruby_find_path(it, DELTAC_RUBY_FIELD(it, body_path)) &&
	       deltac_ruby_state(it)->size >= 10 && !deltac_fetch(it, it->block, 10, it->word) &&
	       it->block[0] == 0x616e7265746e693cULL && /* "<interna" */
	       (__u16)it->block[1] == 0x3a6c;		/* "l:" */
}

DELTAC_INLINE void deltac_ruby_classify_frame(struct deltac_iter *it, __u64 address)
{
	struct deltac_ruby_frame *frame = &deltac_ruby_state(it)->read;

	deltac_ruby_read_frame(it, address);
	if (frame->kind == DELTAC_RUBY_PLAIN && deltac_ruby_is_builtin(it, frame->iseq))
		frame->kind = DELTAC_RUBY_BUILTIN;
}

static inline long deltac_ruby_count_frame(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_ruby_state *state = deltac_ruby_state(it);

	(void)index;
	deltac_ruby_read_frame(it, state->cursor);
	state->has_yjit_frame |= !!DELTAC_RUBY_FIELD(it, frame_jit_return);
	if (state->read.is_entry) {
		state->outermost_entry = state->cursor;
		it->grouping.count++;
	}
	state->cursor += DELTAC_RUBY_AT(it, frame_bytes);
	return 0;
}

static inline long deltac_ruby_follow_tag(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	(void)index;
	if (it->word <= it->anchor)
		return 1;
	it->anchor = it->word;
	deltac_word_at(it, it->anchor + deltac_ruby_layout(it)->tag_previous);
	return 0;
}

/*
 * A thread or a fiber may begin with C functions, which no vm_exec runs. They go to the native
 * frame that catches its exceptions, which holds the last of the list of tags.
 */
DELTAC_GLOBAL int deltac_ruby_anchor_at_root(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };

	if (!it)
		return 0;
	it->anchor = it->first_sp;
	deltac_word_at(it, deltac_ruby_state(it)->context + DELTAC_RUBY_AT(it, context_tag));
	DELTAC_LOOP(DELTAC_RUBY_MAX_FRAMES, deltac_ruby_follow_tag, &loop);
	return 0;
}

DELTAC_GLOBAL int deltac_ruby_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_ruby_state *state;

	if (!it || !deltac_ruby_find_context(it))
		return 0;
	state = deltac_ruby_state(it);
	deltac_ruby_find_stack(it);
	deltac_ruby_skip_unfilled(it, w);
	if (state->innermost >= state->end)
		return 0;
	it->frame = state->cursor = state->innermost;
	deltac_number_group(it);
	DELTAC_LOOP(deltac_ruby_depth(it), deltac_ruby_count_frame, &loop);
	/* User space may finish this walk when these frames have gone. */
	if (state->has_yjit_frame)
		deltac_ruby_find_yjit(it);
	if (state->cursor != state->end)
		it->grouping.count = state->outermost_entry = 0;
	else if (!it->grouping.count)
		deltac_ruby_anchor_at_root(it);
	return 0;
}

static inline long deltac_ruby_try_caller(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_ruby_state *state = deltac_ruby_state(it);

	(void)index;
	state->caller += DELTAC_RUBY_AT(it, frame_bytes);
	if (state->caller >= state->end)
		return 1;
	deltac_ruby_classify_frame(it, state->caller);
	if (state->read.kind == DELTAC_RUBY_BUILTIN)
		state->last_builtin = state->caller;
	if (state->read.kind == DELTAC_RUBY_BUILTIN || state->read.kind == DELTAC_RUBY_PLAIN) {
		state->source_pc = state->read.pc;
		state->source_iseq = state->read.iseq;
	}
	return state->read.kind == DELTAC_RUBY_PLAIN;
}

/* Makes it->frame the shown one, and finds its source. Returns 0 if Ruby's backtrace leaves it out.
 */
DELTAC_GLOBAL int deltac_ruby_take_frame(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_ruby_state *state;

	if (!it)
		return 0;
	state = deltac_ruby_state(it);
	if (!deltac_ruby_is_on_stack(it)) {
		it->frame = state->end;
		return 0;
	}
	deltac_ruby_classify_frame(it, it->frame);
	state->shown = state->read;
	if (state->shown.kind == DELTAC_RUBY_HIDDEN)
		return 0;
	if (state->caller <= it->frame) {
		state->source_pc = state->shown.pc;
		state->source_iseq = state->shown.iseq;
		state->caller = it->frame;
		if (state->shown.kind != DELTAC_RUBY_PLAIN)
			DELTAC_LOOP(DELTAC_RUBY_MAX_FRAMES, deltac_ruby_try_caller, &loop);
	}
	/* From 3.4 on a clause stands for its method, and from 4.0 a builtin for those that it
	 * calls. */
	it->word = state->follows_rescue;
	state->follows_rescue =
		DELTAC_RUBY_SINCE(it, 3, 4) && state->shown.magic == DELTAC_RUBY_RESCUE_FRAME;
	return !it->word && !(DELTAC_RUBY_SINCE(it, 4, 0) && state->last_builtin > it->frame);
}

DELTAC_GLOBAL int deltac_ruby_leave_frame(struct deltac_iter *it)
{
	const struct deltac_ruby_state *state;

	if (!it)
		return 0;
	state = deltac_ruby_state(it);
	if (it->frame + DELTAC_RUBY_AT(it, frame_bytes) >= state->end) {
		it->frame = 0;
		return 0;
	}
	if (it->frame == state->outermost_entry)
		deltac_ruby_anchor_at_root(it);
	else if (state->shown.is_entry)
		deltac_number_group(it);
	it->frame += DELTAC_RUBY_AT(it, frame_bytes);
	return 0;
}

DELTAC_INLINE int deltac_ruby_next(struct deltac_iter *it)
{
	const int is_shown = deltac_ruby_take_frame(it);

	deltac_ruby_leave_frame(it);
	if (is_shown)
		deltac_ruby_describe(it);
	return is_shown;
}

#endif
