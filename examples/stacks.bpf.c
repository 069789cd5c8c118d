/* The BPF half of stacks.c: sends the stack at each hit of a uprobe. */
#include <linux/bpf.h>

#include <deltac/trace.bpf.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 24);
} stacks SEC(".maps");

SEC("uprobe")
int on_call(void *context)
{
	struct deltac_trace *trace = bpf_ringbuf_reserve(&stacks, sizeof(*trace), 0);

	if (trace) {
		deltac_trace(trace, DELTAC_FOLLOW_FP);
		bpf_ringbuf_submit(trace, 0);
	}
	return 0;
}
