/* The BPF half of walks.c. With REGISTERED, it also compiles against the headers of 0.1.0. */
#include <linux/bpf.h>

#ifdef REGISTERED
#include <deltac/unwind.bpf.h>
#define STACK struct deltac_stack
#define WALK deltac_unwind
#else
#include <deltac/trace.bpf.h>
#define STACK struct deltac_trace
#define WALK deltac_trace
#endif

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, STACK);
} stacks SEC(".maps");

static long walk(__u32 index, __u64 *frames)
{
	__u32 zero = 0;
	STACK *stack = bpf_map_lookup_elem(&stacks, &zero);

	if (!stack || WALK(stack, 0) != DELTAC_END_ROOT)
		return 1;
	*frames += stack->depth;
	return 0;
}

/* The context is a number of walks. Returns the frames of those that were whole. */
SEC("raw_tp")
int walk_often(const __u64 *count)
{
	__u64 frames = 0;

	bpf_loop(*count, walk, &frames, 0);
	return (int)frames;
}
