/* SPDX-License-Identifier: MIT */
/*
 * The frames of CPython 3.9 to 3.14. ../iter.h says what this header must define.
 *
 * A thread's PyThreadState leads to its innermost frame, and each frame to its caller. What
 * ties a group of them to its call of _PyEval_EvalFrameDefault depends on the version:
 *
 * 3.9		Each call runs one frame, and leaves no trace on the C stack.
 * 3.10		Each call runs one frame, and links a CFrame on the C stack into a list.
 * 3.11, 3.12	A call runs many frames. Its _PyCFrame points to the innermost of them.
 * 3.13 on	A call's frames end in an "entry frame", which lies on the C stack.
 */
#ifndef DELTAC_PYTHON_H
#define DELTAC_PYTHON_H

#include <deltac/internal/runtimes/python/lines.h>
#include <deltac/internal/runtimes/python/trampoline.h>
#include <deltac/internal/runtimes/text.h>

/* The same in all these versions, as scripts/python-offsets asserts. */
#define DELTAC_PYTHON_TYPE_AT 8
#define DELTAC_PYTHON_BASICSIZE_AT 32
#define DELTAC_PYTHON_TEXT_STATE_AT 32
#define DELTAC_PYTHON_OWNED_BY_GENERATOR 1
#define DELTAC_PYTHON_OWNED_BY_ENTRY 3 /* and above */

#define DELTAC_PYTHON_MAX_THREADS 16384
#define DELTAC_PYTHON_MAX_GROUP 4096
/* A pthread_t is the thread pointer on x86-64, and lies just below it on aarch64. */
#define DELTAC_PYTHON_THREAD_BYTES 4096

/* Offsets in CPython's structs, each named for its struct and then its field; 0 if it has none. */
struct DELTAC_OVERLAY deltac_python_layout {
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame, thread_cframe;
	__u16 cframe_previous, cframe_frame;
	__u16 frame_previous, frame_code, frame_instruction, frame_owner;
	__u16 code_name, code_file, code_lines, code_first_line, code_first_traceable;
	/* Sizes. From 3.11 on, a code object's instructions follow its fixed part. */
	__u16 code_bytes, ascii_bytes, compact_bytes;
	__u64 runtime; /* the address of _PyRuntime */
};

struct DELTAC_OVERLAY deltac_python_state {
	struct deltac_python_lines lines;
	__u64 cframe;	 /* of the next group */
	__u64 group_end; /* the first frame of the next group */
	__u64 code_type; /* once it has been seen */
	/* For the searches. */
	__u64 interpreter, at;
};

DELTAC_DECLARE_RUNTIME(python)

/*
 * Looks at one thread state, or goes on to the next interpreter's. A state without frames may
 * have the ID of the thread that has made it, for a thread that has yet to start.
 */
static inline long deltac_python_try_thread(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	const struct deltac_python_layout *offsets = deltac_python_layout(it);
	struct deltac_python_state *py = deltac_python_state(it);

	(void)index;
	if (!py->at) {
		if (!py->interpreter)
			return 1;
		py->at = deltac_word_at(it, py->interpreter + offsets->interpreter_threads);
		py->interpreter = deltac_word_at(it, py->interpreter + offsets->interpreter_next);
		return 0;
	}
	/* In every version the ID comes after the other fields. */
	if (deltac_fetch_block(it, offsets->thread_id + 8UL, py->at))
		return 1;
	py->at = deltac_block_field(it, offsets->thread_next);
	if (it->thread_pointer - deltac_block_field(it, offsets->thread_id) >=
	    DELTAC_PYTHON_THREAD_BYTES)
		return 0;
	py->cframe = offsets->thread_cframe ? deltac_block_field(it, offsets->thread_cframe) : 0;
	it->frame = offsets->thread_frame ? deltac_block_field(it, offsets->thread_frame)
					  : deltac_word_at(it, py->cframe + offsets->cframe_frame);
	return it->frame != 0;
}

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
	    (__u8)deltac_block_field(it, offsets->frame_owner) >= DELTAC_PYTHON_OWNED_BY_ENTRY) {
		it->anchor = py->at;
		py->group_end = deltac_block_field(it, offsets->frame_previous);
		return 1;
	}
	py->at = deltac_block_field(it, offsets->frame_previous);
	return 0;
}

/* Sets the anchor and the end of the group that begins at it->frame. */
DELTAC_GLOBAL int deltac_python_enter_group(struct deltac_iter *it, int is_innermost)
{
	struct deltac_iter_loop loop = { it };
	const struct deltac_python_layout *offsets;
	struct deltac_python_state *py;

	if (!it || !it->frame)
		return 0;
	offsets = deltac_python_layout(it);
	py = deltac_python_state(it);
	py->at = it->frame;
	py->group_end = 0;
	if (py->cframe) {
		it->anchor = py->cframe;
		py->cframe = deltac_word_at(it, py->cframe + offsets->cframe_previous);
	} else {
		deltac_number_group(it);
	}
	if (it->runtime.version <= 10)
		py->group_end = deltac_word_at(it, it->frame + offsets->frame_previous);
	else if (offsets->thread_cframe)
		py->group_end = deltac_word_at(it, py->cframe + offsets->cframe_frame);
	if (it->runtime.version <= 10 || (offsets->thread_cframe && !is_innermost))
		return 0;
	DELTAC_LOOP(DELTAC_PYTHON_MAX_GROUP, deltac_python_pass_frame, &loop);
	/*
	 * A _PyCFrame is linked in a few instructions before its frame is set. What it holds
	 * until then does not lead to the next group.
	 */
	if (offsets->thread_cframe && !py->at && py->group_end) {
		it->frame = py->group_end;
		return 1;
	}
	return 0;
}

