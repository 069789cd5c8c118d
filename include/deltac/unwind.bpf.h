/* SPDX-License-Identifier: MIT */
/*
 * The user stack of the current thread, as run-time addresses with flags, for a program
 * whose loader links libdeltac:
 *
 *	deltac_unwind(stack, DELTAC_FOLLOW_FP);
 *
 * It is the walk of deltac/trace.bpf.h, on maps of any layout, pinned or private. User space calls
 * deltac_maps_bind before it loads the object, and has each file loaded: by
 * deltac_maps_load_file, by deltac_maps_add_process, or in native pins by the command.
 * `stack` is too large for a BPF stack: take it from a map or a ring buffer. Include
 * vmlinux.h or linux/bpf.h first, and declare the licence "Dual MIT/GPL" or another that
 * is compatible with the GPL.
 */
#ifndef DELTAC_UNWIND_BPF_H
#define DELTAC_UNWIND_BPF_H

#ifdef DELTAC_WALKER_BPF_H
#error "include deltac/unwind.bpf.h before deltac/trace.bpf.h"
#endif

#ifndef DELTAC_NO_PINNING
#define DELTAC_NO_PINNING
#endif
#define DELTAC_ANY_LAYOUT
#include <deltac/internal/misses.bpf.h>

/* The current thread group's ID in the loader's PID namespace, or 0 if it has none there. */
DELTAC_GLOBAL int deltac_current_pid(void)
{
	return deltac_config.pid_namespace
		       ? deltac_pid_in(deltac_current_task(), deltac_config.pid_namespace)
		       : (int)(bpf_get_current_pid_tgid() >> 32);
}

DELTAC_INLINE void deltac_put_in_stack(void *stack, __u64 index, __u64 frame,
				       const struct deltac_mapping *mapping)
{
	if (deltac_is_at_most(&index, DELTAC_MAX_FRAMES - 1))
		((struct deltac_stack *)stack)->frames[index] = frame;
}

static long deltac_unwind_pass(__u32 pass, const struct deltac_loop *loop)
{
	return deltac_pass(loop, deltac_put_in_stack, NULL);
}

/* flags are of enum deltac_walk_flag. Returns an enum deltac_end, as stack->walk.end holds. */
DELTAC_INLINE int deltac_unwind(struct deltac_stack *stack, int flags)
{
	struct deltac_scratch *s = deltac_scratch_at(deltac_claim_scratch());

	stack->depth = 0;
	stack->walk.end = DELTAC_END_BUSY;
	if (s) {
		deltac_begin_walk(s, flags & ~DELTAC_INTERPRETED, DELTAC_MAX_FRAMES);
		stack->walk.end = deltac_walk_frames(s, stack, deltac_unwind_pass);
		stack->depth = s->depth;
		deltac_release_scratch(s);
	}
	return (int)stack->walk.end;
}

#endif
