/* SPDX-License-Identifier: MIT */
/*
 * The state of a walk over a thread's interpreted frames: a "script". BPF programs and user
 * space compile the same code. The header of each interpreter, beside this file, defines:
 *
 * int deltac_NAME_begin(struct deltac_walk *, struct deltac_script *, __u64 thread_pointer)
 *	Sets `frame` and `anchor` for the thread's innermost frame, if it has any. Returns 0.
 * int deltac_NAME_next(struct deltac_walk *, struct deltac_script *)
 *	Moves those two on to the caller. Returns 1 after setting `line` and the texts of
 *	`name` for the frame that it has left, or 0 if that one is not to be shown.
 *
 * The walk is only their means of reading memory, which may hold anything.
 */
#ifndef DELTAC_INTERPRETER_SCRIPT_H
#define DELTAC_INTERPRETER_SCRIPT_H

#include <deltac/runtime.h>
#include <deltac/walk.h>

/* Anchors up to this one are no addresses. */
#define DELTAC_LAST_LOOSE_ANCHOR 2

struct deltac_script {
	struct deltac_runtime runtime;
	__u64 bias;  /* of the runtime's file */
	__u64 frame; /* the address of the next frame; 0 at the end */
	/*
	 * A native frame runs a group of interpreted ones, which have the same anchor: some
	 * address in that native frame. Where the interpreter keeps no such address, the
	 * anchor is "loose", and the group is that of the next frame in runtime.loops.
	 */
	__u64 anchor;
	__u32 line, zero;
	struct deltac_name name;
	__u64 block[32]; /* bytes from the process */
	__u64 own[10];	 /* for the interpreter's header */
};

/* Gives the next group a loose anchor that differs from the last group's. */
DELTAC_INLINE void deltac_loosen_anchor(struct deltac_script *s)
{
	s->anchor = s->anchor == 1 ? DELTAC_LAST_LOOSE_ANCHOR : 1;
}

/* Does the native frame at this ELF address, with its stack from sp up to cfa, run the group? */
DELTAC_INLINE int deltac_runs_group(const struct deltac_runtime *runtime, __u64 anchor,
				    __u64 address, __u64 sp, __u64 cfa)
{
	if (anchor > DELTAC_LAST_LOOSE_ANCHOR)
		return sp <= anchor && anchor < cfa;
	return (address >= runtime->loops[0].start && address < runtime->loops[0].end) ||
	       (address >= runtime->loops[1].start && address < runtime->loops[1].end);
}

/* The word at an address, or 0. */
DELTAC_INLINE __u64 deltac_peek(struct deltac_walk *w, __u64 address)
{
	return deltac_read(w, w->words, 8, address) ? 0 : w->words[0];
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

DELTAC_INLINE int deltac_read_block(struct deltac_walk *w, struct deltac_script *s, __u64 size,
				    __u64 address)
{
	return deltac_read_within(w, s->block, size, sizeof(s->block), address);
}

/* The block's bytes from an offset to the end of their word. Cast the result to a field's type. */
DELTAC_INLINE __u64 deltac_block_field(const struct deltac_script *s, __u64 offset)
{
	DELTAC_OPAQUE(offset);
	return s->block[offset / 8 % 32] >> offset % 8 * 8;
}

/* The argument of a loop's body, which BPF wants on the stack. The body returns 1 to end it. */
struct deltac_script_loop {
	struct deltac_walk *w;
	struct deltac_script *s;
};

#ifdef __bpf__
#define DELTAC_LOOP(count, body, loop) bpf_loop(count, body, loop, 0)
#else
#define DELTAC_LOOP(count, body, loop) \
	for (__u32 pass_ = 0; pass_ < (count) && !body(pass_, loop); pass_++)
#endif

#endif
