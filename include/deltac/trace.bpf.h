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
 *
 * That flag adds the frames of all the runtimes that deltac knows. To load the code of only some,
 * define DELTAC_LANGUAGES before this header, as (DELTAC_PYTHON | DELTAC_RUBY). Every call of the
 * program then also gets through the code that those generate, with or without the flag.
 */
#ifndef DELTAC_TRACE_BPF_H
#define DELTAC_TRACE_BPF_H

/* A program may define this to learn why each walk of the helpers' stand-ins has ended. */
#ifndef DELTAC_ON_END
#define DELTAC_ON_END(end) ((void)(end))
#endif

#include <deltac/internal/fill.bpf.h>
#include <deltac/internal/span.bpf.h>
#include <deltac/trace.h>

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

	if (size % 8 || !deltac_handles_request(flags))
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
	/*
	 * As with the helper, the verifier then knows the result to lie
	 * between -4095 and `size`.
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
		if (deltac_handles_request(flags)) {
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
 * constant without DELTAC_INTERPRETED, no code for runtimes' frames is loaded.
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

/*
 * Returns 1, having filled the span, if a tracing library says that the current thread is in one.
 * Else it returns 0, and the span is zeros.
 */
DELTAC_INLINE int deltac_get_span(struct deltac_span *span)
{
	struct deltac_scratch *s = deltac_scratch_at(deltac_claim_scratch());
	int is_found = 0;

	__builtin_memset(span, 0, sizeof(*span));
	if (s) {
		is_found = deltac_find_span(s);
		if (is_found)
			*span = s->span;
		deltac_release_scratch(s);
	}
	return is_found;
}

#endif
