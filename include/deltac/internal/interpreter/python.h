/* SPDX-License-Identifier: MIT */
/*
 * The frames of CPython 3.9 to 3.14. iter.h says what this header must define.
 *
 * A thread's PyThreadState leads to its innermost frame, and each frame to its caller. What
 * ties a group of them to its call of _PyEval_EvalFrameDefault depends on the version:
 *
 * 3.9		Each call runs one frame, and leaves no trace on the C stack.
 * 3.10		Each call runs one frame, and links a CFrame on the C stack into a list.
 * 3.11, 3.12	A call runs many frames. Its _PyCFrame points to the innermost of them.
 * 3.13 on	A call's frames end in an "entry frame", which lies on the C stack.
 */
#ifndef DELTAC_INTERPRETER_PYTHON_H
#define DELTAC_INTERPRETER_PYTHON_H

#include <deltac/internal/interpreter/python_lines.h>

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

/* It is iter->own. */
struct deltac_python {
	struct deltac_python_lines lines;
	__u64 cframe;	 /* of the next group */
	__u64 group_end; /* the first frame of the next group */
	__u64 code_type; /* once it has been seen */
	/* For the searches. */
	__u64 interpreter, at, thread_pointer;
};

_Static_assert(sizeof(struct deltac_python) <= sizeof(((struct deltac_interp_iter *)0)->own),
	       "fits");

DELTAC_INLINE struct deltac_python *deltac_python_of(struct deltac_interp_iter *iter)
{
	return (struct deltac_python *)iter->own;
}

/*
 * Looks at one thread state, or goes on to the next interpreter's. A state without frames may
 * have the ID of the thread that has made it, for a thread that has yet to start.
 */
static inline long deltac_python_try_thread(__u32 index, const struct deltac_interp_loop *loop)
{
	struct deltac_walk *w = loop->w;
	struct deltac_interp_iter *iter = loop->iter;
	const struct deltac_python_offsets *offsets = &iter->runtime.python;
	struct deltac_python *py = deltac_python_of(iter);

	(void)index;
	if (!py->at) {
		if (!py->interpreter)
			return 1;
		py->at = deltac_peek(w, py->interpreter + offsets->interpreter_threads);
		py->interpreter = deltac_peek(w, py->interpreter + offsets->interpreter_next);
		return 0;
	}
	/* In every version the ID comes after the other fields. */
	if (deltac_read_block(w, iter, offsets->thread_id + 8UL, py->at))
		return 1;
	py->at = deltac_block_field(iter, offsets->thread_next);
	if (py->thread_pointer - deltac_block_field(iter, offsets->thread_id) >=
	    DELTAC_PYTHON_THREAD_BYTES)
		return 0;
	py->cframe = offsets->thread_cframe ? deltac_block_field(iter, offsets->thread_cframe) : 0;
	iter->frame = offsets->thread_frame ? deltac_block_field(iter, offsets->thread_frame)
					    : deltac_peek(w, py->cframe + offsets->cframe_frame);
	return iter->frame != 0;
}

/* Moves py->at to its caller, until it is the next group's first frame or an entry frame. */
static inline long deltac_python_pass_frame(__u32 index, const struct deltac_interp_loop *loop)
{
	struct deltac_interp_iter *iter = loop->iter;
	const struct deltac_python_offsets *offsets = &iter->runtime.python;
	struct deltac_python *py = deltac_python_of(iter);

	(void)index;
	if (py->at == py->group_end)
		return 1;
	if (deltac_read_block(loop->w, iter, offsets->frame_owner + 1UL, py->at)) {
		py->at = 0;
		return 1;
	}
	if (!offsets->thread_cframe &&
	    (__u8)deltac_block_field(iter, offsets->frame_owner) >= DELTAC_PYTHON_OWNED_BY_ENTRY) {
		iter->entry_frame = py->at;
		py->group_end = deltac_block_field(iter, offsets->frame_previous);
		return 1;
	}
	py->at = deltac_block_field(iter, offsets->frame_previous);
	return 0;
}

