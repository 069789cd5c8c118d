/* The BPF half of leaks.c: keeps the bytes that are outstanding for each stack. */
#include <linux/bpf.h>
#include <linux/ptrace.h>

/* To find a function's arguments, bpf_tracing.h must know the machine of the header above. */
#ifdef PSR_MODE_EL0t
#define __TARGET_ARCH_arm64
#else
#define __TARGET_ARCH_x86
#endif

#include "leaks.h"
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <deltac/trace.bpf.h>

#define SIGSTOP 19

#define HASH(name, key_type, value_type, entries) \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_HASH);  \
		__uint(max_entries, entries);     \
		__type(key, key_type);            \
		__type(value, value_type);        \
	} name SEC(".maps")

char licence[] SEC("license") = "Dual MIT/GPL";

struct block {
	__s64 stack, bytes;
};

/* A call that has yet to return. */
struct call {
	struct block block, old; /* `old` is the one that realloc keeps if it fails */
	void *old_address;
	void **result; /* where posix_memalign puts the address */
};

HASH(stacks, __u32, struct deltac_trace, MAX_STACKS);
HASH(totals, __s64, struct total, MAX_STACKS + 16);
HASH(blocks, __u64, struct block, 1 << 20); /* by address */
HASH(calls, __u64, struct call, 16384);	    /* by thread */

static void count(__s64 stack, __s64 bytes, __s64 number)
{
	struct total *total;

	bpf_map_update_elem(&totals, &stack, &(struct total){ stack }, BPF_NOEXIST);
	total = bpf_map_lookup_elem(&totals, &stack);
	if (total) {
		__sync_fetch_and_add(&total->bytes, bytes);
		__sync_fetch_and_add(&total->blocks, number);
	}
}

static void track(void *address, const struct block *block)
{
	int error = block->stack < 0 ? 0 : bpf_map_update_elem(&blocks, &address, block, BPF_ANY);

	count(error ?: block->stack, block->bytes, 1);
}

/* Returns whether the block was known, and if so copies it. */
static int forget(void *address, struct block *copy)
{
	const struct block *block = bpf_map_lookup_elem(&blocks, &address);

	if (!block)
		return 0;
	*copy = *block;
	bpf_map_delete_elem(&blocks, &address);
	count(copy->stack, -copy->bytes, -1);
	return 1;
}

/* Where one allocator calls another, the outer call's stack and the inner's result count. */
static __always_inline int enter(__s64 bytes, void *old, void **result)
{
	struct call call = { { deltac_trace_id(&stacks, DELTAC_FOLLOW_FP), bytes },
			     .result = result };
	__u64 thread = bpf_get_current_pid_tgid();

	if (old && forget(old, &call.old) && bytes)
		call.old_address = old;
	bpf_map_update_elem(&calls, &thread, &call, BPF_NOEXIST);
	return 0;
}

SEC("uprobe")
int BPF_KPROBE(on_malloc, __u64 bytes)
{
	return enter(bytes, NULL, NULL);
}

SEC("uprobe")
int BPF_KPROBE(on_calloc, __u64 number, __u64 bytes)
{
	return enter(number * bytes, NULL, NULL);
}

SEC("uprobe")
int BPF_KPROBE(on_realloc, void *old, __u64 bytes)
{
	return enter(bytes, old, NULL);
}

SEC("uprobe")
int BPF_KPROBE(on_memalign, __u64 alignment, __u64 bytes)
{
	return enter(bytes, NULL, NULL);
}

SEC("uprobe")
int BPF_KPROBE(on_posix_memalign, void **result, __u64 alignment, __u64 bytes)
{
	return enter(bytes, NULL, result);
}

SEC("uretprobe")
int BPF_KRETPROBE(on_return, void *address)
{
	__u64 thread = bpf_get_current_pid_tgid();
	const struct call *call = bpf_map_lookup_elem(&calls, &thread);

	if (!call)
		return 0;
	/* posix_memalign returns 0 or an errno, but a malloc within it returns an address. */
	if (call->result && (__u32)(long)address == 0)
		bpf_probe_read_user(&address, sizeof(address), call->result);
	if ((__u64)address >= 4096)
		track(address, &call->block);
	else if (call->old_address)
		track(call->old_address, &call->old);
	bpf_map_delete_elem(&calls, &thread);
	return 0;
}

SEC("uprobe")
int BPF_KPROBE(on_free, void *address)
{
	forget(address, &(struct block){});
	return 0;
}

/* The dynamic loader calls this hook for debuggers when it has mapped files, before they run. */
SEC("uprobe")
int on_new_files(void *context)
{
	bpf_send_signal_thread(SIGSTOP);
	return 0;
}
