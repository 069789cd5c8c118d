/* SPDX-License-Identifier: MIT */
/*
 * The frames of CPython 3.9 to 3.15. ../iter.h says what this header must define.
 *
 * A PyThreadState leads to its innermost frame, and each frame to its caller. What ties a
 * group of them to its call of _PyEval_EvalFrameDefault depends on the version:
 *
 * 3.9		Each call runs one frame, and leaves no trace on the C stack.
 * 3.10		Each call runs one frame, and links a CFrame on the C stack into a list.
 * 3.11, 3.12	A call runs many frames. Its _PyCFrame points to the innermost of them.
 * 3.13 on	A call's frames end in an "entry frame", which lies on the C stack.
 *
 * The groups of a thread's several states are merged in the order of those anchors.
 */
#ifndef DELTAC_PYTHON_H
#define DELTAC_PYTHON_H

#include <deltac/internal/runtimes/python/jit.h>
#include <deltac/internal/runtimes/python/lines.h>
#include <deltac/internal/runtimes/python/threads.h>
#include <deltac/internal/runtimes/python/trampoline.h>
#include <deltac/internal/runtimes/text.h>

#define DELTAC_PYTHON_MAX_GROUP 4096
/* From 3.14, these bits of a frame's reference to its code say how that is counted. */
#define DELTAC_PYTHON_TAG_BITS 3ULL

/* Moves py->at to its caller, until it is the next group's first frame or an entry frame. */
static inline long deltac_python_pass_frame(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	const struct deltac_python_layout *offsets = deltac_python_layout(it);
	struct deltac_python_state *py = deltac_python_state(it);

	(void)index;
	if (py->at == py->group_end)
		return 1;
	if (deltac_fetch_block(it, offsets->frame_owner + 1UL, py->at)) {
		py->at = 0;
		return 1;
	}
	if (!offsets->thread_cframe &&
	    (__u8)deltac_block_field(it, offsets->frame_owner) >= DELTAC_PYTHON_OWNED_BY_ENTRY)
		return 1;
	py->at = deltac_block_field(it, offsets->frame_previous);
	return 0;
}

/* Follows the frames from `frame` towards `group_end`. Returns 0 if they break off. */
DELTAC_GLOBAL int deltac_python_pass_group(struct deltac_iter *it, __u64 frame, __u64 group_end)
{
	struct deltac_iter_loop loop = { it };

	if (!it)
		return 0;
	deltac_python_state(it)->at = frame;
	deltac_python_state(it)->group_end = group_end;
	DELTAC_LOOP(DELTAC_PYTHON_MAX_GROUP, deltac_python_pass_frame, &loop);
	return deltac_python_state(it)->at != 0;
}

/* Sets the anchor and the end of the group with which a stack goes on. */
DELTAC_GLOBAL int deltac_python_enter_group(struct deltac_iter *it, __u64 index)
{
	const struct deltac_python_layout *offsets;
	struct deltac_python_stack *stack;

	if (!it)
		return 0;
	offsets = deltac_python_layout(it);
	stack = deltac_python_stack(it, index);
	stack->anchor = stack->cframe;
	stack->group_end = 0;
	if (stack->cframe)
		stack->cframe = deltac_word_at(it, stack->cframe + offsets->cframe_previous);
	if (offsets->thread_cframe && !offsets->thread_frame) {
		if (stack->cframe)
			stack->group_end =
				deltac_word_at(it, stack->cframe + offsets->cframe_frame);
	} else if (!offsets->frame_owner) {
		if (stack->frame)
			stack->group_end =
				deltac_word_at(it, stack->frame + offsets->frame_previous);
	} else if (deltac_python_pass_group(it, stack->frame, 0) &&
		   (__u8)deltac_block_field(it, offsets->frame_owner) >=
			   DELTAC_PYTHON_OWNED_BY_ENTRY) {
		stack->anchor = deltac_python_state(it)->at;
		stack->group_end = deltac_block_field(it, offsets->frame_previous);
		/* From 3.15 the frames end in one more of that kind, which is not on the C stack.
		 */
		if (stack->anchor == stack->frame && !stack->group_end)
			stack->frame = 0;
	}
	return 0;
}

