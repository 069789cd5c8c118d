/* SPDX-License-Identifier: MIT */
/*
 * A walk that finds its own mappings, and the scratch space that it runs in: a "lane".
 * A program stays on its CPU, but a perf event can interrupt it and a uprobe's can be
 * preempted, so each CPU has several lanes, and a walk claims one atomically.
 *
 * trace.bpf.h and deltac's profiler build on this. Each defines the two functions that
 * are only declared here. Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_LANE_BPF_H
#define DELTAC_LANE_BPF_H

#ifdef DELTAC_UNWIND_BPF_H
#error "a BPF object can include deltac/trace.bpf.h or deltac/unwind.bpf.h, but not both"
#endif

#include <deltac/span.bpf.h>
#include <deltac/step.h>
/* After bpf_helpers.h, which it needs. */
#include <deltac/interpreter.h>

#ifndef DELTAC_LANES
#define DELTAC_LANES 8
#endif
#define DELTAC_CACHED_SPANS 8

struct deltac_lane {
	__u64 is_busy; /* 64 bits, since BPF without -mcpu=v3 has no narrower atomics */
	__u64 frame;   /* from the last step: a run-time address with flags */
	/* The latest spans of this walk. No address is remembered from one walk to the next. */
	struct deltac_span spans[DELTAC_CACHED_SPANS];
	__u32 spans_read, current_span;
	struct deltac_walk walk; /* walk.mapping is the lane's number */
	struct deltac_span_search search;
	/* Only for mixed.bpf.h. */
	struct {
		__u64 group; /* the anchor of the frames that lane->frame runs, or 0 */
		__u32 spans_seen;
		__u8 has_begun;
		__u8 holds_native; /* lane->frame waits until that group has been given */
	} mixing;
	struct deltac_script script;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_lane));
	__uint(max_entries, DELTAC_LANES);
} deltac_lanes SEC(".maps");

/* Sees each span once it is read, and may change it. lane->search.vma is the span's VMA. */
DELTAC_INLINE void deltac_review_span(struct deltac_lane *lane, struct deltac_span *span,
				      __u64 address);
/* Sets the rule at an ELF address of a span that has a table. Returns 0, or an enum deltac_end. */
DELTAC_INLINE int deltac_span_rule(const struct deltac_span *span, __u64 address,
				   struct deltac_rule *rule);

/* Claims a lane, and starts its walk at the thread's user registers. Returns its number, or -1. */
DELTAC_APART int deltac_claim_lane(int flags)
{
	struct task_struct___deltac *task = deltac_current_task();
	struct mm_struct___deltac *mm = BPF_CORE_READ(task, mm);
	struct deltac_lane *lane = NULL;
	__u32 number = 0;

	for (__u32 i = 0; i < DELTAC_LANES && !lane; i++) {
		number = i;
		lane = bpf_map_lookup_elem(&deltac_lanes, &number);
		if (lane && __sync_val_compare_and_swap(&lane->is_busy, 0, 1))
			lane = NULL;
	}
	if (!lane)
		return -1;
	lane->walk.mapping = number;
	lane->spans_read = lane->current_span = 0;
	lane->spans[0].start = lane->spans[0].end = 0;
	lane->search.vma.mm = (__u64)mm;
	if (deltac_host_arch() < 0)
		lane->walk.end = DELTAC_END_UNSUPPORTED;
	else
		deltac_start_walk(&lane->walk, mm, deltac_host_arch(), flags);
	return (int)number;
}

/* NULL for the number -1. */
DELTAC_INLINE struct deltac_lane *deltac_lane_at(__u32 number)
{
	return bpf_map_lookup_elem(&deltac_lanes, &number);
}

DELTAC_INLINE void deltac_release_lane(struct deltac_lane *lane)
{
	/* Only this CPU uses the lane, so the compiler's order is all that matters. */
	__asm__ volatile("" ::: "memory");
	lane->is_busy = 0;
}

/* The span of the frame that the last step stored, or that the next one will. */
DELTAC_INLINE struct deltac_span *deltac_current_span(struct deltac_lane *lane)
{
	__u64 index = lane->current_span;

	DELTAC_OPAQUE(index);
	return &lane->spans[index % DELTAC_CACHED_SPANS];
}

