/* Part of profile.bpf.c: interpreted frames in a sample, and the records of their names. */
#ifndef PROFILE_INTERPRETED_BPF_H
#define PROFILE_INTERPRETED_BPF_H

#include <deltac/internal/walker.bpf.h>

#include "profile/output.bpf.h"

#define SENT_SLOTS 65536
#define MAX_HINTS 4096

/* The frame whose name was last sent, among those that share a slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SENT_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} sent_names SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_HINTS);
	__type(key, __u64);
	__type(value, struct process_hint);
} hints SEC(".maps");

static __always_inline const struct process_hint *find_hint(const struct deltac_scratch *s)
{
	__u64 stack_top = s->walk.stack_top;

	return bpf_map_lookup_elem(&hints, &stack_top);
}

static __always_inline void put_frame(struct record_buffer *box, __u64 index, __u64 frame)
{
	if (deltac_is_at_most(&index, PROFILE_MAX_FRAMES - 1))
		box->body[index] = frame;
}

/* Puts the frame that s->interp shows, and sends its name unless user space has it. */
__attribute__((noinline)) int put_interpreted_frame(struct deltac_scratch *s,
						    struct record_buffer *box)
{
	__u64 frame, *sent;
	__u32 slot;

	if (!s || !box)
		return 0;
	frame = deltac_interp_site(&s->interp);
	slot = frame % SENT_SLOTS;
	sent = bpf_map_lookup_elem(&sent_names, &slot);
	if (sent && *sent != frame && !s->interp.is_repeat) {
		box->name.type = RECORD_NAME;
		box->name.line = s->interp.line;
		box->name.frame = frame;
		box->name.name = s->interp.name;
		if (!bpf_ringbuf_output(&records, &box->name, sizeof(box->name), BPF_RB_NO_WAKEUP))
			*sent = frame;
	}
	/* User space will come to the native frame that runs it. */
	if (box->header.flags & SAMPLE_IS_HANDED_OVER &&
	    box->last_entry_frame != s->interp.last_entry_frame) {
		box->last_entry_frame = s->interp.last_entry_frame;
		put_frame(box, s->depth++, box->last_entry_frame | DELTAC_FRAME_ENTRY);
	}
	put_frame(box, s->depth, frame);
	return 0;
}

/* Interpreted frames cannot be read later, as native ones can from a copy of the stack. */
__attribute__((noinline)) int begin_by_hint(struct deltac_scratch *s)
{
	const struct process_hint *hint = s && !s->interp.has_begun ? find_hint(s) : NULL;

	if (hint) {
		deltac_note_runtime(&s->interp, &hint->runtime, hint->bias);
		deltac_interp_begin(&s->walk, &s->interp);
	}
	return 0;
}

#endif
