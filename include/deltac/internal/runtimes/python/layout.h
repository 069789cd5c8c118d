/* SPDX-License-Identifier: MIT */
/* Part of python.h: what is learnt from CPython's file, and what an iterator keeps. */
#ifndef DELTAC_PYTHON_LAYOUT_H
#define DELTAC_PYTHON_LAYOUT_H

#include <deltac/internal/runtimes/iter.h>

/* The same in all versions, as scripts/python-offsets asserts. These count from head_bytes. */
#define DELTAC_PYTHON_TYPE_AT (-8)
#define DELTAC_PYTHON_SIZE_AT 0
#define DELTAC_PYTHON_BASICSIZE_AT 16
#define DELTAC_PYTHON_TEXT_STATE_AT 16
#define DELTAC_PYTHON_BYTES_AT 16
/* And these from the start of their structs. */
#define DELTAC_PYTHON_THREAD_PREVIOUS_AT 0
#define DELTAC_PYTHON_THREAD_NEXT_AT 8
#define DELTAC_PYTHON_THREAD_INTERPRETER_AT 16
#define DELTAC_PYTHON_COPIES_AT 8

#define DELTAC_PYTHON_OWNED_BY_GENERATOR 1
#define DELTAC_PYTHON_OWNED_BY_ENTRY 3 /* and above */

/* How many thread states, as of nested interpreters, can have frames on one native stack. */
#define DELTAC_PYTHON_STACKS 4

/* Offsets in CPython's structs, each named for its struct and then its field; 0 if it has none. */
struct DELTAC_OVERLAY deltac_python_layout {
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads, interpreter_serial;
	__u16 thread_id, thread_frame, thread_cframe, thread_base_frame, thread_uses;
	__u16 thread_serial; /* from thread_id */
	__u16 cframe_previous, cframe_frame;
	__u16 frame_previous, frame_code, frame_instruction, frame_owner, frame_copy;
	__u16 code_name, code_file, code_lines, code_first_line, code_first_traceable, code_copies;
	__u16 text_width_bit;
	/* Sizes. From 3.11 on, a code object's instructions follow its fixed part. */
	__u16 head_bytes, code_bytes, ascii_bytes, compact_bytes;

	__u64 runtime; /* the address of _PyRuntime */
	__u64 code_start, code_end;
	/* From 3.15: where JIT code returns to, and how far below fp that address is kept. */
	__u64 jit_return, jit_return_below_fp;
};

/* What is left of the frames of one thread state. */
struct deltac_python_stack {
	__u64 frame;
	__u64 anchor;	 /* 0 if its group has none */
	__u64 cframe;	 /* of the next group */
	__u64 group_end; /* the first frame of the next group */
};

/* For threads.h. */
struct deltac_python_search {
	__u64 interpreter, interpreter_serial, head;
	__u64 at, last_serial; /* the next state to look at, and the number of the one before */
	__u64 known;	       /* the thread's state in this interpreter that the memo has */
	__u64 floor, next_floor;
	__u64 frame, cframe; /* of the state that was read last */
	__u64 count;	     /* of stacks */
};

/* For lines.h. */
struct deltac_python_lines {
	__u64 next, end; /* the addresses of the table's unread bytes */
	__u64 block_bytes, block_key;
	/* From the end of the entries so far to the instruction; negative once they cover it. */
	__s32 ahead;
	__s32 line;
	__u32 varint;
	__u8 varint_shift, is_in_varint;
	__u8 has_line; /* the last entry gives one */
	__u8 is_found;
	__s32 ahead_before, line_before; /* the block */
};

/* For jit.h. */
struct deltac_python_jit {
	__u64 page, sp;
	__u64 matches, slot;
};

struct DELTAC_OVERLAY deltac_python_state {
	struct deltac_python_stack stacks[DELTAC_PYTHON_STACKS]; /* the first is being given */
	__u64 code_type;					 /* once it has been seen */
	__u64 line_work;					 /* of this walk so far */
	__u64 at, group_end;
	union {
		struct deltac_python_search search;
		struct deltac_python_lines lines;
		struct deltac_python_jit jit;
	};
};

DELTAC_DECLARE_RUNTIME(python)

DELTAC_INLINE struct deltac_python_stack *deltac_python_stack(struct deltac_iter *it, __u64 index)
{
	DELTAC_OPAQUE(index);
	return &deltac_python_state(it)->stacks[index % DELTAC_PYTHON_STACKS];
}

/* The offset in an object of a field that counts from the end of its head. */
DELTAC_INLINE __u64 deltac_python_past_head(const struct deltac_iter *it, __s64 offset)
{
	return deltac_python_layout(it)->head_bytes + offset;
}

#endif
