/* The BPF half of walks.c: two programs for each way to a stack, which add up its time. */
#include <linux/bpf.h>

#include <deltac/trace.bpf.h>

#include "walks.h"

#define DEPTH 127

char licence[] SEC("license") = "Dual MIT/GPL";

#define MAP(name, map_type, entries, value_bytes) \
	struct {                                  \
		__uint(type, map_type);           \
		__uint(max_entries, entries);     \
		__uint(key_size, 4);              \
		__uint(value_size, value_bytes);  \
	} name SEC(".maps")

MAP(totals, BPF_MAP_TYPE_ARRAY, 1, sizeof(struct totals));
MAP(outputs, BPF_MAP_TYPE_PERCPU_ARRAY, 1, sizeof(struct deltac_trace));
MAP(kernel_stacks, BPF_MAP_TYPE_STACK_TRACE, 1 << 14, DEPTH * sizeof(__u64));
MAP(stacks, BPF_MAP_TYPE_HASH, 1 << 16, DEPTH * sizeof(__u64));

static __always_inline int add(__u64 start_ns, __u64 walks, __u64 frames)
{
	const __u64 ns = bpf_ktime_get_ns() - start_ns;
	struct totals *sum = bpf_map_lookup_elem(&totals, &(__u32){ 0 });

	if (sum) {
		__sync_fetch_and_add(&sum->ns, ns);
		__sync_fetch_and_add(&sum->walks, walks);
		__sync_fetch_and_add(&sum->frames, frames);
	}
	return 0;
}

/* The first is for BPF_PROG_TEST_RUN, with a number of walks. The second takes one at a sample. */
#define WAY(name, count_frames)                                                          \
	static long name##_once(__u32 index, void **context)                             \
	{                                                                                \
		struct deltac_trace *out = bpf_map_lookup_elem(&outputs, &(__u32){ 0 }); \
		void *ctx = context[0];                                                  \
		long frames = out ? (count_frames) : 0;                                  \
                                                                                         \
		*(volatile long *)&context[1] = frames > 0 ? frames : 0;                 \
		return !ctx;                                                             \
	}                                                                                \
	SEC("raw_tp") int name(__u64 *count)                                             \
	{                                                                                \
		void *context[] = { count, NULL };                                       \
		__u64 start_ns = bpf_ktime_get_ns();                                     \
                                                                                         \
		bpf_loop(*count, name##_once, context, 0);                               \
		return add(start_ns, *count, *count * (__u64)context[1]);                \
	}                                                                                \
	SEC("perf_event") int name##_sampled(void *ctx)                                  \
	{                                                                                \
		void *context[] = { ctx, NULL };                                         \
		__u64 start_ns = bpf_ktime_get_ns();                                     \
                                                                                         \
		name##_once(0, context);                                                 \
		return add(start_ns, 1, (__u64)context[1]);                              \
	}

/* A trace has frames only if it is whole, and a stack's ID counts as one. */
#define WHOLE(flags) (deltac_trace(out, flags) == DELTAC_END_ROOT ? out->depth : 0)

WAY(kernel_stack, bpf_get_stack(ctx, out, DEPTH * sizeof(__u64), BPF_F_USER_STACK) >> 3)
WAY(kernel_stackid, bpf_get_stackid(ctx, &kernel_stacks, BPF_F_USER_STACK) >= 0)
WAY(trace, WHOLE(0))
WAY(interpreted, WHOLE(DELTAC_INTERPRETED))
#ifndef ONLY_TRACES
WAY(stack, deltac_get_stack(ctx, out, DEPTH * sizeof(__u64), BPF_F_USER_STACK) >> 3)
WAY(stackid, deltac_get_stackid(ctx, &stacks, BPF_F_USER_STACK) >= 0)
#endif
