/* The BPF half of mallocs.c: adds up the calls of malloc by their innermost callers. */
#include <linux/bpf.h>

#include "mallocs.h"
#include <deltac/trace.bpf.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, struct deltac_trace);
	__type(value, __u64);
} calls SEC(".maps");

SEC("uprobe")
int on_malloc(void *context)
{
	/* With so few frames, a trace fits on the BPF stack. As a key, it must be zeroed first. */
	struct deltac_trace trace = {};
	__u64 zero = 0, *count;

	deltac_trace(&trace, DELTAC_FOLLOW_FP);
	bpf_map_update_elem(&calls, &trace, &zero, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&calls, &trace);
	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}
