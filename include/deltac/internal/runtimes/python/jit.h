/* SPDX-License-Identifier: MIT */
/*
 * Part of python.h: rules for the code of CPython's JIT on x86-64. The interpreter's loop calls a
 * "shim", which saves registers and calls an executor. That is a chain of stencils, each of which
 * makes and drops a small frame of its own, and the last returns to the shim. Python's frames are
 * kept as without the JIT, so they are the loop's.
 *
 * 3.13, 3.14	Each executor begins a page with its own copy of the shim. Stencils use fp freely
 *		and nothing records their frames, so the stack is searched for the return into a
 *		shim. A stale one may lie there too, and then there is no rule.
 * 3.15 on	The shim is _PyJIT_Entry, in the file, and fp is that function's throughout.
 */
#ifndef DELTAC_PYTHON_JIT_H
#define DELTAC_PYTHON_JIT_H

#include <deltac/internal/runtimes/python/layout.h>

#define DELTAC_PYTHON_JIT_CLAIM (DELTAC_HAS_RULE | DELTAC_IS_HIDDEN)
#define DELTAC_PYTHON_PAGE_BYTES 4096
#define DELTAC_PYTHON_MAX_EXECUTOR_PAGES 64
#define DELTAC_PYTHON_MAX_SHIM_BYTES 256
#define DELTAC_PYTHON_MAX_STENCIL_WORDS 24
#define DELTAC_PYTHON_MAX_LOOP_FRAME 4096

/*
 * 3.14's shim pushes r15, r14, r13, r12 and rbx. 3.13's pushes rbp before those, and a word of
 * padding after them. Here are the first and the last 8 bytes of each, and how many words it has on
 * the stack: a hex digit for each offset from its start, and for each distance from its end.
 */
#define DELTAC_PYTHON_SHIM(it, in_13, in_14) ((it)->runtime.version == 13 ? (in_13) : (in_14))
#define DELTAC_PYTHON_SHIM_START(it) \
	DELTAC_PYTHON_SHIM(it, 0x4155415641574155ULL, 0x5441554156415741ULL)
#define DELTAC_PYTHON_SHIM_END(it) \
	DELTAC_PYTHON_SHIM(it, 0xc35d5f415e415d41ULL, 0xc35f415e415d415cULL)
#define DELTAC_PYTHON_SHIM_PUSHES(it) \
	DELTAC_PYTHON_SHIM(it, 0x7777765040302010ULL, 0x5555555403020100ULL)
#define DELTAC_PYTHON_SHIM_POPS(it) \
	DELTAC_PYTHON_SHIM(it, 0x7000650403020100ULL, 0x5555554030201000ULL)
#define DELTAC_PYTHON_SHIM_WORDS(it) DELTAC_PYTHON_SHIM(it, 7ULL, 5ULL)

DELTAC_INLINE __u64 deltac_python_digit(__u64 digits, __u64 index)
{
	return digits >> 4 * (index < 15 ? index : 15) & 15;
}

DELTAC_INLINE int deltac_python_has_shim(struct deltac_iter *it, __u64 address)
{
	return deltac_word_at(it, address - address % DELTAC_PYTHON_PAGE_BYTES) ==
	       DELTAC_PYTHON_SHIM_START(it);
}

/* For a frame whose return address lies so many bytes above sp. */
DELTAC_INLINE int deltac_python_set_rule(struct deltac_walk *w, __u64 bytes, int fp_place,
					 int fp_offset)
{
	w->rule.kind = DELTAC_FRAME;
	w->rule.source = DELTAC_FROM_INFERENCE;
	w->rule.cfa.reg = DELTAC_X86_64_SP;
	w->rule.cfa.offset = (__s32)bytes + 8;
	w->rule.ra.place = DELTAC_AT_CFA;
	w->rule.ra.offset = -8;
	w->rule.fp.place = fp_place;
	w->rule.fp.offset = fp_offset;
	w->rule.extra.place = DELTAC_UNDEFINED;
	return DELTAC_PYTHON_JIT_CLAIM;
}

/* Shifts a byte of the block into it->word, until the shim's end is there. */
static inline long deltac_python_pass_shim(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	it->word = it->word >> 8 | deltac_block_field(it, index) << 56;
	deltac_python_state(it)->jit.slot = index + 1;
	return it->word == DELTAC_PYTHON_SHIM_END(it);
}

DELTAC_GLOBAL int deltac_python_rule_in_shim(struct deltac_iter *it, struct deltac_walk *w)
{
	struct deltac_iter_loop loop = { it };
	__u64 offset, size, pushed, words;

	if (!it || !w || w->pc % DELTAC_PYTHON_PAGE_BYTES >= DELTAC_PYTHON_MAX_SHIM_BYTES ||
	    !deltac_python_has_shim(it, w->pc) ||
	    deltac_fetch_block(it, DELTAC_PYTHON_MAX_SHIM_BYTES,
			       w->pc - w->pc % DELTAC_PYTHON_PAGE_BYTES))
		return 0;
	DELTAC_LOOP(DELTAC_PYTHON_MAX_SHIM_BYTES, deltac_python_pass_shim, &loop);
	offset = w->pc % DELTAC_PYTHON_PAGE_BYTES;
	size = deltac_python_state(it)->jit.slot;
	if (it->word != DELTAC_PYTHON_SHIM_END(it) || offset >= size)
		return 0;
	pushed = deltac_python_digit(DELTAC_PYTHON_SHIM_PUSHES(it), offset);
	words = deltac_python_digit(DELTAC_PYTHON_SHIM_POPS(it), size - offset);
	words = pushed < words ? pushed : words;
	return it->runtime.version == 13 && words
		       ? deltac_python_set_rule(w, 8 * words, DELTAC_AT_CFA, -16)
		       : deltac_python_set_rule(w, 8 * words, DELTAC_SAME, 0);
}