/* Sets the entry frame address and the end of the group that begins at iter->frame. */
DELTAC_GLOBAL int deltac_python_enter_group(struct deltac_walk *w, struct deltac_interp_iter *iter,
					    int is_innermost)
{
	struct deltac_interp_loop loop = { w, iter };
	const struct deltac_python_offsets *offsets;
	struct deltac_python *py;

	if (!w || !iter || !iter->frame)
		return 0;
	offsets = &iter->runtime.python;
	py = deltac_python_of(iter);
	py->at = iter->frame;
	py->group_end = 0;
	if (py->cframe) {
		iter->entry_frame = py->cframe;
		py->cframe = deltac_peek(w, py->cframe + offsets->cframe_previous);
	} else {
		deltac_number_group(iter);
	}
	if (iter->runtime.version <= 10)
		py->group_end = deltac_peek(w, iter->frame + offsets->frame_previous);
	else if (offsets->thread_cframe)
		py->group_end = deltac_peek(w, py->cframe + offsets->cframe_frame);
	if (iter->runtime.version <= 10 || (offsets->thread_cframe && !is_innermost))
		return 0;
	DELTAC_LOOP(DELTAC_PYTHON_MAX_GROUP, deltac_python_pass_frame, &loop);
	/*
	 * A _PyCFrame is linked in a few instructions before its frame is set. What it holds
	 * until then does not lead to the next group.
	 */
	if (offsets->thread_cframe && !py->at && py->group_end) {
		iter->frame = py->group_end;
		return 1;
	}
	return 0;
}

DELTAC_GLOBAL int deltac_python_begin(struct deltac_walk *w, struct deltac_interp_iter *iter,
				      __u64 thread_pointer)
{
	struct deltac_interp_loop loop = { w, iter };
	struct deltac_python *py;

	if (!w || !iter)
		return 0;
	py = deltac_python_of(iter);
	py->thread_pointer = thread_pointer;
	py->at = py->code_type = 0;
	py->interpreter = deltac_peek(w, iter->bias + iter->runtime.state +
						 iter->runtime.python.runtime_interpreters);
	DELTAC_LOOP(DELTAC_PYTHON_MAX_THREADS, deltac_python_try_thread, &loop);
	if (deltac_python_enter_group(w, iter, 1))
		deltac_python_enter_group(w, iter, 0);
	return 0;
}

/* Copies a str to the name's function, or to its source. It overwrites the block. */
DELTAC_GLOBAL int deltac_python_read_text(struct deltac_walk *w, struct deltac_interp_iter *iter,
					  __u64 text, int is_source)
{
	__u64 state, width, size, data;
	struct deltac_name *name;

	if (!w || !iter || deltac_read_block(w, iter, DELTAC_PYTHON_TEXT_STATE_AT + 1, text))
		return 0;
	name = &iter->name;
	/* From bit 2: three bits of width, "compact" and "ASCII". A subclass is not compact. */
	state = deltac_block_field(iter, DELTAC_PYTHON_TEXT_STATE_AT);
	width = state >> 2 & 7;
	size = width * deltac_block_field(iter, DELTAC_PYTHON_SIZE_AT);
	data = text + ((state & 0x60) == 0x60 ? iter->runtime.python.ascii_bytes
					      : iter->runtime.python.compact_bytes);
	if (!(state & 0x20))
		data = deltac_peek(w, data);
	if (width != 1 && width != 2 && width != 4)
		return 0;
	if (!is_source) {
		if (size > sizeof(name->function)) {
			size = sizeof(name->function);
			name->flags |= DELTAC_FUNCTION_IS_CUT;
		}
		if (!deltac_read_within(w, name->function, size, sizeof(name->function), data))
			name->function_width = width;
		return 0;
	}
	if (size > sizeof(name->source)) {
		data += size - sizeof(name->source);
		size = sizeof(name->source);
		name->flags |= DELTAC_SOURCE_IS_CUT;
	}
	if (!deltac_read_within(w, name->source, size, sizeof(name->source), data))
		name->source_width = width;
	return 0;
}

