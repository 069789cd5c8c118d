/* SPDX-License-Identifier: MIT */
/*
 * From one frame to its caller's. BPF programs and user space compile this same
 * code. Before including it, define where memory and rules come from:
 *
 *	int deltac_read(struct deltac_walk *, void *to, __u32 size, __u64 address);
 *		0 if the target's memory was read
 *	int deltac_find_rule(struct deltac_walk *, __u64 address);
 *		sets walk->rule, which may be "none"; returns 0, or an enum deltac_end
 */
#ifndef DELTAC_STEP_H
#define DELTAC_STEP_H

#include <deltac/stack.h>

/* In BPF these are global functions, which the verifier checks once and not for each path. */
#ifdef __bpf__
#define DELTAC_APART __attribute__((noinline))
#define DELTAC_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))
#else
#define DELTAC_APART static inline
#define DELTAC_OPAQUE(variable) ((void)0)
#endif

#define DELTAC_LOWEST_ADDRESS 4096
#define DELTAC_MAX_GUESSED_FRAME (1U << 20)

DELTAC_INLINE __u32 deltac_sp_number(const struct deltac_walk *w)
{
	return w->aarch64 ? DELTAC_AARCH64_SP : DELTAC_X86_64_SP;
}

DELTAC_INLINE __u32 deltac_fp_number(const struct deltac_walk *w)
{
	return w->aarch64 ? DELTAC_AARCH64_FP : DELTAC_X86_64_FP;
}

DELTAC_INLINE int deltac_knows(const struct deltac_walk *w, __u32 reg)
{
	return w->known >> (reg & 31) & 1;
}

DELTAC_INLINE __u64 *deltac_register(struct deltac_walk *w, __u64 reg)
{
	DELTAC_OPAQUE(reg);
	return &w->regs[reg & 31];
}

/*
 * Takes the registers from words. aarch64 has one order everywhere; x86-64 has
 * one in struct pt_regs, and another in a signal frame.
 */
DELTAC_INLINE void deltac_take_registers(struct deltac_walk *w, int from_signal)
{
	/* The DWARF numbers of the first 15 words, a hex digit each from the right. */
	const __u64 order = from_signal ? 0x2013645fedcba98ULL : 0x5412089ab36cdefULL;

	w->is_exact = 1;
	w->guessed = 0;
	if (w->aarch64) {
		__builtin_memcpy(w->regs, w->words, sizeof(w->regs));
		w->pc = w->words[32];
		w->known = 0xffffffff;
		return;
	}
	for (int i = 0; i < 15; i++)
		w->regs[order >> 4 * i & 15] = w->words[i];
	w->regs[DELTAC_X86_64_SP] = w->words[from_signal ? 15 : 19];
	w->pc = w->words[16];
	w->known = 0xffff;
}

/* The main stack lies at the top of the address space, and signatures above that. */
DELTAC_INLINE void deltac_set_stack_top(struct deltac_walk *w, __u64 stack_top)
{
	w->stack_top = stack_top;
	w->address_mask = w->aarch64 && stack_top ? stack_top : w->aarch64 ? 1ULL << 47 : ~0ULL;
	for (int shift = 1; shift < 64; shift *= 2)
		w->address_mask |= w->address_mask >> shift;
}

/* Leaves the caller's value of a register in words[0]. Returns 0, or an enum deltac_end. */
DELTAC_APART int deltac_recover(struct deltac_walk *w, const struct deltac_saved *saved, __u32 reg,
				__u64 cfa)
{
	__u64 value;

	if (!w || !saved || saved->place == DELTAC_UNTRACKED || saved->place == DELTAC_UNDEFINED)
		return DELTAC_END_NO_REGISTER;
	if (saved->place != DELTAC_SAME)
		reg = saved->reg;
	if (saved->place != DELTAC_AT_CFA && !deltac_knows(w, reg))
		return DELTAC_END_NO_REGISTER;
	value = saved->place == DELTAC_AT_CFA ? cfa : *deltac_register(w, reg);
	w->words[0] = value;
	if (saved->place != DELTAC_AT_CFA && saved->place != DELTAC_AT_REG)
		return 0;
	return deltac_read(w, w->words, 8, value + saved->offset) ? DELTAC_END_UNREADABLE : 0;
}

