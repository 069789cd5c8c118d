/* SPDX-License-Identifier: MIT */
/* What a walk does at a file that is not loaded: it tells `deltac watch`, and tags the frames. */
#ifndef DELTAC_MISSES_BPF_H
#define DELTAC_MISSES_BPF_H

#include <deltac/internal/walker.bpf.h>

#define DELTAC_MISS_TIMERS 4096
#define DELTAC_MISS_INTERVAL_NS 1000000000ULL

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DELTAC_MISSES_BYTES);
	DELTAC_PINNED
} deltac_misses SEC(".maps") DELTAC_WEAK;

/* By a hash of the inode's key, the time before which its next miss is not reported. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 8);
	__uint(max_entries, DELTAC_MISS_TIMERS);
} deltac_miss_timers SEC(".maps") DELTAC_WEAK;

/* Is the inode's next report due? If so, no other is for a second. */
DELTAC_GLOBAL int deltac_miss_is_due(const struct deltac_vma *vma)
{
	__u64 now = bpf_ktime_get_ns(), *timer, due;
	__u32 slot;

	if (!vma)
		return 0;
	slot = deltac_mix(deltac_inode_key_hash(&vma->key), vma->state.generation) %
	       DELTAC_MISS_TIMERS;
	timer = bpf_map_lookup_elem(&deltac_miss_timers, &slot);
	return timer && now >= (due = *timer) &&
	       __sync_val_compare_and_swap(timer, due, now + DELTAC_MISS_INTERVAL_NS) == due;
}

DELTAC_GLOBAL int deltac_report_miss(const struct deltac_vma *vma, __u64 address, int has_entry)
{
	struct task_struct___deltac *task;
	struct deltac_miss *miss;
	struct pid___deltac *pid;
	__u32 levels;

	if (!vma || !(miss = bpf_ringbuf_reserve(&deltac_misses, sizeof(*miss), 0)))
		return 0;
	miss->key = vma->key;
	miss->state = vma->state;
	miss->address = address;
	miss->has_entry = has_entry;
	__builtin_memset(miss->pids, 0, sizeof(miss->pids));
	task = deltac_current_task();
	pid = BPF_CORE_READ(task, group_leader, thread_pid);
	levels = BPF_CORE_READ(pid, level);
	for (unsigned long i = 0; i < DELTAC_MISS_PIDS && i <= levels; i++) {
		struct upid___deltac *number = deltac_upid_at(pid, i);

		miss->pids[i].pid_namespace = BPF_CORE_READ(number, ns, ns.inum);
		miss->pids[i].pid = BPF_CORE_READ(number, nr);
	}
	bpf_ringbuf_submit(miss, 0);
	return 0;
}

/* A swap file's header fills a page, and so tells its size before deltac has loaded anything. */
union swap_header___deltac {
	char page;
};

/* The unit of a VMA's file offset, or 0 if it is not known. */
DELTAC_GLOBAL int deltac_page_shift(void)
{
	const struct deltac_inode_key vdso_key = { 0 };
	const struct deltac_inode *vdso = bpf_map_lookup_elem(&deltac_inodes, &vdso_key);
	const __u32 bytes = bpf_core_type_size(union swap_header___deltac);

	if (vdso)
		return vdso->page_shift & 63;
	for (int shift = 12; shift <= 16; shift += 2)
		if (bytes == 1U << shift)
			return shift;
	return (int)DELTAC_HOST(page_shift);
}

/* walker.bpf.h asks for this. Shared memory is a JIT compiler's, and gets no tag. */
DELTAC_GLOBAL int deltac_on_new_mapping(struct deltac_scratch *s)
{
	struct deltac_vma *vma;
	__u32 page_shift;

	if (!s || deltac_current_mapping(s)->failure != DELTAC_END_NOT_LOADED)
		return 0;
	vma = &s->search.vma;
	if (deltac_miss_is_due(vma))
		deltac_report_miss(vma, deltac_rule_address(&s->walk), (int)s->search.has_entry);
	if (s->search.has_entry || !vma->file || vma->flags & DELTAC_VM_MAYSHARE)
		return 0;
	page_shift = deltac_page_shift() & 63;
	if (!page_shift || !deltac_confirm_offset(vma, page_shift))
		return 0;
	deltac_current_mapping(s)->file =
		deltac_inode_tag(&vma->key, &vma->state) + (vma->first.origin << page_shift);
	/* Taking the bias off a frame then sets its flag. */
	deltac_current_mapping(s)->bias = -DELTAC_FRAME_NOT_LOADED;
	return 0;
}

#endif
