/* SPDX-License-Identifier: MIT */
/*
 * The per-CPU scratch space in which a walk runs. A program stays on its CPU, but a perf event can
 * interrupt it and a uprobe's can be preempted, so each CPU has several slots, and a walk claims
 * one.
 */
#ifndef DELTAC_SCRATCH_BPF_H
#define DELTAC_SCRATCH_BPF_H

#include <deltac/internal/groups.h>
#include <deltac/internal/mapping.bpf.h>
#include <deltac/trace.h>

/* The number of slots on each CPU. */
#ifndef DELTAC_LANES
#define DELTAC_LANES 8
#endif
#define DELTAC_CACHED_MAPPINGS 64
#define DELTAC_MAPPING_HINTS 1024
#define DELTAC_STACK_BLOCK 2048
/* How far below the return address a plain rule can have a register. */
#define DELTAC_BLOCK_MARGIN 64

/* mapping_cache.bpf.h explains these. */
struct deltac_cached_mapping {
	struct deltac_mapping mapping;
	__u64 walk_number;  /* of the last walk for which it was found true */
	__u64 stamp;	    /* of its table as of then, or 0 */
	__u64 inode, check; /* the kernel's struct inode, and the checksum of its entry */
	struct deltac_inode_key key;
};

/* attach.bpf.h explains this. */
struct deltac_runtime_finder {
	__u64 passes;	      /* of this walk */
	__u64 address, start; /* the place that was looked at last, and where its VMA begins */
	__u64 word;
	struct deltac_cached_mapping found;
	struct deltac_mapping_search search;
};

struct deltac_scratch {
	struct deltac_walk walk;
	__u64 is_busy; /* 64 bits, since BPF without -mcpu=v3 has no narrower atomics */
	__u64 walk_number;
	__u64 process;		/* deltac_process_key */
	__u64 version;		/* deltac_vmas_version; or if that is 0, the walk's number */
	__u64 depth, max_depth; /* of the frames that have been given */
	__u64 current_mapping, next_mapping;

	struct deltac_run run; /* its `need` is an enum deltac_need */
	__u64 run_limit;
	/* For fast_path.bpf.h: a run's registers, and a copy of the stack from block_start on. */
	struct {
		__u64 address, sp, fp, extra, knows_extra;
		__u64 unchecked_at; /* 0 or 1: the frame of the run that step_call.h must pass */
	} fast;
	__u64 block_start, block_size;
	__u8 block[DELTAC_BLOCK_MARGIN + DELTAC_STACK_BLOCK];

	__u64 versions[DELTAC_CACHED_MAPPINGS]; /* `version` when each was read */
	struct deltac_cached_mapping mappings[DELTAC_CACHED_MAPPINGS];
	__u8 hints[DELTAC_MAPPING_HINTS]; /* by address: the mapping that it was last found in */
	struct deltac_mapping_search search;
	struct deltac_runtime_finder finder;
	struct deltac_runtimes runtimes;
	/* For span.bpf.h. */
	struct deltac_span span;
	struct {
		__u64 count, state, began_ns, has_span;
	} tracers;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_scratch));
	__uint(max_entries, DELTAC_LANES);
} deltac_scratch SEC(".maps") DELTAC_WEAK;

/* NULL for the slot -1. */
DELTAC_INLINE struct deltac_scratch *deltac_scratch_at(__u32 slot)
{
	return bpf_map_lookup_elem(&deltac_scratch, &slot);
}

/* Returns the slot that it has claimed, or -1. */
DELTAC_GLOBAL int deltac_claim_scratch(void)
{
	struct deltac_scratch *s;
	__u32 slot;

	for (slot = 0; slot < DELTAC_LANES; slot++) {
		s = deltac_scratch_at(slot);
		if (s && !__sync_val_compare_and_swap(&s->is_busy, 0, 1)) {
			s->walk.slot = slot;
			return (int)slot;
		}
	}
	return -1;
}

DELTAC_INLINE void deltac_release_scratch(struct deltac_scratch *s)
{
	/* Only this CPU uses the slot, so the compiler's order is all that matters. */
	__asm__ volatile("" ::: "memory");
	s->is_busy = 0;
}

DELTAC_INLINE __u64 deltac_mapping_index(__u64 index)
{
	DELTAC_OPAQUE(index);
	return index % DELTAC_CACHED_MAPPINGS;
}

DELTAC_INLINE struct deltac_cached_mapping *deltac_cached_mapping_at(struct deltac_scratch *s,
								     __u64 index)
{
	return &s->mappings[deltac_mapping_index(index)];
}

/* The mapping of the frame that the last step has left, or that the next one will. */
DELTAC_INLINE struct deltac_mapping *deltac_current_mapping(struct deltac_scratch *s)
{
	return &deltac_cached_mapping_at(s, s->current_mapping)->mapping;
}

#endif
