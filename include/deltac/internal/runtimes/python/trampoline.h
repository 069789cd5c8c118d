/* SPDX-License-Identifier: MIT */
/*
 * Part of python.h: the rule for a trampoline that only calls a function and returns. Under
 * `-X perf`, CPython copies one into anonymous memory for each Python function. In 3.12 it
 * keeps no frame pointer, and neither may its callee, so no guess gets past it.
 */
#ifndef DELTAC_PYTHON_TRAMPOLINE_H
#define DELTAC_PYTHON_TRAMPOLINE_H

#include <deltac/internal/runtimes/iter.h>

/* What a trampoline of CPython's has on the stack at one of its instructions. */
enum deltac_trampoline {
	DELTAC_NO_TRAMPOLINE,
	DELTAC_TRAMPOLINE_EMPTY,  /* only what its caller's call has put there */
	DELTAC_TRAMPOLINE_PADDED, /* 8 unused bytes, and the return address */
	DELTAC_TRAMPOLINE_RECORD, /* the caller's fp, and the return address */
};

#define DELTAC_WINDOW_BEFORE 16 /* the pc's offset in a window */
#define DELTAC_WINDOW_BYTES 40

/* The 8 bytes at an offset from a window's pc, which is from -16 to 16. */
DELTAC_INLINE __u64 deltac_window_at(const __u64 *window, int offset)
{
	__u32 at = DELTAC_WINDOW_BEFORE + offset, shift = at % 8 * 8;

	return window[at / 8] >> shift | (shift ? window[at / 8 + 1] << (64 - shift) : 0);
}

/* sub $8, %rsp; call *%rcx; add $8, %rsp; ret */
DELTAC_INLINE int deltac_x86_64_pads_at(const __u64 *window, int offset)
{
	return deltac_window_at(window, offset) == 0x8348d1ff08ec8348ULL &&
	       deltac_window_at(window, offset + 3) >> 40 == 0xc308c4;
}

/* push %rbp; mov %rsp, %rbp; call *%rcx; pop %rbp; ret */
DELTAC_INLINE int deltac_x86_64_pushes_at(const __u64 *window, int offset)
{
	return deltac_window_at(window, offset) == 0xc35dd1ffe5894855ULL;
}

DELTAC_INLINE int deltac_x86_64_trampoline_state(const __u64 *window)
{
	const __u32 endbr64 = 0xfa1e0ff3;

	if (deltac_x86_64_pads_at(window, -4) || deltac_x86_64_pads_at(window, -6))
		return DELTAC_TRAMPOLINE_PADDED;
	if (deltac_x86_64_pushes_at(window, -1) || deltac_x86_64_pushes_at(window, -4) ||
	    deltac_x86_64_pushes_at(window, -6))
		return DELTAC_TRAMPOLINE_RECORD;
	if (deltac_x86_64_pads_at(window, 0) || deltac_x86_64_pads_at(window, -10) ||
	    deltac_x86_64_pushes_at(window, 0) || deltac_x86_64_pushes_at(window, -7) ||
	    ((__u32)deltac_window_at(window, 0) == endbr64 &&
	     (deltac_x86_64_pads_at(window, 4) || deltac_x86_64_pushes_at(window, 4))))
		return DELTAC_TRAMPOLINE_EMPTY;
	return DELTAC_NO_TRAMPOLINE;
}

/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x3; ldp x29, x30, [sp], 16; and then a return */
DELTAC_INLINE int deltac_aarch64_pushes_at(const __u64 *window, int offset)
{
	return deltac_window_at(window, offset) == 0x910003fda9bf7bfdULL &&
	       deltac_window_at(window, offset + 8) == 0xa8c17bfdd63f0060ULL;
}

DELTAC_INLINE int deltac_aarch64_trampoline_state(const __u64 *window)
{
	if (deltac_aarch64_pushes_at(window, -4) || deltac_aarch64_pushes_at(window, -8) ||
	    deltac_aarch64_pushes_at(window, -12))
		return DELTAC_TRAMPOLINE_RECORD;
	return deltac_aarch64_pushes_at(window, 0) || deltac_aarch64_pushes_at(window, -16)
		       ? DELTAC_TRAMPOLINE_EMPTY
		       : DELTAC_NO_TRAMPOLINE;
}

/* Sets w->rule, and returns DELTAC_HAS_RULE, if all the instructions around the pc are a
 * trampoline's. */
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
		return DELTAC_HAS_RULE;
	}
	w->rule.cfa.offset = state == DELTAC_TRAMPOLINE_EMPTY ? 8 : 16;
	w->rule.ra.place = DELTAC_AT_CFA;
	w->rule.ra.offset = -8;
	if (state == DELTAC_TRAMPOLINE_RECORD) {
		w->rule.fp.place = DELTAC_AT_CFA;
		w->rule.fp.offset = -16;
	}
	return DELTAC_HAS_RULE;
}

#endif
