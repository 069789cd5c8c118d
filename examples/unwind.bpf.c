/* The BPF half of unwind.c: sends one process's stack at a uprobe or a system call. */
#include <linux/bpf.h>

#include <deltac/unwind.bpf.h>

char licence[] SEC("license") = "Dual MIT/GPL";

const volatile int wanted_pid SEC(".rodata.pid") = 0;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} stacks SEC(".maps");

static __always_inline int send_stack(void)
{
	struct deltac_stack *stack;

	if (deltac_current_pid() != wanted_pid)
		return 0;
	stack = bpf_ringbuf_reserve(&stacks, sizeof(*stack), 0);
	if (stack) {
		deltac_unwind(stack, DELTAC_FOLLOW_FP);
		bpf_ringbuf_submit(stack, 0);
	}
	return 0;
}

SEC("uprobe")
int on_call(void *context)
{
	return send_stack();
}

SEC("tracepoint/raw_syscalls/sys_enter")
int on_system_call(void *context)
{
	return send_stack();
}
