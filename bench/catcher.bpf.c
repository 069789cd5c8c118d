/* The BPF half of catcher.c: counts stacks by the probed function's first argument. */
#include <linux/bpf.h>

#include "catcher.h"
#include <deltac/trace.bpf.h>

/* The first argument's place in struct pt_regs on x86-64; on aarch64 it is 0. */
#define RDI_WORD 14

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1 << 17);
	__type(key, struct catch_key);
	__type(value, __u64);
} catches SEC(".maps");

SEC("uprobe")
int on_call(const __u64 *regs)
{
	struct catch_key key = {};
	__u64 zero = 0, *count;

	bpf_probe_read_kernel(&key.serial, 4,
			      regs + (deltac_host_arch() == DELTAC_ARCH_X86_64 ? RDI_WORD : 0));
	deltac_trace(&key.trace, DELTAC_FOLLOW_FP);
	bpf_map_update_elem(&catches, &key, &zero, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&catches, &key);
	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}
