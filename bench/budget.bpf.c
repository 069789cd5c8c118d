/*
 * Programs for budget.c. CALL_bytes_N makes one of deltac's calls with N bytes of stack of its own,
 * and CALL_frames_N from its Nth call frame.
 */
#include <linux/bpf.h>

#define DELTAC_NO_PINNING
#include <deltac/trace.bpf.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_trace));
} stacks SEC(".maps");

struct deltac_trace room;

#define CALL_stackid(ctx) deltac_get_stackid(ctx, &stacks, BPF_F_USER_STACK)
#define CALL_stack(ctx) deltac_get_stack(ctx, &room, 1024, BPF_F_USER_STACK)
#define CALL_trace(ctx) deltac_trace(&room, DELTAC_FOLLOW_FP)
#define CALL_trace_id(ctx) deltac_trace_id(&stacks, DELTAC_FOLLOW_FP)
#define CALL_interpreted(ctx) deltac_trace_id(&stacks, DELTAC_INTERPRETED)

#define WITH_BYTES(call, bytes)                           \
	SEC("uprobe") int call##_bytes_##bytes(void *ctx) \
	{                                                 \
		volatile __u64 own[(bytes) / 8];          \
                                                          \
		own[0] = 0;                               \
		__asm__ volatile("" : : "r"(own));        \
		return CALL_##call(ctx) + own[0];         \
	}

/* nest_N is what the program with N + 1 frames calls. */
#define WITH_FRAMES(call, frames, inner)                                     \
	SEC("uprobe") int call##_frames_##frames(void *ctx)                  \
	{                                                                    \
		return (int)inner(ctx) + 1;                                  \
	}                                                                    \
	__attribute__((noinline)) static int call##_nest_##frames(void *ctx) \
	{                                                                    \
		return (int)inner(ctx) + 1;                                  \
	}

#define PROGRAMS(call)                               \
	WITH_FRAMES(call, 1, CALL_##call)            \
	WITH_FRAMES(call, 2, call##_nest_1)          \
	WITH_FRAMES(call, 3, call##_nest_2)          \
	WITH_FRAMES(call, 4, call##_nest_3)          \
	WITH_FRAMES(call, 5, call##_nest_4)          \
	SEC("uprobe") int call##_frames_6(void *ctx) \
	{                                            \
		return call##_nest_5(ctx);           \
	}                                            \
	WITH_BYTES(call, 272)                        \
	WITH_BYTES(call, 304)                        \
	WITH_BYTES(call, 336)                        \
	WITH_BYTES(call, 368)                        \
	WITH_BYTES(call, 400)                        \
	WITH_BYTES(call, 432)

PROGRAMS(stackid)
PROGRAMS(stack)
PROGRAMS(trace)
PROGRAMS(trace_id)
PROGRAMS(interpreted)
