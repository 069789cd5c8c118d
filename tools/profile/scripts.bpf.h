/* Part of profile.bpf.c: interpreted frames in a sample, and the records of their names. */
#ifndef PROFILE_SCRIPTS_BPF_H
#define PROFILE_SCRIPTS_BPF_H

#include <deltac/mixed.bpf.h>

#include "profile/outbox.bpf.h"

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

static __always_inline const struct process_hint *find_hint(const struct deltac_lane *lane)
{
	__u64 stack_top = lane->walk.stack_top;

	return bpf_map_lookup_elem(&hints, &stack_top);
}

/* Returns 1, and ends the walk, if the sample is full. */
static __always_inline int put_frame(struct deltac_lane *lane, struct outbox *box, __u64 frame)
{
	__u64 index = box->header.depth;

	if (!deltac_is_at_most(&index, PROFILE_MAX_FRAMES - 1)) {
		lane->walk.end = DELTAC_END_TOO_DEEP;
		lane->script.frame = 0;
		return 1;
	}
	box->body[index] = frame;
	box->header.depth = index + 1;
	return 0;
}

/* Puts the frame that lane->script shows, as put_frame does. */
__attribute__((noinline)) int put_script_frame(struct deltac_lane *lane, struct outbox *box)
{
	__u64 frame, *sent;
	__u32 slot;

	if (!lane || !box)
		return 1;
	frame = deltac_script_site(&lane->script);
	slot = frame % SENT_SLOTS;
	sent = bpf_map_lookup_elem(&sent_names, &slot);
	if (sent && *sent != frame) {
		box->name.type = RECORD_NAME;
		box->name.line = lane->script.line;
		box->name.frame = frame;
		box->name.name = lane->script.name;
		if (!bpf_ringbuf_output(&records, &box->name, sizeof(box->name), BPF_RB_NO_WAKEUP))
			*sent = frame;
	}
	return put_frame(lane, box, frame);
}

/* For a frame that no native one has claimed so far. Returns 1 at the end. */
static __always_inline int put_unplaced_frame(struct deltac_lane *lane, struct outbox *box)
{
	__u64 anchor = lane->script.anchor;

	if (!lane->script.frame)
		return 1;
	if (anchor != box->last_anchor && put_frame(lane, box, anchor | FRAME_ANCHOR))
		return 1;
	box->last_anchor = anchor;
	return deltac_script_next(&lane->walk, &lane->script) && put_script_frame(lane, box);
}

/* Interpreted frames cannot be read later, as native ones can from a copy of the stack. */
__attribute__((noinline)) int begin_by_hint(struct deltac_lane *lane)
{
	const struct process_hint *hint = lane && !lane->mixing.has_begun ? find_hint(lane) : NULL;

	if (hint) {
		lane->script.runtime = hint->runtime;
		deltac_begin_script(lane, hint->bias);
	}
	return 0;
}

#endif
