/* SPDX-License-Identifier: MIT */
/*
 * Part of step.h: getting from a thread's system stack, on which Go's runtime runs
 * as goroutine g0, back to the goroutine that it left. No rule can say how, so a
 * rule's hint selects one of the runtime's records of the switch.
 */
#ifndef DELTAC_STEP_GO_H
#define DELTAC_STEP_GO_H

#include <deltac/internal/walk.h>

/* Offsets in Go's runtime.g and runtime.m, from Go 1.18 on. */
enum deltac_go_offset {
	DELTAC_GO_STACK_HI = 8,
	DELTAC_GO_M = 48,
	DELTAC_GO_SCHED_SP = 56,
	DELTAC_GO_SCHED_PC = 64,
	/* These lie a word lower in releases whose runtime.gobuf has no `ret`. */
	DELTAC_GO_SCHED_LR = 96,
	DELTAC_GO_SCHED_BP = 104,
	DELTAC_GO_CURG = 192,
};

/*
 * Leaves in words[0] the goroutine for which the thread is on its system stack. Returns how
 * many bytes lower than in enum deltac_go_offset the last three fields lie, or -1 on failure.
 * Go code keeps the current g in a register, but other code may not, so the value is checked:
 * the g0 of its m must have saved an sp just above this frame's.
 */
DELTAC_GLOBAL int deltac_find_goroutine(struct deltac_walk *w)
{
	__u64 m, g0, g, sp;

	if (!w)
		return -1;
	sp = *deltac_register(w, deltac_sp_number(w));
	m = deltac_peek(w, *deltac_register(w, DELTAC_ARCH(w->arch, go_g)) + DELTAC_GO_M);
	g0 = deltac_peek(w, m);
	if (!g0 || deltac_peek(w, g0 + DELTAC_GO_M) != m ||
	    deltac_peek(w, g0 + DELTAC_GO_SCHED_SP) - sp > DELTAC_ARCH(w->arch, go_switch_slack))
		return -1;
	for (int shift = 8; shift >= 0; shift -= 8) {
		g = deltac_peek(w, m + DELTAC_GO_CURG - shift);
		if (g != g0 && deltac_peek(w, g + DELTAC_GO_M) == m) {
			w->words[0] = g;
			return shift;
		}
	}
	return -1;
}

/* Moves from morestack to the function whose prologue called it. Returns 0 if it could. */
DELTAC_GLOBAL int deltac_leave_morestack(struct deltac_walk *w)
{
	int shift = deltac_find_goroutine(w);
	__u64 g, sp, pc;
	__u32 link;

	if (!w || shift < 0)
		return 1;
	g = w->words[0];
	sp = deltac_peek(w, g + DELTAC_GO_SCHED_SP);
	pc = deltac_peek(w, g + DELTAC_GO_SCHED_PC);
	if (!sp || !deltac_may_be_code(pc) || deltac_closes_loop(w, sp))
		return 1;
	link = DELTAC_ARCH(w->arch, link);
	if (link != DELTAC_NO_REGISTER)
		*deltac_register(w, link) = deltac_peek(w, g + DELTAC_GO_SCHED_LR - shift);
	*deltac_register(w, deltac_fp_number(w)) = deltac_peek(w, g + DELTAC_GO_SCHED_BP - shift);
	*deltac_register(w, deltac_sp_number(w)) = sp;
	w->known =
		1U << deltac_sp_number(w) | 1U << deltac_fp_number(w) | deltac_register_bit(link);
	w->pc = pc;
	w->is_exact = 0;
	/* If it was preempted, the scheduler may have just made another goroutine current. */
	w->guessed = DELTAC_END_UNSUPPORTED;
	return 0;
}

/* The sp that systemstack or asmcgocall had before it switched, or 0. */
DELTAC_INLINE __u64 deltac_find_go_sp(struct deltac_walk *w)
{
	__u64 sp, g, depth, top;

	if (w->rule.hint == DELTAC_HINT_GO_SYSTEMSTACK)
		return deltac_find_goroutine(w) < 0
			       ? 0
			       : deltac_peek(w, w->words[0] + DELTAC_GO_SCHED_SP);
	/*
	 * A callback into Go can move the goroutine's stack, so asmcgocall saves the
	 * distance from its top. If it did not switch, g is 0 and that slot has sp itself.
	 */
	sp = *deltac_register(w, deltac_sp_number(w));
	g = deltac_peek(w, sp + DELTAC_ARCH(w->arch, go_cgocall_g_at));
	depth = deltac_peek(w, sp + DELTAC_ARCH(w->arch, go_cgocall_depth_at));
	if (!g)
		return depth;
	top = deltac_peek(w, g + DELTAC_GO_STACK_HI);
	return depth && top > depth ? top - depth : 0;
}

/* Moves from systemstack or asmcgocall to its caller. Returns 0 if it could. */
DELTAC_GLOBAL int deltac_leave_system_stack(struct deltac_walk *w)
{
	__u64 sp, pc, fp;

	if (!w)
		return 1;
	sp = deltac_find_go_sp(w);
	/* Both functions have their return address at that sp. */
	pc = deltac_peek(w, sp);
	if (!deltac_may_be_code(pc) || deltac_closes_loop(w, sp))
		return 1;
	if (DELTAC_ARCH(w->arch, go_switch_saves_fp)) {
		fp = deltac_peek(w, sp - 8);
		*deltac_register(w, deltac_fp_number(w)) = fp;
		w->known |= 1U << deltac_fp_number(w);
	}
	*deltac_register(w, deltac_sp_number(w)) = sp + DELTAC_ARCH(w->arch, go_switch_cfa);
	w->known &= 1U << deltac_sp_number(w) | 1U << deltac_fp_number(w);
	w->pc = pc;
	w->is_exact = 0;
	w->guessed = 0;
	return 0;
}

/* Moves from Go's system stack to the goroutine's, by the rule's hint. Returns 0 if it could. */
DELTAC_INLINE int deltac_enter_goroutine(struct deltac_walk *w)
{
	if (!deltac_knows(w, deltac_sp_number(w)))
		return 1;
	if (w->rule.hint == DELTAC_HINT_GO_MORESTACK)
		return deltac_leave_morestack(w);
	return (w->rule.hint != DELTAC_HINT_GO_SYSTEMSTACK &&
		w->rule.hint != DELTAC_HINT_GO_CGOCALL) ||
	       deltac_leave_system_stack(w);
}

#endif