/*
 * Reads a code object into the block. Its type is known by its size, since a program that
 * embeds Python may have its own copy of PyCode_Type.
 */
DELTAC_INLINE int deltac_python_read_code(struct deltac_walk *w, struct deltac_interp_iter *iter,
					  __u64 code)
{
	struct deltac_python *py = deltac_python_of(iter);
	__u64 type;

	if (deltac_read_block(w, iter, iter->runtime.python.code_bytes, code))
		return 0;
	type = deltac_block_field(iter, DELTAC_PYTHON_TYPE_AT);
	if (!type || (type != py->code_type && deltac_peek(w, type + DELTAC_PYTHON_BASICSIZE_AT) !=
						       iter->runtime.python.code_bytes))
		return 0;
	py->code_type = type;
	return 1;
}

/*
 * Describes the frame in the block, and returns 1; or 0 if Python's own tracebacks leave it
 * out; or -1 if it is no frame.
 */
DELTAC_GLOBAL int deltac_python_describe(struct deltac_walk *w, struct deltac_interp_iter *iter)
{
	const struct deltac_python_offsets *offsets;
	__u64 code, instruction, function, source;
	__s64 offset;
	__u8 owner;

	if (!w || !iter)
		return -1;
	offsets = &iter->runtime.python;
	/* From 3.14 the lowest bit says how the reference is counted. */
	code = deltac_block_field(iter, offsets->frame_code) & ~1ULL;
	instruction = deltac_block_field(iter, offsets->frame_instruction);
	owner = offsets->frame_owner ? deltac_block_field(iter, offsets->frame_owner) : 0;
	if (owner >= DELTAC_PYTHON_OWNED_BY_ENTRY)
		return 0;
	/* Before 3.11 the instruction is a number of 4 bytes. */
	if (deltac_recall_frame(iter, code,
				iter->runtime.version <= 10 ? (__u32)instruction : instruction))
		return 1;
	if (!deltac_python_read_code(w, iter, code))
		return -1;
	if (iter->runtime.version <= 10) {
		offset = (__s64)(__s32)instruction * (iter->runtime.version == 10 ? 2 : 1);
	} else {
		offset = (__s64)(instruction - code - offsets->code_bytes);
		/* The object's size counts its instructions, of two bytes each. */
		if ((__u64)offset + 2 > 2 * deltac_block_field(iter, DELTAC_PYTHON_SIZE_AT))
			return -1;
		if (owner != DELTAC_PYTHON_OWNED_BY_GENERATOR &&
		    offset < 2LL * (__s32)deltac_block_field(iter, offsets->code_first_traceable))
			return 0;
	}
	function = deltac_block_field(iter, offsets->code_name);
	source = deltac_block_field(iter, offsets->code_file);
	deltac_python_find_line(w, iter, deltac_block_field(iter, offsets->code_lines),
				(__s32)deltac_block_field(iter, offsets->code_first_line),
				(int)offset);
	deltac_python_read_text(w, iter, function, 0);
	deltac_python_read_text(w, iter, source, 1);
	return 1;
}

DELTAC_INLINE int deltac_python_next(struct deltac_walk *w, struct deltac_interp_iter *iter)
{
	const struct deltac_python_offsets *offsets = &iter->runtime.python;
	__u64 size = offsets->frame_owner ? offsets->frame_owner + 1UL
					  : offsets->frame_instruction + 4UL;
	int found = -1;

	if (!deltac_read_block(w, iter, size, iter->frame)) {
		iter->frame = deltac_block_field(iter, offsets->frame_previous);
		found = deltac_python_describe(w, iter);
	}
	if (found < 0)
		iter->frame = 0;
	if (iter->frame == deltac_python_of(iter)->group_end)
		deltac_python_enter_group(w, iter, 0);
	return found > 0;
}

#endif
