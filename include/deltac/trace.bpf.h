/* SPDX-License-Identifier: MIT */
/*
 * The user stack of the current thread, from deltac's pinned maps alone:
 *
 *	deltac_trace(trace, DELTAC_FOLLOW_FP);
 *
 * It works from a perf event, a uprobe, a tracepoint, a kprobe or fentry, on x86-64
 * and aarch64, from Linux 6.1. `trace` is too large for a BPF stack: take it from a
 * map or a ring buffer. Include vmlinux.h or linux/bpf.h first, and declare the licence
 * "Dual MIT/GPL" or another that is compatible with the GPL.
 *
 * The loader only sets its pin root to DELTAC_PIN_DIR, or to another folder of pins in
 * the native layout. If the pins do not exist yet it creates them, and deltac adopts
 * them. With DELTAC_NO_PINNING defined, it must hand over the four maps by itself:
 * deltac_tables, deltac_inodes, deltac_vdso and deltac_misses; and for the flag
 * DELTAC_INTERPRETED also deltac_names.
 */
#ifndef DELTAC_TRACE_BPF_H
#define DELTAC_TRACE_BPF_H

#include <deltac/mixed.bpf.h>
#include <deltac/trace.h>

#define DELTAC_MISS_TIMERS 4096
#define DELTAC_MISS_INTERVAL_NS 1000000000ULL

struct deltac_table {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, DELTAC_NATIVE_CHUNK);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(key_size, 8);
	__uint(value_size, 4);
	__uint(max_entries, DELTAC_MAX_TABLES);
	DELTAC_PINNED
	__array(values, struct deltac_table);
} deltac_tables SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, DELTAC_NATIVE_CHUNK);
	__uint(max_entries, DELTAC_VDSO_CHUNKS);
	DELTAC_PINNED
} deltac_vdso SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, DELTAC_MISSES_BYTES);
	DELTAC_PINNED
} deltac_misses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_name));
	__uint(max_entries, DELTAC_NAME_SLOTS);
	DELTAC_PINNED
} deltac_names SEC(".maps");

