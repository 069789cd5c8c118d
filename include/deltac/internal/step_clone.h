/* SPDX-License-Identifier: MIT */
/*
 * Part of step.h: the rule for the instructions just after clone. Parent and child
 * both run them, on different stacks, so no row can be true there. The call's result
 * tells them apart: the child is a root, and the parent still has the rule from
 * before the call. Such code is known by the child's own part, which follows it and
 * has the rule "stop".
 */
#ifndef DELTAC_STEP_CLONE_H
#define DELTAC_STEP_CLONE_H

#include <deltac/internal/walk.h>

/* A thread that was read through /proc while it slept has only its call's arguments. */
DELTAC_INLINE int deltac_is_asleep(const struct deltac_walk *w)
{
	return !deltac_knows(w, DELTAC_ARCH(w->arch, syscall_scratch));
}

/* For an exact frame with all its registers: might deltac_rule_after_clone make it a root? */
DELTAC_INLINE int deltac_may_be_clone_child(struct deltac_walk *w)
{
	return !*deltac_register(w, DELTAC_ARCH(w->arch, result)) &&
	       DELTAC_ARCH_CALL(w->arch, after_clone, w);
}

/* Corrects w->rule if the innermost frame is in such code. Returns 0, or an enum deltac_end. */
DELTAC_INLINE int deltac_rule_after_clone(struct deltac_walk *w)
{
	int is_child, has_rule;
	__u64 after, places;

	after = deltac_is_asleep(w) ? w->pc : DELTAC_ARCH_CALL(w->arch, after_clone, w);
	is_child = !deltac_is_asleep(w) && !*deltac_register(w, DELTAC_ARCH(w->arch, result));
	has_rule = w->rule.kind != DELTAC_NONE && w->rule.reason != DELTAC_WHY_STACK_SWITCH;
	if (!after || (has_rule && (!is_child || w->rule.kind != DELTAC_FRAME)))
		return 0;
	places = DELTAC_ARCH(w->arch, clone_child_places);
	for (__u64 i = 0; i < places && w->rule.kind != DELTAC_STOP; i++)
		deltac_find_rule(w, after + DELTAC_CLONE_CHILD_AT + 16 * i);
	if (w->rule.kind != DELTAC_STOP)
		return deltac_find_rule(w, w->pc);
	/* An FDE may end before the system call instruction, which has at least 2 bytes. */
	return is_child ? 0 : deltac_find_rule(w, after - 3);
}

#endif
