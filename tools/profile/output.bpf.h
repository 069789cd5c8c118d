/*
 * Part of profile.bpf.c: the ring buffer, the space in which records are put together,
 * and the copy of a stack that goes ahead of a walk that user space must finish.
 */
#ifndef PROFILE_OUTPUT_BPF_H
#define PROFILE_OUTPUT_BPF_H

#include <deltac/internal/native.bpf.h>
#include <deltac/internal/task.bpf.h>

#include "profile/records.h"

#define COPY_MAX_BYTES (8U << 20)
#define COPY_GUESS_BYTES (64U << 10)
#define OTHER_STACK_PAGES 8
#define OTHER_STACK_HOPS 32
#define OWN_STACK_PAGES 512
#define RED_ZONE_BYTES 128

/* It belongs to the walk that holds the scratch slot with the same number. */
struct record_buffer {
	__u64 sent_hashes[PAGE_SLOTS];
	union {
		struct page_record page;
		struct name_record name;
		struct cgroup_record cgroup;
	};
	__u64 last_anchor;
	struct handover handover;
	struct sample_trailer trailer;
	struct sample_header header;
	__u64 body[PROFILE_MAX_FRAMES + MAX_KERNEL_FRAMES +
		   (sizeof(struct handover) + sizeof(struct sample_trailer)) / 8];
};

_Static_assert(sizeof(struct record_buffer) <= MAX_RECORD_BYTES, "records are made of its parts");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SLOTS_PER_CPU);
	__type(key, __u32);
	__type(value, struct record_buffer);
} record_buffers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RECORD_RING_BYTES);
} records SEC(".maps");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct task_struct___signal {
	unsigned long sas_ss_sp, sas_ss_size;
};
#pragma clang attribute pop

static __always_inline int is_on_alternate_stack(__u64 sp)
{
	struct task_struct___signal *task = (void *)bpf_get_current_task();

	return sp - BPF_CORE_READ(task, sas_ss_sp) < BPF_CORE_READ(task, sas_ss_size);
}

struct copy {
	struct record_buffer *box;
	__u64 first_page;
};

/* Global, so that the verifier goes through the loop once. Four chains hide the latency. */
__attribute__((noinline)) int hash_page(const struct page_record *page, __u64 *hash)
{
	__u64 a = 1, b = 2, c = 3, d = 4;

	if (!page || !hash)
		return 0;
	for (unsigned long i = 0; i < STACK_PAGE_BYTES / 8; i += 4) {
		a = deltac_mix(a, page->words[i]);
		b = deltac_mix(b, page->words[i + 1]);
		c = deltac_mix(c, page->words[i + 2]);
		d = deltac_mix(d, page->words[i + 3]);
	}
	*hash = deltac_mix(deltac_mix(deltac_mix(deltac_mix(page->address, a), b), c), d);
	return 0;
}

static long copy_page(__u32 index, const struct copy *copy)
{
	__u64 address = copy->first_page + (__u64)index * STACK_PAGE_BYTES;
	__u64 slot = PAGE_SLOT(address), size = sizeof(struct page_record), hash = 0;
	struct record_buffer *box = copy->box;
	struct page_record *page = &box->page;

	/* Large frames have pages that were never touched. A failed read clears all its bytes. */
	if (bpf_probe_read_user(page->words, 1, (const void *)address) ||
	    bpf_probe_read_user(page->words, STACK_PAGE_BYTES, (const void *)address) ||
	    !deltac_is_at_most(&slot, PAGE_SLOTS - 1))
		return 0;
	page->type = RECORD_PAGE;
	page->slot = box->header.slot;
	page->time_ns = box->header.time_ns;
	page->address = address;
	hash_page(page, &hash);
	if (box->sent_hashes[slot] == hash) {
		page->type = RECORD_SAME_PAGE;
		size -= STACK_PAGE_BYTES;
	}
	/* The last of the room is for the samples themselves. */
	if (bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > RECORD_RING_BYTES / 8 * 7 ||
	    bpf_ringbuf_output(&records, page, size, BPF_RB_NO_WAKEUP)) {
		box->header.flags |= SAMPLE_COPY_IS_CUT;
		return 1;
	}
	box->sent_hashes[slot] = hash;
	return 0;
}

/* The page where frame pointers lead out of a stack, as from Go's runtime to a goroutine; or 0. */
static __always_inline __u64 find_other_stack(__u64 fp, __u64 start, __u64 size)
{
	if (fp - start >= size)
		return 0;
	for (int i = 0; i < OTHER_STACK_HOPS; i++) {
		if (bpf_probe_read_user(&fp, sizeof(fp), (const void *)fp))
			return 0;
		if (fp - start >= size)
			return fp & -(__u64)STACK_PAGE_BYTES;
	}
	return 0;
}

static __always_inline void copy_stack(struct record_buffer *box, struct deltac_walk *w)
{
	__u64 sp = *deltac_register(w, deltac_sp_number(w));
	struct copy copy = { box, (sp - RED_ZONE_BYTES) & -(__u64)STACK_PAGE_BYTES };
	__u64 size = w->stack_top - sp, pages, thread = bpf_get_current_pid_tgid();

	/* C libraries put a thread's own data just above its stack. */
	if (size > COPY_MAX_BYTES)
		size = deltac_thread_pointer() - sp;
	if (size > COPY_MAX_BYTES)
		size = COPY_GUESS_BYTES;
	pages = (sp + size - copy.first_page) / STACK_PAGE_BYTES + 1;
	bpf_loop(pages, copy_page, &copy, 0);
	copy.first_page = find_other_stack(*deltac_register(w, deltac_fp_number(w)),
					   copy.first_page, pages * STACK_PAGE_BYTES);
	if (copy.first_page)
		bpf_loop(OTHER_STACK_PAGES, copy_page, &copy, 0);
	/* A handler on an alternate stack leads back to the thread's own, at an unknown depth. */
	if (is_on_alternate_stack(sp)) {
		copy.first_page =
			(thread >> 32 == (__u32)thread ? w->stack_top : deltac_thread_pointer()) &
			-(__u64)STACK_PAGE_BYTES;
		copy.first_page -= (OWN_STACK_PAGES - 1UL) * STACK_PAGE_BYTES;
		bpf_loop(OWN_STACK_PAGES, copy_page, &copy, 0);
	}
}

#endif