/* By a hash of the inode's key, the time before which its next miss is not reported. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 8);
	__uint(max_entries, DELTAC_MISS_TIMERS);
} deltac_miss_timers SEC(".maps");

/* Tells `deltac watch` that the VMA's file has no rules, at most once a second. */
DELTAC_APART int deltac_report_miss(const struct deltac_vma *vma, __u64 address, int has_entry)
{
	struct task_struct___deltac *task = deltac_current_task();
	__u64 now = bpf_ktime_get_ns(), *timer, due;
	struct deltac_miss *miss;
	struct pid___deltac *pid;
	__u32 slot, levels;

	if (!vma)
		return 0;
	slot = deltac_mix(deltac_inode_key_hash(&vma->key), vma->state.generation) %
	       DELTAC_MISS_TIMERS;
	timer = bpf_map_lookup_elem(&deltac_miss_timers, &slot);
	if (!timer || now < (due = *timer) ||
	    __sync_val_compare_and_swap(timer, due, now + DELTAC_MISS_INTERVAL_NS) != due ||
	    !(miss = bpf_ringbuf_reserve(&deltac_misses, sizeof(*miss), 0)))
		return 0;
	*miss = (struct deltac_miss){ vma->key, vma->state, address, .has_entry = has_entry };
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

/* Sets the rule, unless it is NULL. Fails if the table is not the one that the span's inode had. */
DELTAC_INLINE int deltac_search_own_table(void *table, const struct deltac_span *span,
					  __u64 address, struct deltac_rule *rule)
{
	const struct deltac_native_header *header = deltac_native_head(table, span->file);

	if (!header || !deltac_native_has_digests(header, span->digest, span->code_digest))
		return DELTAC_END_NOT_LOADED;
	if (rule)
		deltac_native_search(table, header, address, rule);
	return 0;
}

DELTAC_INLINE int deltac_span_rule(const struct deltac_span *span, __u64 address,
				   struct deltac_rule *rule)
{
	/* On the stack, since Linux 6.1 takes no key from a global function's argument. */
	__u64 file = span->file;

	if (span->flags & DELTAC_INODE_IS_VDSO)
		return deltac_search_own_table(&deltac_vdso, span, address, rule);
	return deltac_search_own_table(bpf_map_lookup_elem(&deltac_tables, &file), span, address,
				       rule);
}

/*
 * Gives the span the tag by which its frames can be named once its inode has an entry. Shared
 * memory is a JIT compiler's, and gets none. It overwrites the result of deltac_find_vma.
 */
DELTAC_APART int deltac_tag_span(struct deltac_vma *vma, struct deltac_span *span)
{
	const struct deltac_inode_key vdso_key = { 0 };
	const struct deltac_inode *vdso = bpf_map_lookup_elem(&deltac_inodes, &vdso_key);
	__u32 page_shift =
		vdso ? vdso->page_shift & 63 : DELTAC_ARCH(deltac_host_arch(), page_shift);
	__u64 origin;

	if (!vma || !span || !vma->file || vma->flags & DELTAC_VM_MAYSHARE || !page_shift)
		return 0;
	origin = deltac_file_origin(vma, page_shift) << page_shift;
	if (deltac_confirm_offset(vma, page_shift))
		span->file = deltac_inode_tag(&vma->key, &vma->state) + origin;
	return 0;
}

DELTAC_INLINE void deltac_review_span(struct deltac_lane *lane, struct deltac_span *span,
				      __u64 address)
{
	struct deltac_span_search *search = &lane->search;

	if (span->failure == DELTAC_END_NOT_LOADED) {
		deltac_report_miss(&search->vma, address, search->has_entry);
		if (!search->has_entry)
			deltac_tag_span(&search->vma, span);
	} else if (span->flags & DELTAC_INODE_HAS_TABLE && deltac_span_rule(span, 0, NULL)) {
		/* The entry has outlived its table. Another file may have the ID by now. */
		deltac_report_miss(&search->vma, address, 0);
		span->failure = DELTAC_END_NOT_LOADED;
		span->file = span->bias = 0;
	}
}

/* The second half of a frame in the span. */
DELTAC_INLINE __u64 deltac_address_in_span(const struct deltac_span *span, __u64 frame)
{
	return (frame - span->bias) | (span->failure && span->file ? DELTAC_FRAME_NOT_LOADED : 0);
}

struct deltac_tracing {
	struct deltac_trace *trace;
	struct deltac_lane *lane;
};

/* Returns 1, which ends bpf_loop, if the trace is full. */
DELTAC_INLINE long deltac_put_frame(struct deltac_trace *trace, __u64 index, __u64 file,
				    __u64 address)
{
	if (!deltac_is_at_most(&index, DELTAC_MAX_FRAMES - 1))
		return 1;
	trace->frames[index].file = file;
	trace->frames[index].address = address;
	trace->depth = index + 1;
	return 0;
}

/* The body of bpf_loop; 1 ends the loop. */
static long deltac_trace_frame(__u32 depth, const struct deltac_tracing *tracing)
{
	struct deltac_lane *lane = tracing->lane;
	const struct deltac_span *span;

	if (lane->walk.end || !deltac_lane_step(lane))
		return 1;
	span = deltac_current_span(lane);
	return deltac_put_frame(tracing->trace, depth, span->file,
				deltac_address_in_span(span, lane->frame));
}

/*
 * Makes sure that deltac_names has the name, in place of the one in its run of slots that
 * was met longest ago. An LRU map will not do: a perf event can interrupt a uprobe's program
 * while that holds the map's lock. Walks that write one slot at once leave a name that does
 * not match its key, and it is written again when it is met a second later.
 */
DELTAC_APART int deltac_publish_name(struct deltac_name *name)
{
	__u32 now = (bpf_ktime_get_ns() >> 30) + 1, oldest = now + 1, slot = 0;
	struct deltac_name *place;

	if (!name)
		return 0;
	for (__u32 i = 0; i < DELTAC_NAME_PROBES; i++) {
		__u32 probe = (name->key + i) % DELTAC_NAME_SLOTS;
		const struct deltac_name *held = bpf_map_lookup_elem(&deltac_names, &probe);

		if (held && held->key == name->key) {
			if (held->used == now)
				return 0;
			slot = probe;
			break;
		}
		if (held && held->used < oldest) {
			oldest = held->used;
			slot = probe;
		}
	}
	name->used = now;
	/* Linux 6.1 takes no map value from a global function's argument. */
	place = bpf_map_lookup_elem(&deltac_names, &slot);
	if (place)
		*place = *name;
	return 0;
}

/* The same for DELTAC_INTERPRETED. The interpreter's frames outlast a native walk that fails. */
static long deltac_trace_mixed(__u32 pass, const struct deltac_tracing *tracing)
{
	struct deltac_lane *lane = tracing->lane;
	struct deltac_script *s = &lane->script;
	int found = deltac_mixed_step(lane);
	__u64 file, address;

	if (found == DELTAC_MIXED_END) {
		if (!s->frame)
			return 1;
		found = deltac_script_next(&lane->walk, s) ? DELTAC_MIXED_INTERPRETED
							   : DELTAC_MIXED_NOTHING;
	}
	if (found == DELTAC_MIXED_NOTHING)
		return 0;
	if (found == DELTAC_MIXED_NATIVE) {
		file = deltac_current_span(lane)->file;
		address = deltac_address_in_span(deltac_current_span(lane), lane->frame);
	} else {
		deltac_publish_name(&s->name);
		file = s->name.key;
		address = DELTAC_FRAME_INTERPRETED | s->line;
	}
	if (!deltac_put_frame(tracing->trace, tracing->trace->depth, file, address))
		return 0;
	lane->walk.end = DELTAC_END_TOO_DEEP;
	return 1;
}

/*
 * Fills the trace, which need not be initialised. flags are of enum deltac_walk_flag.
 * Returns an enum deltac_end, as trace->end holds. If the flags are a constant without
 * DELTAC_INTERPRETED, none of the code for interpreters is loaded.
 */
DELTAC_INLINE int deltac_trace(struct deltac_trace *trace, int flags)
{
	struct deltac_tracing tracing = { trace, deltac_lane_at(deltac_claim_lane(flags)) };
	int end = DELTAC_END_BUSY;

	trace->depth = 0;
	if (tracing.lane) {
		deltac_correct_first_frame(tracing.lane);
		if (flags & DELTAC_INTERPRETED) {
			deltac_start_mixing(tracing.lane);
			bpf_loop(DELTAC_MIXED_PASSES(DELTAC_MAX_FRAMES), deltac_trace_mixed,
				 &tracing, 0);
		} else {
			bpf_loop(DELTAC_MAX_FRAMES, deltac_trace_frame, &tracing, 0);
		}
		end = tracing.lane->walk.end ? tracing.lane->walk.end : DELTAC_END_TOO_DEEP;
		deltac_release_lane(tracing.lane);
	}
	trace->end = end;
	return end;
}

#endif
