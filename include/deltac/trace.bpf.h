/* SPDX-License-Identifier: MIT */
/*
 * The user stack of the current thread, from deltac's pinned maps alone:
 *
 *	id = deltac_get_stackid(ctx, &stacks, BPF_F_USER_STACK);
 *	bytes = deltac_get_stack(ctx, buffer, size, BPF_F_USER_STACK);
 *	deltac_trace(trace, DELTAC_FOLLOW_FP);
 *	id = deltac_trace_id(&traces, DELTAC_FOLLOW_FP);
 *
 * The first two stand in for the kernel's helpers, and give run-time addresses. The others give
 * file IDs and ELF addresses. They work from a perf event, a uprobe, a tracepoint, a kprobe or
 * fentry, on x86-64 and aarch64, from Linux 6.1. Include vmlinux.h or linux/bpf.h first, and
 * declare the licence "Dual MIT/GPL" or another that is compatible with the GPL.
 *
 * The loader only sets its pin root to DELTAC_PIN_DIR, or to another folder of pins in
 * the native layout. If the pins do not exist yet it creates them, and deltac adopts
 * them. With DELTAC_NO_PINNING defined, it must hand over the four maps by itself:
 * deltac_tables, deltac_inodes, deltac_vdso and deltac_misses; and for the flag
 * DELTAC_INTERPRETED also deltac_names.
 */
#ifndef DELTAC_TRACE_BPF_H
#define DELTAC_TRACE_BPF_H

#include <deltac/internal/misses.bpf.h>
#include <deltac/internal/names.bpf.h>
#include <deltac/internal/stack_id.bpf.h>
#include <deltac/trace.h>

/* A program may define this to learn why each walk of the helpers' stand-ins has ended. */
#ifndef DELTAC_ON_END
#define DELTAC_ON_END(end) ((void)(end))
#endif

/* The calls are the last four functions. */

DELTAC_INLINE void deltac_put_frame(struct deltac_trace *trace, __u64 index, __u64 file,
				    __u64 address)
{
	if (deltac_is_at_most(&index, DELTAC_MAX_FRAMES - 1))
		trace->frames[index] = (struct deltac_frame){ file, address };
}

DELTAC_INLINE void deltac_put_native(void *trace, __u64 index, __u64 frame,
				     const struct deltac_mapping *mapping)
{
	deltac_put_frame(trace, index, mapping->file, frame - mapping->bias);
}

DELTAC_INLINE void deltac_put_interpreted(struct deltac_scratch *s, void *trace)
{
	if (!s->interp.is_repeat)
		deltac_publish_name(&s->interp.name);
	deltac_put_frame(trace, s->depth, s->interp.name.key,
			 DELTAC_FRAME_INTERPRETED | s->interp.line);
}

static long deltac_trace_pass(__u32 pass, const struct deltac_loop *loop)
{
	return deltac_pass(loop, deltac_put_native, NULL);
}

static long deltac_interpreted_pass(__u32 pass, const struct deltac_loop *loop)
{
	return deltac_pass(loop, deltac_put_native, deltac_put_interpreted);
}

DELTAC_INLINE void deltac_fill_trace(struct deltac_scratch *s, struct deltac_trace *trace,
				     int flags, __u64 max_depth)
{
	deltac_begin_walk(s, flags, max_depth);
	if (flags & DELTAC_INTERPRETED)
		trace->end = deltac_run_loop(s, trace, deltac_interpreted_pass);
	else
		trace->end = deltac_run_loop(s, trace, deltac_trace_pass);
	trace->depth = s->depth;
}

DELTAC_INLINE void deltac_put_address(void *buffer, __u64 index, __u64 frame,
				      const struct deltac_mapping *mapping)
{
	struct deltac_buffer *b = buffer;

	index -= b->skip;
	if (deltac_is_at_most(&index, DELTAC_BUFFER_WORDS - 1))
		b->words[index] = deltac_frame_address(frame);
}

static long deltac_address_pass(__u32 pass, const struct deltac_loop *loop)
{
	return deltac_pass(loop, deltac_put_address, NULL);
}

/* Is the walk ours? The kernel's stack, build IDs and 32-bit processes are left to it. */
DELTAC_GLOBAL int deltac_takes_stack(__u64 flags)
{
	struct mm_struct___deltac *mm = deltac_current_mm();

	return (flags & ~(__u64)BPF_F_SKIP_FIELD_MASK) == BPF_F_USER_STACK && mm &&
	       mm->start_stack >> 32;
}

/* Puts at most b->capacity addresses into the buffer. Returns their number, or -EFAULT. */
DELTAC_INLINE long deltac_fill_buffer(struct deltac_scratch *s, struct deltac_buffer *b,
				      __u64 flags)
{
	int end;

	b->skip = flags & BPF_F_SKIP_FIELD_MASK;
	deltac_begin_walk(s, DELTAC_FOLLOW_FP, b->skip + b->capacity);
	end = deltac_run_loop(s, b, deltac_address_pass);
	DELTAC_ON_END(end);
	if (s->depth < b->skip)
		return -DELTAC_EFAULT;
	deltac_end_buffer(b, s->depth - b->skip);
	return (long)b->used;
}

DELTAC_INLINE struct deltac_buffer *deltac_buffer_of(struct deltac_scratch *s)
{
	return s ? bpf_map_lookup_elem(&deltac_buffers, &s->walk.slot) : NULL;
}

