/* SPDX-License-Identifier: MIT */
/*
 * Part of step.h: checking the return address that the rule of an interrupted frame gives. False
 * CFI, as in much hand-written assembly, shows there first: the rule takes a word that the function
 * has pushed, and if that points into code, the walk would go on with a false caller.
 *
 * The check waits for the next step, which has the caller's rule. That step ends the walk if the
 * address follows no call, and nothing else explains it. Code that cannot be read, or that has no
 * rules, gets no verdict.
 */
#ifndef DELTAC_STEP_CALL_H
#define DELTAC_STEP_CALL_H

#include <deltac/internal/step_frame.h>

/* Enough nops and prefixes for the 15 bytes that align a label. */
#define DELTAC_MAX_PADDING_PIECES 16

#define DELTAC_MAY_RETURN_HERE (-1)

/*
 * Drops the check if w->rule, which lies beside the pc, is one to which no call need lead. The
 * kernel, threads and coroutines plant return addresses, and Go injects calls at any instruction.
 * A rule without a source is "none", or is from an OpenTelemetry layout, which cannot show this.
 */
DELTAC_INLINE void deltac_excuse_by_rule(struct deltac_walk *w)
{
	const struct deltac_rule *rule = &w->rule;

	if (rule->kind == DELTAC_SIGNAL || rule->kind == DELTAC_STOP ||
	    rule->hint == DELTAC_HINT_COROUTINE || rule->source == DELTAC_FROM_GO ||
	    rule->source == DELTAC_FROM_NOWHERE)
		w->is_unchecked = 0;
}

/*
 * Looks at the instruction that ends at an address. Returns DELTAC_MAY_RETURN_HERE, or the size of
 * padding that may follow a jump, or 0. Where the pc has no rule before it, it begins a function.
 */
DELTAC_GLOBAL int deltac_look_back(struct deltac_walk *w, __u64 address)
{
	int has_frame;
	__u64 code;

	if (!w || deltac_read(w, w->words, 8, address - 8))
		return DELTAC_MAY_RETURN_HERE;
	code = w->words[0];
	if (DELTAC_ARCH_CALL(w->arch, ends_in_call, code) ||
	    DELTAC_ARCH_CALL(w->arch, ends_in_probed_call, code))
		return DELTAC_MAY_RETURN_HERE;
	if (w->rule.kind == DELTAC_NONE)
		return 0;
	has_frame = w->rule.cfa.reg != deltac_sp_number(w) ||
		    w->rule.cfa.offset != (__s32)deltac_pushed_by_call(w);
	return DELTAC_ARCH_CALL(w->arch, ends_in_jump, code, has_frame)
		       ? DELTAC_MAY_RETURN_HERE
		       : DELTAC_ARCH_CALL(w->arch, padding_at_end, code);
}

/* For an unchecked frame whose rule is in w->rule: 1 if nothing can have left its pc to return to.
 */
DELTAC_GLOBAL int deltac_is_false_return(struct deltac_walk *w)
{
	__u64 address;
	int found = 1, i;

	if (!w)
		return 0;
	address = w->pc;
	if (address & (DELTAC_ARCH(w->arch, instruction_align) - 1))
		return 1;
	for (i = 0; i < DELTAC_MAX_PADDING_PIECES && found > 0; i++, address -= found)
		found = deltac_look_back(w, address);
	return found == 0;
}

#endif
