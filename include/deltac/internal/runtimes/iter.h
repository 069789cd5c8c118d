/* SPDX-License-Identifier: MIT */
/*
 * An iterator over one thread's frames in one runtime. BPF programs and user space compile the
 * same code. A runtime's "loop" is the native function that interprets its code, and one call of
 * that runs a "group" of frames. The header NAME/NAME.h of each runtime defines:
 *
 * int deltac_NAME_begin(struct deltac_iter *, const struct deltac_walk *)
 *	Sets `frame`, `anchor` and perhaps `grouping` for the thread's innermost frame, if any.
 *	Any thread of the process may be asked, also one that the runtime has never seen. Returns 0.
 * int deltac_NAME_next(struct deltac_iter *)
 *	Moves `frame` and `anchor` on to the caller. Returns 1 after describing the frame that it
 *	has left, with deltac_recall_frame and text.h; or 0 if that one is not to be shown.
 * int deltac_NAME_rule(struct deltac_iter *, struct deltac_walk *)
 *	For a walk whose pc is in no file's code, or in a builtin. Returns 0 unless that address
 *	is surely in the runtime's own. Else it sets w->rule, which was "none", and returns enum
 *	deltac_claim. It may be asked twice about one frame, and in walks that never call the
 *	other two.
 *
 * Each is DELTAC_GLOBAL, or inline and no more than calls of such functions. For Linux 6.1, no
 * function takes over 32 bytes of stack. Calls nest at most four deep from each, counting
 * that function and the body of a DELTAC_LOOP.
 *
 * The process's memory may hold anything.
 */
#ifndef DELTAC_RUNTIMES_ITER_H
#define DELTAC_RUNTIMES_ITER_H

#include <deltac/internal/walk.h>
#include <deltac/runtime.h>

#define DELTAC_LAST_GROUP_NUMBER 2
#define DELTAC_KNOWN_FRAMES 16
#define DELTAC_BLOCK_WORDS 32

enum deltac_claim {
	DELTAC_HAS_RULE = 1,
	/* The code stands in for the runtime's loop: it counts as a frame in runtime.loops. */
	DELTAC_IS_LOOP = 2,
	/* It is one frame of the runtime. deltac_NAME_next then gets a `frame` of 1, and clears it.
	 */
	DELTAC_IS_FRAME = 4,
	/* The runtime's frames say all about it, so a walk that gives those leaves it out. */
	DELTAC_IS_HIDDEN = 8,
};

/* What a runtime knows of how its frames lie in the native stack. Any of it may be 0. */
struct deltac_grouping {
	/*
	 * How many numbered groups this native stack has. With it, they are matched from the root,
	 * which stays right while a call is half made.
	 */
	__u64 count;
	/*
	 * For a callback that runs while an exception is on its way, such as Perl's DESTROY.
	 * Further out, groups have been popped whose loops are still on the native stack. So the
	 * two sides are counted apart: `boundary` is an address in the native frame between them,
	 * and so many groups lie on its inner side.
	 */
	__u64 boundary, inner_count;
	/*
	 * The ELF addresses of a function that goes on with its caller's group in a second loop, as
	 * Perl's docatch does. The two loops count as one.
	 */
	__u64 nested_loop_start, nested_loop_end;
	/* A native frame with this CFA is the root, as a coroutine's first is. */
	__u64 root_cfa;
	/* Where its generated code lies, if only the thread's frames at this moment tell that. */
	__u64 jit_address;
};

struct deltac_memo;

struct deltac_iter {
	/* These are set before any of the runtime's functions is called. */
	struct deltac_runtime runtime;
	__u64 bias; /* of the runtime's file */
	__u64 thread_pointer;
	__u64 process;	/* tells it from any other, in the keys of memo.h */
	__u64 first_sp; /* of the frame at which the native walk has met the runtime */
	/*
	 * While this stays the same, whoever takes the frames keeps the names that it has been
	 * given. 0 if it does not keep them.
	 */
	__u64 epoch;
	__u64 arch; /* enum deltac_arch */

