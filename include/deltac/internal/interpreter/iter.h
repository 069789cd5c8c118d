/* SPDX-License-Identifier: MIT */
/*
 * An iterator over a thread's interpreter frames. BPF programs and user space compile the
 * same code. The header of each interpreter, beside this file, defines:
 *
 * int deltac_NAME_begin(struct deltac_walk *, struct deltac_interp_iter *, __u64 thread_pointer)
 *	Sets `frame` and `entry_frame` for the thread's innermost frame, if it has any. Returns 0.
 * int deltac_NAME_next(struct deltac_walk *, struct deltac_interp_iter *)
 *	Moves those two on to the caller. Returns 1 after setting `line` and the texts of
 *	`name` for the frame that it has left, or 0 if that one is not to be shown.
 *
 * The walk is only their means of reading memory, which may hold anything.
 */
#ifndef DELTAC_INTERPRETER_ITER_H
#define DELTAC_INTERPRETER_ITER_H

#include <deltac/internal/walk.h>
#include <deltac/runtime.h>

#define DELTAC_LAST_GROUP_NUMBER 2
#define DELTAC_KNOWN_FRAMES 32

struct deltac_interp_iter {
	struct deltac_runtime runtime;
	__u64 bias;  /* of the runtime's file */
	__u64 frame; /* the address of the next frame; 0 at the end */
	/*
	 * A native frame runs a group of interpreted ones. This is an address in the native frame
	 * that runs the next one. Where the interpreter keeps no such address, it is 1 and 2 in
	 * turn, and the group is that of the next native frame in runtime.loops.
	 */
	__u64 entry_frame;
	__u32 line;
	/* The name has only its key, since this walk has given the same frame before. */
	__u8 is_repeat;

	/* For frames.h. */
	__u8 has_begun;
	__u8 may_begin;	   /* the native walk has just entered the runtime's file */
	__u8 holds_native; /* the walk's frame waits until the frames that it runs have been given
			    */
	__u64 thread_pointer;
	__u64 native_entry_frame; /* of those frames, or 0 */
	__u64 last_entry_frame;	  /* of the frame that was last given */

	struct deltac_name name;
	__u64 block[32]; /* bytes from the process */
	__u64 own[10];	 /* for the interpreter's header */
	/* This walk's frames, by their code and instruction. Deep stacks mostly repeat a few. */
	struct deltac_known_frame {
		__u64 code, instruction, key, line;
	} known[DELTAC_KNOWN_FRAMES];
	__u64 next_known; /* the index of the one that is being described */
};

/* For an interpreter that keeps no entry frame address: tells the next group from the last. */
DELTAC_INLINE void deltac_number_group(struct deltac_interp_iter *iter)
{
	iter->entry_frame = iter->entry_frame == 1 ? DELTAC_LAST_GROUP_NUMBER : 1;
}

DELTAC_INLINE struct deltac_known_frame *deltac_known_frame(struct deltac_interp_iter *iter)
{
	__u64 index = iter->next_known;

	DELTAC_OPAQUE(index);
	return &iter->known[index % DELTAC_KNOWN_FRAMES];
}

/*
 * An interpreter calls this before it describes a frame. It returns 1 if this walk has shown the
 * same instruction of the same code, and nothing is left to do. Else it clears the name and the
 * line.
 */
DELTAC_INLINE int deltac_recall_frame(struct deltac_interp_iter *iter, __u64 code,
				      __u64 instruction)
{
	struct deltac_known_frame *known;

	iter->next_known = deltac_mix(code, instruction) >> 32;
	known = deltac_known_frame(iter);
	iter->is_repeat = known->key && known->code == code && known->instruction == instruction;
	if (iter->is_repeat) {
		iter->name.key = known->key;
		iter->line = known->line;
		return 1;
	}
	*known = (struct deltac_known_frame){ .code = code, .instruction = instruction };
	__builtin_memset(&iter->name, 0, sizeof(iter->name));
	iter->line = 0;
	return 0;
}

/* As deltac_read, but it fails for more than `room` bytes, in a way that the verifier follows. */
DELTAC_INLINE int deltac_read_within(struct deltac_walk *w, void *to, __u64 size, __u64 room,
				     __u64 address)
{
	DELTAC_OPAQUE(size);
	if (size > room)
		return 1;
	DELTAC_OPAQUE(size);
	return deltac_read(w, to, size, address);
}

DELTAC_INLINE int deltac_read_block(struct deltac_walk *w, struct deltac_interp_iter *iter,
				    __u64 size, __u64 address)
{
	return deltac_read_within(w, iter->block, size, sizeof(iter->block), address);
}

/* The block's bytes from an offset to the end of their word. Cast the result to a field's type. */
DELTAC_INLINE __u64 deltac_block_field(const struct deltac_interp_iter *iter, __u64 offset)
{
	DELTAC_OPAQUE(offset);
	return iter->block[offset / 8 % 32] >> offset % 8 * 8;
}

/* The argument of a loop's body, which BPF wants on the stack. The body returns 1 to end it. */
struct deltac_interp_loop {
	struct deltac_walk *w;
	struct deltac_interp_iter *iter;
};

#ifdef __bpf__
#define DELTAC_LOOP(count, body, loop) bpf_loop(count, body, loop, 0)
#else
#define DELTAC_LOOP(count, body, loop) \
	for (__u32 pass_ = 0; pass_ < (count) && !body(pass_, loop); pass_++)
#endif

#endif