/* Makes the stack whose group is innermost the first, and goes on with that group. */
DELTAC_GLOBAL int deltac_python_choose_stack(struct deltac_iter *it)
{
	struct deltac_python_stack *stacks;

	if (!it)
		return 0;
	stacks = deltac_python_state(it)->stacks;
	for (int i = 1; i < DELTAC_PYTHON_STACKS; i++) {
		if (!stacks[i].frame || (stacks->frame && stacks->anchor <= stacks[i].anchor))
			continue;
		for (unsigned long k = 0; k < sizeof(*stacks) / 8; k++) {
			const __u64 word = ((deltac_any_word *)stacks)[k];

			((deltac_any_word *)stacks)[k] = ((deltac_any_word *)&stacks[i])[k];
			((deltac_any_word *)&stacks[i])[k] = word;
		}
	}
	it->frame = stacks->frame;
	if (stacks->anchor)
		it->anchor = stacks->anchor;
	else
		deltac_number_group(it);
	return 0;
}

static inline long deltac_python_count_frame(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_python_state *py = deltac_python_state(it);

	it->grouping.count = index + 1;
	py->at = deltac_word_at(it, py->at + deltac_python_layout(it)->frame_previous);
	return !py->at;
}

/*
 * Up to 3.10 a frame is linked in and out at other moments than its call begins and ends, or its
 * CFrame does. So the groups of a single state are counted, to be matched from the root.
 */
DELTAC_GLOBAL int deltac_python_count_groups(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_python_state *py;

	if (!it || it->runtime.version > 10 || !it->runtime.loops[0].end ||
	    deltac_python_search(it)->count != 1)
		return 0;
	py = deltac_python_state(it);
	py->stacks->cframe = 0;
	py->at = py->stacks->frame;
	DELTAC_LOOP(DELTAC_PYTHON_MAX_GROUP, deltac_python_count_frame, &loop);
	if (py->at)
		it->grouping.count = 0;
	return 0;
}

DELTAC_GLOBAL int deltac_python_enter_stacks(struct deltac_iter *it)
{
	for (int i = 0; it && i < DELTAC_PYTHON_STACKS && i < (int)deltac_python_search(it)->count;
	     i++) {
		struct deltac_python_stack *stack = deltac_python_stack(it, i);

		deltac_python_enter_group(it, i);
		/*
		 * A _PyCFrame is linked in a few instructions before its frame is set. What it
		 * holds until then does not lead to the next group.
		 */
		if (!deltac_python_layout(it)->thread_frame && stack->group_end &&
		    (stack->frame == stack->group_end ||
		     !deltac_python_pass_group(it, stack->frame, stack->group_end))) {
			stack->frame = stack->group_end;
			deltac_python_enter_group(it, i);
		}
	}
	return deltac_python_choose_stack(it);
}

DELTAC_INLINE int deltac_python_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	(void)w;
	deltac_python_find_threads(it);
	deltac_python_count_groups(it);
	return deltac_python_enter_stacks(it);
}

/* Copies a str to a part of the name. It overwrites the block. */
DELTAC_GLOBAL int deltac_python_read_text(struct deltac_iter *it, __u64 text, __u32 part)
{
	__u64 state, width, size, data;

	if (!it || deltac_fetch_block(
			   it, deltac_python_past_head(it, DELTAC_PYTHON_TEXT_STATE_AT + 2), text))
		return 0;
	/* Three bits of width, "compact" and "ASCII". A subclass is not compact. */
	state = deltac_block_field(it, deltac_python_past_head(it, DELTAC_PYTHON_TEXT_STATE_AT)) >>
		deltac_python_layout(it)->text_width_bit % 16;
	width = state & 7;
	size = width * deltac_block_field(it, deltac_python_past_head(it, DELTAC_PYTHON_SIZE_AT));
	data = text + ((state & 0x18) == 0x18 ? deltac_python_layout(it)->ascii_bytes
					      : deltac_python_layout(it)->compact_bytes);
	if (!(state & 8))
		data = deltac_word_at(it, data);
	return (width == 1 || width == 2 || width == 4) &&
	       deltac_add_text(it, part, data, size, width);
}

/*
 * Reads a code object into the block. Its type is known by its size, since a program that
 * embeds Python may have its own copy of PyCode_Type.
 */
DELTAC_INLINE int deltac_python_read_code(struct deltac_iter *it, __u64 code)
{
	__u64 type;

	if (deltac_fetch_block(it, deltac_python_layout(it)->code_bytes, code))
		return 0;
	type = deltac_block_field(it, deltac_python_past_head(it, DELTAC_PYTHON_TYPE_AT));
	if (!type ||
	    (type != deltac_python_state(it)->code_type &&
	     deltac_word_at(it, type + deltac_python_past_head(it, DELTAC_PYTHON_BASICSIZE_AT)) !=
		     deltac_python_layout(it)->code_bytes))
		return 0;
	deltac_python_state(it)->code_type = type;
	return 1;
}

