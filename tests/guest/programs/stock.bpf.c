/* Takes stacks in many ways with the kernel's helpers, and knows nothing of deltac. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "stock.h"

char licence[] SEC("license") = "Dual MIT/GPL";

#define STACK_MAP(name, entries, bytes, flags)          \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_STACK_TRACE); \
		__uint(max_entries, entries);           \
		__uint(key_size, 4);                    \
		__uint(value_size, bytes);              \
		__uint(map_flags, flags);               \
	} name SEC(".maps")

STACK_MAP(first, 1024, 8 * STOCK_FRAMES, 0);
STACK_MAP(second, 1024, 8 * STOCK_FRAMES, 0);
STACK_MAP(tiny, 1, 8 * STOCK_FRAMES, 0);
STACK_MAP(build_ids, 1024, sizeof(struct bpf_stack_build_id), BPF_F_STACK_BUILD_ID);

struct results results;

struct task_struct___stock {
	struct task_struct___stock *real_parent;
	int tgid;
} __attribute__((preserve_access_index));

SEC("raw_tp")
int tail_called(void *ctx)
{
	results.tail_called_id = bpf_get_stackid(ctx, &first, BPF_F_USER_STACK);
	return 0;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, 4);
	__array(values, int(void *));
} jumps SEC(".maps") = { .values = { tail_called } };

__attribute__((noinline)) int parent_of_current(void)
{
	struct task_struct___stock *task = (void *)bpf_get_current_task();

	return BPF_CORE_READ(task, real_parent, tgid);
}

static long in_loop(__u32 pass, void **ctx)
{
	results.looped_id = bpf_get_stackid(*ctx, &second, BPF_F_USER_STACK | 1);
	return 0;
}

SEC("raw_tp")
int various(void *ctx)
{
	void *context = ctx;

	results.first_id = bpf_get_stackid(ctx, &first, results.flags);
	results.second_id = bpf_get_stackid(ctx, &second, BPF_F_USER_STACK);
	results.kernel_id = bpf_get_stackid(ctx, &first, results.flags & ~BPF_F_USER_STACK);
	results.build_ids_id = bpf_get_stackid(ctx, &build_ids, BPF_F_USER_STACK);
	results.bytes = bpf_get_stack(ctx, results.stack, sizeof(results.stack), results.flags);
	results.kernel_bytes =
		bpf_get_stack(ctx, results.kernel_stack, sizeof(results.kernel_stack), 0);
	results.parent = parent_of_current();
	bpf_loop(2, in_loop, &context, 0);
	return 0;
}

SEC("raw_tp")
int tail_calling(void *ctx)
{
	if (bpf_get_stackid(ctx, &first, BPF_F_USER_STACK) >= 0)
		bpf_tail_call(ctx, &jumps, 0);
	return 0;
}

struct timed {
	struct bpf_timer timer;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct timed);
} timers SEC(".maps");

static int on_timer(void *map, __u32 *key, struct timed *value)
{
	return 0;
}

/* It is never attached. The verifier takes a timer only from a program whose BTF is right. */
SEC("tp_btf/sys_enter")
int with_timer(void *ctx)
{
	struct timed *value = bpf_map_lookup_elem(&timers, &(__u32){ 0 });

	if (value && bpf_get_stackid(ctx, &first, BPF_F_USER_STACK) >= 0)
		bpf_timer_set_callback(&value->timer, on_timer);
	return 0;
}

/* Its second stack finds the map full. */
SEC("?raw_tp")
int crowded(void *ctx)
{
	bpf_get_stackid(ctx, &tiny, BPF_F_USER_STACK | BPF_F_REUSE_STACKID | 1);
	results.other_id = bpf_get_stackid(ctx, &tiny, BPF_F_USER_STACK | BPF_F_REUSE_STACKID);
	return 0;
}

/* It leaves the walker no room on the BPF stack of Linux 6.1. */
SEC("?raw_tp")
int large(void *ctx)
{
	volatile __u64 own[63];

	own[0] = 0;
	__asm__ volatile("" : : "r"(own));
	results.other_id = bpf_get_stackid(ctx, &first, BPF_F_USER_STACK);
	return (int)own[0];
}

/* It has a jump over its calls that only just reaches. */
SEC("?raw_tp")
int distant(void *ctx)
{
	__u64 count = results.flags;

	if (!count)
		return 0;
#pragma unroll
	for (int i = 0; i < 10; i++)
		results.other_id = bpf_get_stackid(ctx, &first, BPF_F_USER_STACK);
	__asm__ volatile(".rept 32667\n%0 += 1\n.endr" : "+r"(count));
	return 0;
}