/* Makes the span around the walk's pc current, from the cache or else from the kernel. */
DELTAC_APART int deltac_change_span(struct deltac_lane *lane)
{
	struct deltac_span *span;
	__u64 address;

	if (!lane)
		return 0;
	address = lane->walk.pc - !lane->walk.is_exact;
	for (__u32 i = 0; i < DELTAC_CACHED_SPANS && i < lane->spans_read; i++) {
		lane->current_span = i;
		if (deltac_span_holds(&lane->spans[i], address))
			return 0;
	}
	lane->current_span = lane->spans_read++;
	span = deltac_current_span(lane);
	deltac_read_span(&lane->search, span, address);
	if (!lane->search.vma.file && !span->flags && deltac_leave_uprobe(&lane->walk)) {
		address = lane->walk.pc - !lane->walk.is_exact;
		deltac_read_span(&lane->search, span, address);
	}
	deltac_review_span(lane, span, address);
	return 0;
}

/* walk.h asks for this. A step looks only near its pc, so the current span is enough. */
DELTAC_APART int deltac_find_rule(struct deltac_walk *w, __u64 address)
{
	struct deltac_lane *lane = w ? deltac_lane_at(w->mapping) : NULL;
	const struct deltac_span *span;

	if (!w || !lane)
		return DELTAC_END_BUSY;
	__builtin_memset(&w->rule, 0, sizeof(w->rule));
	span = deltac_current_span(lane);
	if (!deltac_span_holds(span, address))
		return DELTAC_END_NO_MAPPING;
	if (span->failure || !(span->flags & DELTAC_INODE_HAS_TABLE))
		return span->failure;
	return deltac_span_rule(span, address - span->bias, &w->rule);
}

/* How far the CFA is above sp at an address of the current span; 0 for any other rule. */
DELTAC_INLINE int deltac_frame_size(struct deltac_walk *w, __u64 address)
{
	const struct deltac_cfa *cfa = &w->rule.cfa;

	return !deltac_find_rule(w, address) && w->rule.kind == DELTAC_FRAME &&
			       cfa->form == DELTAC_CFA_REGISTER && cfa->reg == deltac_sp_number(w)
		       ? cfa->offset
		       : 0;
}

/* Is the word at sp the value of some register, as it is just after a push? */
DELTAC_INLINE int deltac_may_have_pushed(struct deltac_walk *w)
{
	__u64 top;

	if (deltac_read(w, &top, sizeof(top), *deltac_register(w, deltac_sp_number(w))))
		return 1;
	for (int i = 0; i < 32; i++)
		if (w->regs[i] == top && deltac_knows(w, i))
			return 1;
	return 0;
}

/*
 * A sample can come between a uprobe's int3 and the moment when the kernel moves the pc back
 * to it. If the int3 has replaced a push of one byte, the rule at the pc counts on a push that
 * has not run, and would give a false caller. The pc is the same once the kernel has emulated
 * the push, so the stack must tell the two apart.
 */
DELTAC_INLINE void deltac_rewind_breakpoint(struct deltac_lane *lane)
{
	struct deltac_walk *w = &lane->walk;
	int before;

	if (deltac_may_have_pushed(w))
		return;
	deltac_change_span(lane);
	before = deltac_frame_size(w, w->pc - 1);
	if (before && deltac_frame_size(w, w->pc) == before + 8)
		w->pc--;
}

/* Call this before the first step. It allows for what uprobes do to the thread's registers. */
DELTAC_APART int deltac_correct_first_frame(struct deltac_lane *lane)
{
	struct deltac_walk *w;
	__u64 code;

	if (!lane || lane->walk.end)
		return 0;
	w = &lane->walk;
	code = deltac_word(w, w->pc - sizeof(code));
	deltac_rewind_red_zone_skip(w, code);
	if (DELTAC_ARCH_CALL(w->arch, ends_in_call, code) && deltac_is_in_uretprobe(w))
		w->has_returned = 1;
	else if (DELTAC_ARCH_CALL(w->arch, ends_in_breakpoint, code >> 48))
		deltac_rewind_breakpoint(lane);
	return 0;
}

/* As deltac_step, with the frame in lane->frame and its span as the current one. */
DELTAC_INLINE int deltac_lane_step(struct deltac_lane *lane)
{
	struct deltac_walk *w = &lane->walk;

	if (deltac_may_be_trampoline(w))
		deltac_leave_uprobe(w);
	if (!deltac_span_holds(deltac_current_span(lane), w->pc - !w->is_exact))
		deltac_change_span(lane);
	return deltac_step(w, &lane->frame);
}

#endif
