/* SPDX-License-Identifier: MIT */
/*
 * The user stack of the current thread, as run-time addresses, for a program that
 * registers its processes through libdeltac. trace.bpf.h needs no registration.
 *
 *	deltac_unwind(stack, DELTAC_FOLLOW_FP);
 *
 * It works from a perf event, a uprobe or a tracepoint, also inside a system
 * call. `stack` is too large for a BPF stack: take it from a map or a ring
 * buffer. Include vmlinux.h or linux/bpf.h first, and declare the licence
 * "Dual MIT/GPL" or another that is compatible with the GPL. One object serves
 * x86-64 and aarch64. User space calls deltac_maps_bind before it loads the
 * object, and deltac_maps_add_process for each process.
 */
#ifndef DELTAC_UNWIND_BPF_H
#define DELTAC_UNWIND_BPF_H

#include <deltac/lookup.bpf.h>
#include <deltac/step.h>
#include <deltac/uprobe.bpf.h>

/* The executable VMAs of each process that deltac_maps_add_process has registered. */
DELTAC_MAP(deltac_processes, BPF_MAP_TYPE_HASH, 4, sizeof(struct deltac_process));

/* The current thread group's ID in the loader's PID namespace, or 0 if it has none there. */
__attribute__((noinline)) int deltac_current_pid(void)
{
	return deltac_config.pid_namespace
		       ? deltac_pid_in(deltac_current_task(), deltac_config.pid_namespace)
		       : (int)(bpf_get_current_pid_tgid() >> 32);
}

DELTAC_INLINE const struct deltac_code_range *deltac_range_at(const struct deltac_process *process,
							      __u64 index)
{
	return deltac_is_at_most(&index, DELTAC_MAX_MAPPINGS - 1) ? &process->ranges[index] : NULL;
}

/* Finds the VMA by a binary search of the registered ones, and then the rule in its file. */
__attribute__((noinline)) int deltac_find_rule(struct deltac_walk *w, __u64 address)
{
	const struct deltac_process *process;
	const struct deltac_code_range *range;
	__u32 pid;

	if (!w)
		return DELTAC_END_NO_PROCESS;
	__builtin_memset(&w->rule, 0, sizeof(w->rule));
	pid = w->pid;
	process = bpf_map_lookup_elem(&deltac_processes, &pid);
	if (!process || process->stack_top != w->stack_top)
		return DELTAC_END_NO_PROCESS;
	/* Most callers are in the same file as their callee, so try its range first. */
	range = deltac_range_at(process, w->mapping);
	if (!range || address < range->start || address >= range->end) {
		__u32 at = 0, count = process->count;

		for (int i = 0; i < 9 && count > 1; i++) {
			__u32 half = count / 2;

			range = deltac_range_at(process, at + half);
			if (!range)
				return DELTAC_END_NO_MAPPING;
			at += half & deltac_mask_if_not_above(range->start, address);
			count -= half;
		}
		w->mapping = at;
		range = deltac_range_at(process, at);
	}
	if (!range || address < range->start || address >= range->end)
		return DELTAC_END_NO_MAPPING;
	return range->file ? deltac_lookup(range->file, address - range->bias, &w->rule) : 0;
}

/* Sets the walk to the current thread's user registers. Returns the process's cookie, or 0. */
__attribute__((noinline)) int deltac_begin(struct deltac_walk *w, int flags)
{
	struct task_struct___deltac *task = deltac_current_task();
	const struct deltac_process *process;
	__u32 pid = deltac_current_pid();
	__u64 code_start;

	if (!w)
		return 0;
	w->pid = pid;
	w->mapping = 0;
	code_start = deltac_start_walk(w, BPF_CORE_READ(task, mm), deltac_config.arch, flags);
	if (!code_start)
		return 0;
	process = bpf_map_lookup_elem(&deltac_processes, &pid);
	if (process && process->stack_top == w->stack_top && process->code_start == code_start)
		return (int)process->cookie;
	/* The record is missing, or an earlier program's. With ID 0, every look-up fails. */
	w->pid = 0;
	return 0;
}

/* The body of bpf_loop; 1 ends the loop. */
static long deltac_next_frame(__u32 depth, struct deltac_stack **stack)
{
	struct deltac_stack *s = *stack;
	__u64 index = depth;

	if (s->walk.end || !deltac_is_at_most(&index, DELTAC_MAX_FRAMES - 1))
		return 1;
	if (deltac_may_be_trampoline(&s->walk))
		deltac_leave_uprobe(&s->walk);
	if (deltac_step(&s->walk, &s->frames[index]))
		s->depth = index + 1;
	return 0;
}

/* Walks from where deltac_begin left. Returns an enum deltac_end. */
DELTAC_INLINE int deltac_finish(struct deltac_stack *stack)
{
	struct deltac_stack *context = stack;

	stack->depth = 0;
	bpf_loop(DELTAC_MAX_FRAMES, deltac_next_frame, &context, 0);
	if (!stack->walk.end)
		stack->walk.end = DELTAC_END_TOO_DEEP;
	return stack->walk.end;
}

/* flags are of enum deltac_walk_flag. Returns an enum deltac_end. */
DELTAC_INLINE int deltac_unwind(struct deltac_stack *stack, int flags)
{
	deltac_begin(&stack->walk, flags);
	return deltac_finish(stack);
}

#endif
