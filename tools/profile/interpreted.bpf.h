/* Part of profile.bpf.c: interpreted frames in a sample, and the records of their names. */
#ifndef PROFILE_INTERPRETED_BPF_H
#define PROFILE_INTERPRETED_BPF_H

#include <deltac/internal/walker.bpf.h>

#include "profile/output.bpf.h"

#define SENT_SLOTS 65536
#define MAX_HINTS 4096

/* It is raised to have all names sent again: by user space, or here if one has been lost. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} names_epoch SEC(".maps");

/* The frame whose name was last sent, xor its epoch, among those that share a slot. */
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

static __always_inline __u64 current_epoch(void)
{
	const __u32 zero = 0;
	const __u64 *epoch = bpf_map_lookup_elem(&names_epoch, &zero);

	return epoch ? *epoch + 1 : 0;
}

static __always_inline void put_frame(struct record_buffer *box, __u64 index, __u64 frame)
{
	if (deltac_is_at_most(&index, PROFILE_MAX_FRAMES - 1))
		box->body[index] = frame;
}

/* Where a key is noted once its record has been sent; or NULL if it has been, in this epoch. */
static __always_inline __u64 *unsent_slot(__u64 key, __u64 epoch)
{
	const __u32 slot = key % SENT_SLOTS;
	__u64 *sent = bpf_map_lookup_elem(&sent_names, &slot);

	return sent && *sent != (key ^ epoch) ? sent : NULL;
}

/* Sends the name of the frame that an iterator shows, unless user space has it. */
__attribute__((noinline)) int send_name(const struct deltac_iter *it, struct record_buffer *box)
{
	__u64 frame, words, *sent, *epoch;

	if (!it || !box || it->is_repeat)
		return 0;
	frame = deltac_iter_site(it);
	sent = unsent_slot(frame, it->epoch);
	words = DELTAC_NAME_HEAD_WORDS + it->name.words;
	if (!sent || !deltac_is_at_most(&words, sizeof(it->name) / 8))
		return 0;
	box->name.type = RECORD_NAME;
	box->name.line = it->line;
	box->name.frame = frame;
	bpf_probe_read_kernel(&box->name.name, 8 * words, &it->name);
	if (!bpf_ringbuf_output(&records, &box->name,
				__builtin_offsetof(struct name_record, name) + 8 * words,
				BPF_RB_NO_WAKEUP))
		*sent = frame ^ it->epoch;
	else if ((epoch = bpf_map_lookup_elem(&names_epoch, &(__u32){ 0 })))
		++*epoch;
	return 0;
}

/* In a walk that is handed over: begins the group of the runtime's last frame, if that is new. */
__attribute__((noinline)) int put_anchor(struct deltac_scratch *s, struct record_buffer *box)
{
	__u64 index, anchor;

	if (!s || !box || !s->runtimes.current_anchor)
		return 0;
	/* Frames that a native one holds are read from that one. */
	index = deltac_iter_at(&s->runtimes, s->runtimes.current)->native_frame
			? DELTAC_MAX_RUNTIMES
			: s->runtimes.current;
	anchor = DELTAC_FRAME_ANCHOR | index << DELTAC_ANCHOR_BITS |
		 s->runtimes.current_anchor % (1ULL << DELTAC_ANCHOR_BITS);
	if (box->last_anchor != anchor)
		put_frame(box, s->depth++, anchor);
	box->last_anchor = anchor;
	return 0;
}

__attribute__((noinline)) int put_interpreted_frame(struct deltac_scratch *s,
						    const struct deltac_iter *it,
						    struct record_buffer *box)
{
	if (!s || !it || !box)
		return 0;
	send_name(it, box);
	if (box->header.flags & SAMPLE_IS_HANDED_OVER)
		put_anchor(s, box);
	put_frame(box, s->depth, deltac_iter_site(it));
	return 0;
}

#endif