/*
 * As bpf_get_stack: fills the buffer with run-time addresses and then zeros, and returns the
 * bytes of the former, or a negative errno. Where there is no rule it follows frame pointers.
 */
DELTAC_INLINE long deltac_get_stack(void *ctx, void *buffer, __u32 size, __u64 flags)
{
	const __u32 most = 8 * DELTAC_BUFFER_WORDS;
	struct deltac_scratch *s;
	struct deltac_buffer *b;
	long count = -DELTAC_EBUSY;

	if (size % 8 || !deltac_takes_stack(flags))
		return bpf_get_stack(ctx, buffer, size, flags);
	s = deltac_scratch_at(deltac_claim_scratch());
	b = deltac_buffer_of(s);
	if (b) {
		b->capacity = (size < most ? size : most) / 8;
		count = deltac_fill_buffer(s, b, flags);
	}
	/* The quickest way to zeros is a read that fails at once. */
	bpf_probe_read_user(buffer, size, (const void *)-1L);
	if (b && count > 0) {
		/* Linux 6.1 learns no bound from a comparison with a variable, only from this. */
		__u64 padding = size - 8 * count;

		count = deltac_is_at_most(&padding, 1 << 30) ? (long)(size - padding) : 0;
		DELTAC_OPAQUE(count);
		if (count > 0)
			bpf_probe_read_kernel(buffer, count, b->words);
	}
	if (s)
		deltac_release_scratch(s);
	/* As with the helper, the verifier then knows the result to lie between -4095 and `size`.
	 */
	return count < -4095 ? 0 : count;
}

/*
 * As bpf_get_stackid, but `map` is a BPF_MAP_TYPE_HASH from a __u32 to an array of addresses. An
 * ID names one stack for as long as the map has it, whatever the flags say about comparing them.
 * The verifier refuses an array of more than DELTAC_BUFFER_WORDS, which is 1,025 by default.
 */
DELTAC_INLINE long deltac_get_stackid(void *ctx, void *map, __u64 flags)
{
	struct deltac_scratch *s;
	struct deltac_buffer *b;
	long result = -DELTAC_EBUSY;

	flags &= ~(__u64)(BPF_F_FAST_STACK_CMP | BPF_F_REUSE_STACKID);
	if (flags & ~(__u64)(BPF_F_SKIP_FIELD_MASK | BPF_F_USER_STACK))
		return -DELTAC_EINVAL;
	s = deltac_scratch_at(deltac_claim_scratch());
	b = deltac_buffer_of(s);
	if (b) {
		__u64 capacity;

		b->pointer = map;
		deltac_measure_map(b);
		if (deltac_takes_stack(flags)) {
			result = deltac_fill_buffer(s, b, flags);
		} else {
			capacity = b->capacity;
			result = deltac_is_at_most(&capacity, DELTAC_BUFFER_WORDS)
					 ? bpf_get_stack(ctx, b->words, 8 * capacity, flags)
					 : 0;
			deltac_end_buffer(b, result > 0 ? (__u64)result / 8 : 0);
		}
		if (result >= 0)
			result = result ? deltac_intern_stack(b, map) : -DELTAC_EFAULT;
	}
	if (s)
		deltac_release_scratch(s);
	return result;
}

/*
 * Fills the trace, which need not be initialised, and is too large for a BPF stack. flags are of
 * enum deltac_walk_flag. Returns an enum deltac_end, as trace->end holds. If the flags are a
 * constant without DELTAC_INTERPRETED, none of the code for interpreters is loaded.
 */
DELTAC_INLINE int deltac_trace(struct deltac_trace *trace, int flags)
{
	struct deltac_scratch *s = deltac_scratch_at(deltac_claim_scratch());

	trace->depth = 0;
	trace->end = DELTAC_END_BUSY;
	if (s) {
		deltac_fill_trace(s, trace, flags, DELTAC_MAX_FRAMES);
		deltac_release_scratch(s);
	}
	return (int)trace->end;
}

/*
 * Takes the same trace, and returns its ID in a BPF_MAP_TYPE_HASH from a __u32 to a struct
 * deltac_trace, whose frames past `depth` are zeros; or a negative errno, as deltac_get_stackid
 * does.
 */
#if DELTAC_MAX_FRAMES > DELTAC_MAX_ID_FRAMES
__attribute__((unavailable("it needs a DELTAC_MAX_FRAMES of at most 2000; use deltac_trace")))
#endif
DELTAC_INLINE long
deltac_trace_id(void *map, int flags)
{
	struct deltac_scratch *s = deltac_scratch_at(deltac_claim_scratch());
	struct deltac_buffer *b = deltac_buffer_of(s);
	long result = -DELTAC_EBUSY;

	if (b) {
		__u64 frames;

		b->pointer = map;
		deltac_measure_map(b);
		frames = b->capacity ? (b->capacity - 1) / 2 : 0;
		deltac_fill_trace(s, (struct deltac_trace *)b->words, flags,
				  frames < DELTAC_MAX_FRAMES ? frames : DELTAC_MAX_FRAMES);
		deltac_end_buffer(b, 1 + 2 * s->depth);
		result = b->capacity ? deltac_intern_stack(b, map) : -DELTAC_EINVAL;
	}
	if (s)
		deltac_release_scratch(s);
	return result;
}

#endif