/*
 * For the code object in the block: how many bytes into its instructions this one lies, from -2 on;
 * or less if it is none of them. In a free-threaded build each thread runs a copy of its own.
 */
DELTAC_INLINE int deltac_python_find_offset(struct deltac_iter *it, __u64 code, __u64 instruction,
					    __u32 copy)
{
	const struct deltac_python_layout *offsets;
	__u64 offset, size;

	offsets = deltac_python_layout(it);
	if (it->runtime.version <= 10)
		return (__s32)instruction < 0 ? -1
					      : (int)(instruction << (it->runtime.version == 10));
	/* The object's size counts its instructions, of two bytes each. */
	size = 2 * deltac_block_field(it, deltac_python_past_head(it, DELTAC_PYTHON_SIZE_AT));
	offset = instruction - code - offsets->code_bytes;
	if (offset + 2 > size && offsets->code_copies)
		offset = instruction -
			 deltac_word_at(it, deltac_block_field(it, offsets->code_copies) +
						    DELTAC_PYTHON_COPIES_AT + 8ULL * copy);
	return offset + 2 > size ? -3 : (int)offset;
}

/*
 * Describes the frame in the block but for its line, and returns 1; or 0 if Python's own tracebacks
 * leave it out; or -1 if it is no frame.
 */
DELTAC_INLINE int deltac_python_describe(struct deltac_iter *it)
{
	const struct deltac_python_layout *offsets;
	__u64 code, instruction, source;
	__u32 copy;
	int offset;
	__u8 owner;

	offsets = deltac_python_layout(it);
	code = deltac_block_field(it, offsets->frame_code) & ~DELTAC_PYTHON_TAG_BITS;
	instruction = deltac_block_field(it, offsets->frame_instruction);
	copy = deltac_block_field(it, offsets->frame_copy);
	owner = offsets->frame_owner ? deltac_block_field(it, offsets->frame_owner) : 0;
	if (owner >= DELTAC_PYTHON_OWNED_BY_ENTRY)
		return 0;
	/* Before 3.11 the instruction is a number of 4 bytes. */
	if (it->runtime.version <= 10)
		instruction = (__u32)instruction;
	if (deltac_recall_frame(it, code, instruction))
		return 1;
	if (!deltac_python_read_code(it, code))
		return -1;
	offset = deltac_python_find_offset(it, code, instruction, copy);
	/* A frame that is moving to another copy has the new one's index first. It gets no line. */
	if (offset < -2 && !offsets->code_copies)
		return -1;
	if (offset >= -2 && offsets->code_first_traceable &&
	    owner != DELTAC_PYTHON_OWNED_BY_GENERATOR &&
	    offset < 2LL * (__s32)deltac_block_field(it, offsets->code_first_traceable))
		return 0;
	deltac_python_want_line(
		it, deltac_block_field(it, offsets->code_lines),
		offset < -2 ? 0 : (__s32)deltac_block_field(it, offsets->code_first_line), offset);
	source = deltac_block_field(it, offsets->code_file);
	deltac_python_read_text(it, deltac_block_field(it, offsets->code_name), DELTAC_FUNCTION);
	deltac_python_read_text(it, source, DELTAC_SOURCE);
	return 1;
}

DELTAC_GLOBAL int deltac_python_leave_frame(struct deltac_iter *it)
{
	const struct deltac_python_layout *offsets;
	struct deltac_python_stack *stack;
	int found = -1;
	__u64 size;

	if (!it)
		return 0;
	offsets = deltac_python_layout(it);
	stack = deltac_python_state(it)->stacks;
	size = offsets->frame_owner ? offsets->frame_owner + 1UL : offsets->frame_instruction + 4UL;
	if (!deltac_fetch_block(it, size, it->frame)) {
		it->frame = deltac_block_field(it, offsets->frame_previous);
		found = deltac_python_describe(it);
	}
	stack->frame = found < 0 ? 0 : it->frame;
	if (!stack->frame || stack->frame == stack->group_end) {
		deltac_python_enter_group(it, 0);
		deltac_python_choose_stack(it);
	}
	return found > 0;
}

/* These are two functions so that calls do not nest too deeply. */
DELTAC_INLINE int deltac_python_next(struct deltac_iter *it)
{
	return deltac_python_leave_frame(it) && deltac_python_find_line(it);
}

DELTAC_INLINE int deltac_python_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	return deltac_rule_in_trampoline(w) ?: deltac_python_rule_in_jit(it, w);
}

#endif
