/* Programs for budget.c, which call deltac_trace with ever more stack, or from ever deeper calls.
 */
#include <linux/bpf.h>

#define DELTAC_NO_PINNING
#include <deltac/trace.bpf.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct deltac_trace);
} traces SEC(".maps");

static __always_inline int nest_0(void)
{
	__u32 zero = 0;
	struct deltac_trace *trace = bpf_map_lookup_elem(&traces, &zero);

	return trace ? deltac_trace(trace, DELTAC_FOLLOW_FP) : 0;
}

#define WITH_STACK(bytes)                           \
	SEC("uprobe") int stack_##bytes(void *regs) \
	{                                           \
		volatile __u64 own[(bytes) / 8];    \
                                                    \
		own[0] = 0;                         \
		__asm__ volatile("" : : "r"(own));  \
		return nest_0() + own[0];           \
	}

#define WITH_CALLS(calls, fewer)                                \
	static __attribute__((noinline)) int nest_##calls(void) \
	{                                                       \
		return nest_##fewer() + 1;                      \
	}                                                       \
	SEC("uprobe") int calls_##calls(void *regs)             \
	{                                                       \
		return nest_##calls();                          \
	}

SEC("uprobe")
int calls_0(void *regs)
{
	return nest_0();
}

WITH_CALLS(1, 0)
WITH_CALLS(2, 1)
WITH_CALLS(3, 2)
WITH_CALLS(4, 3)
WITH_CALLS(5, 4)
WITH_CALLS(6, 5)
WITH_CALLS(7, 6)
WITH_STACK(128)
WITH_STACK(160)
WITH_STACK(192)
WITH_STACK(224)
WITH_STACK(256)
WITH_STACK(288)
WITH_STACK(320)
WITH_STACK(352)
WITH_STACK(384)
WITH_STACK(416)
WITH_STACK(448)