/* Counts a word of the stack, which is in the block, if it is the return into a called shim. */
static inline long deltac_python_try_slot(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	const struct deltac_python_layout *offsets = deltac_python_layout(it);
	struct deltac_python_jit *jit = &deltac_python_state(it)->jit;
	const __u64 address = deltac_block_field(it, 8ULL * index);
	const __u64 caller = deltac_block_field(it, 8 * (index + DELTAC_PYTHON_SHIM_WORDS(it) + 1));

	if ((jit->sp + 8ULL * index) % 16 == 8 &&
	    caller - it->bias - offsets->code_start < offsets->code_end - offsets->code_start &&
	    address % DELTAC_PYTHON_PAGE_BYTES < DELTAC_PYTHON_MAX_SHIM_BYTES &&
	    deltac_python_has_shim(it, address) && (__u8)deltac_word_at(it, address - 5) == 0xe8) {
		jit->matches++;
		jit->slot = 8ULL * index;
	}
	return 0;
}

/* Returns 1, with its offset from sp in jit.slot, if the stack has just one such word. */
DELTAC_GLOBAL int deltac_python_find_slot(struct deltac_iter *it, struct deltac_walk *w)
{
	struct deltac_iter_loop loop = { it };

	if (!it || !w || deltac_read(w, it->block, sizeof(it->block), w->regs[DELTAC_X86_64_SP]))
		return 0;
	deltac_python_state(it)->jit =
		(struct deltac_python_jit){ w->pc, w->regs[DELTAC_X86_64_SP], 0, 0 };
	DELTAC_LOOP(DELTAC_PYTHON_MAX_STENCIL_WORDS, deltac_python_try_slot, &loop);
	return deltac_python_state(it)->jit.matches == 1;
}

static inline long deltac_python_try_page(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	return deltac_python_has_shim(it, deltac_python_state(it)->jit.page -
						  (__u64)index * DELTAC_PYTHON_PAGE_BYTES);
}

/* Code of another JIT, which an executor has called, has that return address above it too. */
DELTAC_GLOBAL int deltac_python_is_in_executor(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };

	if (!it)
		return 0;
	DELTAC_LOOP(DELTAC_PYTHON_MAX_EXECUTOR_PAGES, deltac_python_try_page, &loop);
	return it->word == DELTAC_PYTHON_SHIM_START(it);
}

/* Steps over the stencil's frame and the shim's at once. The block has the stack. */
DELTAC_GLOBAL int deltac_python_rule_in_stencil(struct deltac_iter *it, struct deltac_walk *w)
{
	__u64 slot, bytes, cfa, pushed, fp;
	int place = DELTAC_UNDEFINED;

	if (!it || !w)
		return 0;
	slot = deltac_python_state(it)->jit.slot;
	bytes = slot + 8 * (DELTAC_PYTHON_SHIM_WORDS(it) + 1);
	if (it->runtime.version == 13)
		return deltac_python_set_rule(w, bytes, DELTAC_AT_CFA, -16);
	/*
	 * The loop's fp is still in its register, or is the stencil's first word. It matters only
	 * if the loop keeps a frame pointer, and then it is the one of these that points into that
	 * frame.
	 */
	cfa = w->regs[DELTAC_X86_64_SP] + bytes + 8;
	fp = w->regs[DELTAC_X86_64_FP];
	pushed = slot ? deltac_block_field(it, slot - 8) : fp;
	if (deltac_knows(w, DELTAC_X86_64_FP) && fp - cfa < DELTAC_PYTHON_MAX_LOOP_FRAME) {
		if (pushed == fp || pushed - cfa >= DELTAC_PYTHON_MAX_LOOP_FRAME)
			place = DELTAC_SAME;
	} else if (slot && pushed - cfa < DELTAC_PYTHON_MAX_LOOP_FRAME) {
		return deltac_python_set_rule(w, bytes, DELTAC_AT_CFA, (int)(slot - bytes) - 16);
	}
	return deltac_python_set_rule(w, bytes, place, 0);
}

DELTAC_GLOBAL int deltac_python_rule_by_fp(struct deltac_iter *it, struct deltac_walk *w)
{
	__u64 slot;

	if (!it || !w || !deltac_python_layout(it)->jit_return ||
	    !deltac_knows(w, DELTAC_X86_64_FP))
		return 0;
	slot = w->regs[DELTAC_X86_64_FP] - deltac_python_layout(it)->jit_return_below_fp;
	if (slot - w->regs[DELTAC_X86_64_SP] >= sizeof(it->block) ||
	    deltac_peek(w, slot) != it->bias + deltac_python_layout(it)->jit_return)
		return 0;
	return deltac_python_set_rule(w, slot - w->regs[DELTAC_X86_64_SP], DELTAC_SAME, 0);
}

DELTAC_INLINE int deltac_python_rule_in_jit(struct deltac_iter *it, struct deltac_walk *w)
{
	if (it->runtime.version < 13 || w->arch != DELTAC_ARCH_X86_64 ||
	    !deltac_knows(w, DELTAC_X86_64_SP))
		return 0;
	if (it->runtime.version >= 15)
		return deltac_python_rule_by_fp(it, w);
	return deltac_python_rule_in_shim(it, w)
		       ?: deltac_python_find_slot(it, w) && deltac_python_is_in_executor(it)
			  ? deltac_python_rule_in_stencil(it, w)
			  : 0;
}

#endif
