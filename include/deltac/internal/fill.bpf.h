/* SPDX-License-Identifier: MIT */
/* Part of deltac/trace.bpf.h: the walks that fill a trace, or a buffer of run-time addresses. */
#ifndef DELTAC_FILL_BPF_H
#define DELTAC_FILL_BPF_H

#include <deltac/internal/misses.bpf.h>
#include <deltac/internal/names.bpf.h>
#include <deltac/internal/stack_id.bpf.h>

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

DELTAC_INLINE void deltac_put_interpreted(struct deltac_scratch *s, struct deltac_iter *it,
					  void *trace)
{
	deltac_put_frame(trace, s->depth, it->name.key, DELTAC_FRAME_INTERPRETED | it->line);
	if (!it->is_repeat)
		deltac_publish_name(&it->name);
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
	if (flags & DELTAC_INTERPRETED) {
		s->runtimes.epoch = deltac_names_epoch();
		trace->end = deltac_walk_frames(s, trace, deltac_interpreted_pass);
	} else {
		trace->end = deltac_walk_frames(s, trace, deltac_trace_pass);
	}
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

/* Is this for deltac? Kernel stacks, build IDs and 32-bit processes go to the kernel's helper. */
DELTAC_GLOBAL int deltac_handles_request(__u64 flags)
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
	end = deltac_walk_frames(s, b, deltac_address_pass);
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

#endif