/* Leaves the CFA in words[0]. */
DELTAC_APART int deltac_find_cfa(struct deltac_walk *w)
{
	const struct deltac_cfa *cfa;

	if (!w)
		return DELTAC_END_NO_REGISTER;
	cfa = &w->rule.cfa;
	if (!deltac_knows(w, cfa->reg) || (cfa->scale && !deltac_knows(w, cfa->index)))
		return DELTAC_END_NO_REGISTER;
	w->words[0] = *deltac_register(w, cfa->reg) + cfa->offset +
		      *deltac_register(w, cfa->index) * cfa->scale;
	if (cfa->form == DELTAC_CFA_LOADED && deltac_read(w, w->words, 8, w->words[0]))
		return DELTAC_END_UNREADABLE;
	w->words[0] += cfa->addend;
	return 0;
}

/* Moves to the caller by a rule of kind DELTAC_FRAME. If it fails, the registers are as before. */
DELTAC_APART int deltac_apply_frame(struct deltac_walk *w)
{
	__u64 sp, cfa, pc, fp;
	__u32 known;
	int end;

	if (!w)
		return DELTAC_END_NO_REGISTER;
	end = deltac_find_cfa(w);
	if (end)
		return end;
	cfa = w->words[0];
	sp = *deltac_register(w, deltac_sp_number(w));
	/*
	 * A frame is empty only while its return address is in a register, which
	 * the next one cannot use again. Go calls onto other stacks, in any direction.
	 */
	if (cfa < sp + (w->rule.ra.place != DELTAC_IN_REG) &&
	    !(w->rule.source == DELTAC_FROM_GO && w->rule.cfa.reg == deltac_fp_number(w)))
		return DELTAC_END_NO_PROGRESS;
	end = deltac_recover(w, &w->rule.ra, 0, cfa);
	if (end)
		return end;
	pc = w->words[0] & w->address_mask;
	if ((pc < DELTAC_LOWEST_ADDRESS || pc >> 56) && (pc || !w->aarch64))
		return DELTAC_END_BAD_ADDRESS;

	known = 1U << deltac_sp_number(w);
	if (!deltac_recover(w, &w->rule.fp, deltac_fp_number(w), cfa))
		known |= 1U << deltac_fp_number(w);
	fp = w->words[0];
	/* musl's aarch64 entry clears x29 and x30 and jumps, so that a later frame is the root. */
	if (!pc)
		return known >> DELTAC_AARCH64_FP & 1 && !fp ? DELTAC_END_ROOT
							     : DELTAC_END_BAD_ADDRESS;
	/* A function that has pushed nothing has not touched rbx either. */
	if (!w->aarch64 && w->rule.extra.place == DELTAC_UNTRACKED && cfa == sp + 8)
		w->rule.extra.place = DELTAC_SAME;
	if (!deltac_recover(w, &w->rule.extra, DELTAC_X86_64_BX, cfa)) {
		known |= 1U << DELTAC_X86_64_BX;
		w->regs[DELTAC_X86_64_BX] = w->words[0];
	}
	*deltac_register(w, deltac_fp_number(w)) = fp;
	*deltac_register(w, deltac_sp_number(w)) = cfa;
	w->known = known;
	w->pc = pc;
	w->is_exact = 0;
	w->guessed = 0;
	return 0;
}

/* Moves to the caller by walk->rule, of any kind. Returns 0, or an enum deltac_end. */
DELTAC_INLINE int deltac_apply_rule(struct deltac_walk *w)
{
	__u64 sp = *deltac_register(w, deltac_sp_number(w));

	switch (w->rule.kind) {
	case DELTAC_PLT:
		w->rule.cfa.reg = DELTAC_X86_64_SP;
		w->rule.cfa.offset = (w->pc & 15) >= 11 ? 16 : 8;
		w->rule.ra.place = DELTAC_AT_CFA;
		w->rule.ra.offset = -8;
		w->rule.fp.place = DELTAC_SAME;
		w->rule.extra.place = DELTAC_SAME;
		return deltac_apply_frame(w);
	case DELTAC_FRAME:
		return deltac_apply_frame(w);
	case DELTAC_SIGNAL:
		/* The handler may have run on an alternate stack, so any sp is progress. */
		if (!deltac_knows(w, deltac_sp_number(w)))
			return DELTAC_END_NO_REGISTER;
		if (w->aarch64 ? deltac_read(w, w->words, 33 * 8, sp + 312)
			       : deltac_read(w, w->words, 17 * 8, sp + 40))
			return DELTAC_END_UNREADABLE;
		deltac_take_registers(w, 1);
		return 0;
	case DELTAC_STOP:
		return DELTAC_END_ROOT;
	case DELTAC_UNSUPPORTED:
		return DELTAC_END_UNSUPPORTED;
	default:
		return DELTAC_END_NO_RULE;
	}
}

