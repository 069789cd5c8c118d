/* SPDX-License-Identifier: MIT */
/*
 * Part of step.h: the rule for a trampoline that only calls a function and returns. Under
 * `-X perf`, CPython copies one into anonymous memory for each Python function. In 3.12 it
 * keeps no frame pointer, and neither may its callee, so no guess gets past it.
 */
#ifndef DELTAC_STEP_TRAMPOLINE_H
#define DELTAC_STEP_TRAMPOLINE_H

#include <deltac/internal/walk.h>

/* Sets w->rule, which is "none", if all the instructions around the pc are a trampoline's. */
DELTAC_GLOBAL int deltac_rule_in_trampoline(struct deltac_walk *w)
{
	__u64 start, first, second;
	__u32 link;
	int state;

	if (!w)
		return 0;
	/* The first trampoline begins a mapping, so each page is read by itself. */
	start = w->pc - DELTAC_WINDOW_BEFORE;
	first = 4096 - start % 4096;
	DELTAC_OPAQUE(first);
	if (first > DELTAC_WINDOW_BYTES)
		first = DELTAC_WINDOW_BYTES;
	second = DELTAC_WINDOW_BYTES - first;
	DELTAC_OPAQUE(second);
	__builtin_memset(w->words, 0, DELTAC_WINDOW_BYTES);
	deltac_read(w, w->words, first, start);
	if (second && second <= DELTAC_WINDOW_BYTES)
		deltac_read(w, (char *)w->words + first, second, start + first);
	state = DELTAC_ARCH_CALL(w->arch, trampoline_state, w->words);
	if (!state)
		return 0;
	link = DELTAC_ARCH(w->arch, link);
	w->rule.kind = DELTAC_FRAME;
	w->rule.source = DELTAC_FROM_INFERENCE;
	w->rule.cfa.reg = deltac_sp_number(w);
	w->rule.fp.place = w->rule.extra.place = DELTAC_SAME;
	if (state == DELTAC_TRAMPOLINE_EMPTY && link != DELTAC_NO_REGISTER) {
		w->rule.ra.place = DELTAC_IN_REG;
		w->rule.ra.reg = link;
		return 0;
	}
	w->rule.cfa.offset = state == DELTAC_TRAMPOLINE_EMPTY ? 8 : 16;
	w->rule.ra.place = DELTAC_AT_CFA;
	w->rule.ra.offset = -8;
	if (state == DELTAC_TRAMPOLINE_RECORD) {
		w->rule.fp.place = DELTAC_AT_CFA;
		w->rule.fp.offset = -16;
	}
	return 0;
}

#endif