	__u64 frame; /* the address of the next frame; 0 at the end */
	/*
	 * A native frame runs a group of the runtime's. The anchor is an address in the native
	 * frame that runs the next one. Where the runtime keeps no such address, it comes from
	 * deltac_number_group, and groups are matched with the native frames in runtime.loops.
	 */
	__u64 anchor;
	struct deltac_grouping grouping;
	/* The sp of the outermost loop, once the walk has counted them; or 0. */
	__u64 loop_sp;
	/* The last native frame with DELTAC_IS_FRAME, or in a builtin: its address with flags, and
	 * its extent. */
	__u64 native_frame, native_sp, native_cfa;

	/*
	 * An address at which a frame's description could not be read, or 0. BPF cannot take a page
	 * fault, and a forked child has to fault in shared and file pages again.
	 */
	__u64 unread;

	/*
	 * For a native frame that holds a function and those inlined into it. `identity` is a hash
	 * of all that settles their names and lines, or 0; see deltac_recall_function. The others
	 * count them from the innermost. All three are cleared after the last.
	 */
	__u64 identity, given, decoded;

	/* For groups.h. */
	__u64 groups, inner_groups; /* of the grouping's, those not yet balanced with loops */
	__u64 loops;		    /* counted so far */
	__u64 spare_groups;	    /* innermost ones, which have no loop */
	__u64 spare_loops;	    /* the next so many loops get no group */
	__u64 outer_spare_loops;    /* the same, from the boundary on */
	__u64 due_groups;	    /* that the native frame at hand has yet to be given */
	__u32 was_loop;		    /* of the last native frame */
	__u32 has_spare_groups;	    /* the first group has no loop; the runtime may read this */

	/* The frame that was last described. */
	__u32 line;
	__u32 is_repeat; /* the name has only its key, since that frame has been given before */
	struct deltac_name name;

	__u64 word;			 /* what a function leaves besides its int */
	__u64 block[DELTAC_BLOCK_WORDS]; /* bytes from the process */
	__u64 own[48];			 /* for the runtime's header; zeros at first */
	/* This walk's frames, by their code and instruction. Deep stacks mostly repeat a few. */
	struct deltac_known_frame {
		__u64 code, instruction, key, line;
	} known[DELTAC_KNOWN_FRAMES];
	__u64 next_known; /* the index of the one that is being described */
#ifndef __bpf__
	void *reader; /* for deltac_fetch */
	struct deltac_memo *memo;
#endif
};