/* Tries the frame pointer where the walk would end for `end`. Returns 0, or end. */
DELTAC_APART int deltac_follow_fp(struct deltac_walk *w, int end)
{
	__u64 sp, fp, pc;
	int has_switched;

	if (!w || !deltac_knows(w, deltac_fp_number(w)))
		return end;
	sp = *deltac_register(w, deltac_sp_number(w));
	fp = *deltac_register(w, deltac_fp_number(w));
	has_switched = w->rule.reason == DELTAC_WHY_STACK_SWITCH;
	if (fp % 8 || (!has_switched && fp - sp > DELTAC_MAX_GUESSED_FRAME) ||
	    deltac_read(w, w->words, 16, fp))
		return end;
	pc = w->words[1] & w->address_mask;
	if (pc < DELTAC_LOWEST_ADDRESS || pc >> 56)
		return end;
	*deltac_register(w, deltac_fp_number(w)) = w->words[0];
	/* An aarch64 frame record can lie anywhere in its frame, so this is only a bound there. */
	*deltac_register(w, deltac_sp_number(w)) = fp + 16;
	w->known = 1U << deltac_fp_number(w) | (w->aarch64 ? 0 : 1U << DELTAC_X86_64_SP);
	w->pc = pc;
	w->is_exact = 0;
	w->guessed = end;
	return 0;
}

DELTAC_INLINE int deltac_may_follow_fp(const struct deltac_walk *w, int end)
{
	if (end == DELTAC_END_NO_MAPPING)
		return w->flags & DELTAC_FOLLOW_UNMAPPED;
	return w->flags & DELTAC_FOLLOW_FP &&
	       (end == DELTAC_END_NO_RULE || end == DELTAC_END_NOT_LOADED ||
		(end == DELTAC_END_NO_REGISTER && w->guessed) ||
		(end == DELTAC_END_UNSUPPORTED && w->rule.reason == DELTAC_WHY_STACK_SWITCH));
}

/* Finds the rule for the current frame. Returns 0, or an enum deltac_end. */
DELTAC_INLINE int deltac_rule_for_frame(struct deltac_walk *w)
{
	/* A call can be a function's last instruction, so the byte before its end decides. */
	int end = deltac_find_rule(w, w->pc - !w->is_exact);

	if (end || w->rule.kind != DELTAC_NONE)
		return end;
	/* But a trampoline's start is returned to, and a thread in its system call is past its end.
	 */
	if (deltac_find_rule(w, w->pc - w->is_exact) || w->rule.kind != DELTAC_SIGNAL)
		__builtin_memset(&w->rule, 0, sizeof(w->rule));
	return 0;
}

/*
 * Stores the current frame, and moves to its caller or sets walk->end. Returns
 * 0 if there was no frame after all, because a frame pointer led nowhere.
 */
DELTAC_APART int deltac_step(struct deltac_walk *w, __u64 *frame)
{
	int end;

	if (!w || !frame)
		return 0;
	end = deltac_rule_for_frame(w);
	if (end == DELTAC_END_NO_MAPPING && w->guessed && !(w->flags & DELTAC_FOLLOW_UNMAPPED)) {
		w->end = w->guessed;
		return 0;
	}
	*frame = deltac_frame_address(w->pc) |
		 (w->is_exact || w->rule.kind == DELTAC_SIGNAL ? DELTAC_FRAME_EXACT : 0) |
		 (w->guessed ? DELTAC_FRAME_GUESS : 0);
	/* Nothing lies above where the program began, and ld.so's entry has no CFI to say so. */
	if (deltac_knows(w, deltac_sp_number(w)) && w->rule.kind != DELTAC_FRAME &&
	    w->stack_top - *deltac_register(w, deltac_sp_number(w)) < 16)
		end = DELTAC_END_ROOT;
	if (!end)
		end = deltac_apply_rule(w);
	if (deltac_may_follow_fp(w, end))
		end = deltac_follow_fp(w, end);
	w->end = end;
	return 1;
}

#endif
