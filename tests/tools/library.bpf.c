/* The BPF half of library.c, which runs it with BPF_PROG_TEST_RUN. */
#include <linux/bpf.h>

#include <deltac/unwind.bpf.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct deltac_stack);
} stacks SEC(".maps");

SEC("raw_tp")
int walk(void *context)
{
	const __u32 zero = 0;
	struct deltac_stack *stack = bpf_map_lookup_elem(&stacks, &zero);

	return stack ? deltac_unwind(stack, 0) : 0;
}