DELTAC_GLOBAL int deltac_python_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_python_state *py;

	(void)w;
	if (!it)
		return 0;
	py = deltac_python_state(it);
	py->interpreter =
		deltac_word_at(it, it->bias + deltac_python_layout(it)->runtime +
					   deltac_python_layout(it)->runtime_interpreters);
	DELTAC_LOOP(DELTAC_PYTHON_MAX_THREADS, deltac_python_try_thread, &loop);
	if (deltac_python_enter_group(it, 1))
		deltac_python_enter_group(it, 0);
	return 0;
}

/* Copies a str to a part of the name. It overwrites the block. */
DELTAC_GLOBAL int deltac_python_read_text(struct deltac_iter *it, __u64 text, __u32 part)
{
	__u64 state, width, size, data;

	if (!it || deltac_fetch_block(it, DELTAC_PYTHON_TEXT_STATE_AT + 1, text))
		return 0;
	/* From bit 2: three bits of width, "compact" and "ASCII". A subclass is not compact. */
	state = deltac_block_field(it, DELTAC_PYTHON_TEXT_STATE_AT);
	width = state >> 2 & 7;
	size = width * deltac_block_field(it, DELTAC_PYTHON_SIZE_AT);
	data = text + ((state & 0x60) == 0x60 ? deltac_python_layout(it)->ascii_bytes
					      : deltac_python_layout(it)->compact_bytes);
	if (!(state & 0x20))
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
	struct deltac_python_state *py = deltac_python_state(it);
	__u64 type;

	if (deltac_fetch_block(it, deltac_python_layout(it)->code_bytes, code))
		return 0;
	type = deltac_block_field(it, DELTAC_PYTHON_TYPE_AT);
	if (!type ||
	    (type != py->code_type && deltac_word_at(it, type + DELTAC_PYTHON_BASICSIZE_AT) !=
					      deltac_python_layout(it)->code_bytes))
		return 0;
	py->code_type = type;
	return 1;
}

/*
 * Describes the frame in the block, and returns 1; or 0 if Python's own tracebacks leave it
 * out; or -1 if it is no frame.
 */
DELTAC_GLOBAL int deltac_python_describe(struct deltac_iter *it)
{
	const struct deltac_python_layout *offsets;
	__u64 code, instruction, function, source;
	__s64 offset;
	__u8 owner;

	if (!it)
		return -1;
	offsets = deltac_python_layout(it);
	/* From 3.14 the lowest bit says how the reference is counted. */
	code = deltac_block_field(it, offsets->frame_code) & ~1ULL;
	instruction = deltac_block_field(it, offsets->frame_instruction);
	owner = offsets->frame_owner ? deltac_block_field(it, offsets->frame_owner) : 0;
	if (owner >= DELTAC_PYTHON_OWNED_BY_ENTRY)
		return 0;
	/* Before 3.11 the instruction is a number of 4 bytes. */
	if (deltac_recall_frame(it, code,
				it->runtime.version <= 10 ? (__u32)instruction : instruction))
		return 1;
	if (!deltac_python_read_code(it, code))
		return -1;
	if (it->runtime.version <= 10) {
		offset = (__s64)(__s32)instruction * (it->runtime.version == 10 ? 2 : 1);
	} else {
		offset = (__s64)(instruction - code - offsets->code_bytes);
		/* The object's size counts its instructions, of two bytes each. */
		if ((__u64)offset + 2 > 2 * deltac_block_field(it, DELTAC_PYTHON_SIZE_AT))
			return -1;
		if (owner != DELTAC_PYTHON_OWNED_BY_GENERATOR &&
		    offset < 2LL * (__s32)deltac_block_field(it, offsets->code_first_traceable))
			return 0;
	}
	function = deltac_block_field(it, offsets->code_name);
	source = deltac_block_field(it, offsets->code_file);
	deltac_python_find_line(it, deltac_block_field(it, offsets->code_lines),
				(__s32)deltac_block_field(it, offsets->code_first_line),
				(int)offset);
	deltac_python_read_text(it, function, DELTAC_FUNCTION);
	deltac_python_read_text(it, source, DELTAC_SOURCE);
	return 1;
}

DELTAC_GLOBAL int deltac_python_next(struct deltac_iter *it)
{
	const struct deltac_python_layout *offsets;
	int found = -1;
	__u64 size;

	if (!it)
		return 0;
	offsets = deltac_python_layout(it);
	size = offsets->frame_owner ? offsets->frame_owner + 1UL : offsets->frame_instruction + 4UL;
	if (!deltac_fetch_block(it, size, it->frame)) {
		it->frame = deltac_block_field(it, offsets->frame_previous);
		found = deltac_python_describe(it);
	}
	if (found < 0)
		it->frame = 0;
	if (it->frame == deltac_python_state(it)->group_end)
		deltac_python_enter_group(it, 0);
	return found > 0;
}

DELTAC_INLINE int deltac_python_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	(void)it;
	return deltac_rule_in_trampoline(w);
}

#endif