/* Declares deltac_NAME_layout, which gives runtime.own as a struct, and deltac_NAME_state. */
#define DELTAC_DECLARE_RUNTIME(name)                                                              \
	_Static_assert(sizeof(struct deltac_##name##_layout) <=                                   \
				       sizeof(((struct deltac_runtime *)0)->own) &&               \
			       sizeof(struct deltac_##name##_state) <=                            \
				       sizeof(((struct deltac_iter *)0)->own),                    \
		       "both fit");                                                               \
	DELTAC_INLINE const struct deltac_##name##_layout *deltac_##name##_layout(                \
		const struct deltac_iter *it)                                                     \
	{                                                                                         \
		return (const struct deltac_##name##_layout *)it->runtime.own;                    \
	}                                                                                         \
	DELTAC_INLINE struct deltac_##name##_state *deltac_##name##_state(struct deltac_iter *it) \
	{                                                                                         \
		return (struct deltac_##name##_state *)it->own;                                   \
	}

/* Both of those structs need it, since they lie in arrays of another type. */
#define DELTAC_OVERLAY __attribute__((may_alias))

/* Copies from the memory of the process. Returns 0; or, having written zeros, 1 if it cannot. */
#ifdef __bpf__
DELTAC_INLINE int deltac_fetch(struct deltac_iter *it, void *to, __u32 size, __u64 address)
{
	return deltac_read(NULL, to, size, address);
}
#else
int deltac_fetch(struct deltac_iter *it, void *to, __u32 size, __u64 address);
#endif

/* For a read that a frame's description needs. Takes and returns whether it has failed. */
DELTAC_INLINE int deltac_note_unread(struct deltac_iter *it, __u64 address, int has_failed)
{
	if (has_failed && address >= DELTAC_LOWEST_ADDRESS)
		it->unread = address;
	return has_failed;
}

/* The word at an address, or 0. It is also left in it->word. */
DELTAC_INLINE __u64 deltac_word_at(struct deltac_iter *it, __u64 address)
{
	deltac_fetch(it, &it->word, 8, address);
	return it->word;
}

/* As deltac_fetch, but it fails for more than `room` bytes, in a way that the verifier follows. */
DELTAC_INLINE int deltac_fetch_within(struct deltac_iter *it, void *to, __u64 size, __u64 room,
				      __u64 address)
{
	DELTAC_OPAQUE(size);
	if (size > room)
		return 1;
	DELTAC_OPAQUE(size);
	return deltac_fetch(it, to, size, address);
}

DELTAC_INLINE int deltac_fetch_block(struct deltac_iter *it, __u64 size, __u64 address)
{
	return deltac_fetch_within(it, it->block, size, sizeof(it->block), address);
}

/* The block's bytes from an offset to the end of their word. Cast the result to a field's type. */
DELTAC_INLINE __u64 deltac_block_field(const struct deltac_iter *it, __u64 offset)
{
	DELTAC_OPAQUE(offset);
	return it->block[offset / 8 % DELTAC_BLOCK_WORDS] >> offset % 8 * 8;
}

/* Begins a group that has no address to anchor it. Its number only tells it from the last. */
DELTAC_INLINE void deltac_number_group(struct deltac_iter *it)
{
	it->anchor = it->anchor == 1 ? DELTAC_LAST_GROUP_NUMBER : 1;
}

DELTAC_INLINE struct deltac_known_frame *deltac_known_frame(struct deltac_iter *it)
{
	__u64 index = it->next_known;

	DELTAC_OPAQUE(index);
	return &it->known[index % DELTAC_KNOWN_FRAMES];
}

/*
 * A runtime calls this before it describes a frame, with two words that settle the frame's name and
 * line for the moment. It returns 1 if this walk has shown the same, and nothing is left to do.
 * Else it clears the name and the line.
 */
DELTAC_INLINE int deltac_recall_frame(struct deltac_iter *it, __u64 code, __u64 instruction)
{
	struct deltac_known_frame *known;

	it->next_known = deltac_mix(code, instruction) >> 32;
	known = deltac_known_frame(it);
	it->is_repeat = known->key && known->code == code && known->instruction == instruction;
	if (it->is_repeat) {
		it->name.key = known->key;
		it->line = known->line;
		return 1;
	}
	*known = (struct deltac_known_frame){ .code = code, .instruction = instruction };
	__builtin_memset(&it->name, 0, 8UL * DELTAC_NAME_HEAD_WORDS);
	it->line = 0;
	return 0;
}

/* The argument of a loop's body, which BPF wants on the stack. The body returns 1 to end it. */
struct deltac_iter_loop {
	struct deltac_iter *it;
};

#ifdef __bpf__
/* Where the verifier inlines bpf_loop it takes all 64 bits of the count, which clang may not clear.
 */
DELTAC_INLINE __u64 deltac_loop_count(__u32 count)
{
	__u64 wide = count;

	DELTAC_OPAQUE(wide);
	return wide;
}

#define DELTAC_LOOP(count, body, loop) bpf_loop(deltac_loop_count(count), body, loop, 0)
#else
#define DELTAC_LOOP(count, body, loop)                  \
	for (__u32 pass_ = 0; pass_ < (count); pass_++) \
		if (body(pass_, loop))                  \
	break
#endif

#endif
