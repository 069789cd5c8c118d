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
/* So far past clone's system call, glibc, musl and Go for x86-64 have the child's code. */
#define DELTAC_CLONE_CHILD_AT 12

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
	if (!from_signal) {
		w->assumed = 0;
		w->descents = 0;
	}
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

/*
 * Counts a step that does not go up the stack, as every loop must have. Returns
 * 1 if an earlier one led to the same sp, by Brent's cycle detection.
 */
DELTAC_APART int deltac_closes_loop(struct deltac_walk *w, __u64 new_sp)
{
	__u32 count;

	if (!w || (w->descents && w->words[32] == new_sp))
		return 1;
	count = w->descents + 1U;
	if (!(count & (count - 1)))
		w->words[32] = new_sp;
	w->descents = count;
	return 0;
}

/* May the rule's CFA lie on another stack, and so in any direction? */
DELTAC_INLINE int deltac_may_descend(const struct deltac_walk *w, int is_guess)
{
	const struct deltac_rule *rule = &w->rule;
	int is_loaded = rule->cfa.form == DELTAC_CFA_LOADED;
	int is_fp = rule->cfa.reg == deltac_fp_number(w);

	if (rule->hint == DELTAC_HINT_OTHER_STACK || (rule->source == DELTAC_FROM_GO && is_fp))
		return 1;
	if (!is_guess || (!is_loaded && rule->cfa.reg == deltac_sp_number(w)))
		return 0;
	/*
	 * The OpenTelemetry layouts hold neither source nor hint. And OCaml keeps
	 * its sp in a callee-saved register around short calls into C, with no mark.
	 */
	return rule->source == DELTAC_FROM_NOWHERE || (!is_loaded && !is_fp);
}

/* Returns 0 if the code before a return address can be read, and is no call. */
DELTAC_APART int deltac_may_follow_call(struct deltac_walk *w, __u64 pc)
{
	/* A bit for each length of `call *operand`, which is ff /2. */
	const __u32 lengths = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6 | 1 << 7;
	__u64 code = 0;
	__u32 last;

	if (!w || (w->aarch64 && pc % 4))
		return 0;
	if (deltac_read(w, &code, 8, pc - 8))
		return 1;
	last = code >> 32;
	/* bl; or blr, with or without pointer authentication. */
	if (w->aarch64)
		return last >> 26 == 0x25 || (last & 0xfefff000) == 0xd63f0000;
	for (int length = 2; length < 8; length++)
		if (lengths >> length & 1 && (code >> (64 - 8 * length) & 0x38ff) == 0x10ff)
			return 1;
	return (code >> 24 & 0xff) == 0xe8;
}

/* Checks the CFA in words[0] against sp. Returns 0, or an enum deltac_end. */
DELTAC_APART int deltac_check_cfa(struct deltac_walk *w, int is_guess)
{
	__u64 sp, cfa;

	if (!w)
		return DELTAC_END_NO_REGISTER;
	cfa = w->words[0];
	sp = *deltac_register(w, deltac_sp_number(w));
	if (is_guess && (cfa % 8 || (cfa > sp && cfa - sp > DELTAC_MAX_GUESSED_FRAME)))
		return DELTAC_END_NO_REGISTER;
	if (cfa > sp)
		return 0;
	/* A frame is empty only while its return address is in a register. */
	if (cfa == sp && w->rule.ra.place == DELTAC_IN_REG)
		return is_guess && deltac_closes_loop(w, cfa) ? DELTAC_END_NO_PROGRESS : 0;
	return cfa < sp && deltac_may_descend(w, is_guess) && !deltac_closes_loop(w, cfa)
		       ? 0
		       : DELTAC_END_NO_PROGRESS;
}

/*
 * Moves to the caller by a rule of kind DELTAC_FRAME; a guess gets more checks.
 * If it fails, the registers are as before.
 */
DELTAC_APART int deltac_move_to_caller(struct deltac_walk *w, int is_guess)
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
	end = deltac_check_cfa(w, is_guess);
	if (end)
		return end;
	end = deltac_recover(w, &w->rule.ra, 0, cfa);
	if (end)
		return end;
	pc = w->words[0] & w->address_mask;
	if ((pc < DELTAC_LOWEST_ADDRESS || pc >> 56) && (pc || !w->aarch64))
		return DELTAC_END_BAD_ADDRESS;
	if (is_guess && (!pc || (pc == w->pc && cfa == sp) || !deltac_may_follow_call(w, pc)))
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

DELTAC_INLINE int deltac_apply_frame(struct deltac_walk *w)
{
	return deltac_move_to_caller(w, 0);
}

/*
 * Applies a frame's rule that failed for `end` again, as a guess. Rules recover
 * few registers, so the others still hold the innermost frame's values, which
 * are this frame's too if no callee has changed them. Returns 0, or end.
 */
DELTAC_APART int deltac_guess_frame(struct deltac_walk *w, int end)
{
	__u32 known, never;

	if (!w || w->rule.kind != DELTAC_FRAME)
		return end;
	known = w->known;
	/* Rules do follow these, and every call overwrites the link register. */
	never = 1U << deltac_sp_number(w) | 1U << deltac_fp_number(w) | 1U << DELTAC_AARCH64_LR;
	if (end == DELTAC_END_NO_REGISTER)
		w->known |= ~never;
	if (deltac_move_to_caller(w, 1)) {
		w->known = known;
		return end;
	}
	w->guessed = end;
	/* A wrong value can lead to stale frames, which unwind as well as live ones. */
	w->assumed |= end == DELTAC_END_NO_REGISTER;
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
		if (w->rule.hint == DELTAC_HINT_COROUTINE && !w->is_exact)
			return DELTAC_END_ROOT;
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

/* The most that Go's assembly puts on the system stack before it calls. */
#define DELTAC_GO_SWITCH_SLACK(aarch64) ((aarch64) ? 16 : 80)

/* Leaves the word at an address in words[0], or 0 if it cannot be read. */
DELTAC_APART int deltac_load(struct deltac_walk *w, __u64 address)
{
	if (w && deltac_read(w, w->words, 8, address))
		w->words[0] = 0;
	return 0;
}

DELTAC_INLINE __u64 deltac_word(struct deltac_walk *w, __u64 address)
{
	deltac_load(w, address);
	return w->words[0];
}

/*
 * Leaves in words[0] the goroutine for which the thread is on its system stack.
 * Returns how much lower the later fields lie, or -1. Go code keeps the current
 * g in r14 or x28; that is proved here, since its m's g0 must lead back to sp.
 */
DELTAC_APART int deltac_find_goroutine(struct deltac_walk *w)
{
	__u64 m, g0, g, sp;

	if (!w)
		return -1;
	sp = *deltac_register(w, deltac_sp_number(w));
	m = deltac_word(w, *deltac_register(w, w->aarch64 ? 28 : 14) + DELTAC_GO_M);
	g0 = deltac_word(w, m);
	if (!g0 || deltac_word(w, g0 + DELTAC_GO_M) != m ||
	    deltac_word(w, g0 + DELTAC_GO_SCHED_SP) - sp > DELTAC_GO_SWITCH_SLACK(w->aarch64))
		return -1;
	for (int shift = 8; shift >= 0; shift -= 8) {
		g = deltac_word(w, m + DELTAC_GO_CURG - shift);
		if (g != g0 && deltac_word(w, g + DELTAC_GO_M) == m) {
			w->words[0] = g;
			return shift;
		}
	}
	return -1;
}

/* Moves from morestack to the function whose prologue called it. Returns 0 if it could. */
DELTAC_APART int deltac_leave_morestack(struct deltac_walk *w)
{
	int shift = deltac_find_goroutine(w);
	__u64 g, sp, pc;

	if (!w || shift < 0)
		return 1;
	g = w->words[0];
	sp = deltac_word(w, g + DELTAC_GO_SCHED_SP);
	pc = deltac_word(w, g + DELTAC_GO_SCHED_PC);
	if (!sp || pc < DELTAC_LOWEST_ADDRESS || pc >> 56 || deltac_closes_loop(w, sp))
		return 1;
	w->regs[DELTAC_AARCH64_LR] = deltac_word(w, g + DELTAC_GO_SCHED_LR - shift);
	*deltac_register(w, deltac_fp_number(w)) = deltac_word(w, g + DELTAC_GO_SCHED_BP - shift);
	*deltac_register(w, deltac_sp_number(w)) = sp;
	w->known = 1U << deltac_sp_number(w) | 1U << deltac_fp_number(w) |
		   (w->aarch64 ? 1U << DELTAC_AARCH64_LR : 0);
	w->pc = pc;
	w->is_exact = 0;
	/* If it was preempted, the scheduler may have just made another goroutine current. */
	w->guessed = DELTAC_END_UNSUPPORTED;
	return 0;
}

/* Leaves in words[0] the sp that systemstack or asmcgocall had before it switched, or 0. */
DELTAC_APART int deltac_find_go_sp(struct deltac_walk *w)
{
	__u64 sp, g, depth, top;

	if (!w)
		return 0;
	if (w->rule.hint == DELTAC_HINT_GO_SYSTEMSTACK)
		return deltac_load(
			w, deltac_find_goroutine(w) < 0 ? 0 : w->words[0] + DELTAC_GO_SCHED_SP);
	/* A callback can move the stack, hence a depth. Without a switch the slot has sp itself. */
	sp = *deltac_register(w, deltac_sp_number(w));
	g = deltac_word(w, sp + DELTAC_GO_CGOCALL_G(w->aarch64));
	depth = deltac_word(w, sp + DELTAC_GO_CGOCALL_DEPTH(w->aarch64));
	if (g) {
		top = deltac_word(w, g + DELTAC_GO_STACK_HI);
		w->words[0] = depth && top > depth ? top - depth : 0;
	}
	return 0;
}

/* Moves from Go's system stack to the goroutine's, by the rule's hint. Returns 0 if it could. */
DELTAC_APART int deltac_enter_goroutine(struct deltac_walk *w)
{
	__u64 sp, pc, fp;

	if (!w || !deltac_knows(w, deltac_sp_number(w)))
		return 1;
	if (w->rule.hint == DELTAC_HINT_GO_MORESTACK)
		return deltac_leave_morestack(w);
	if (w->rule.hint != DELTAC_HINT_GO_SYSTEMSTACK && w->rule.hint != DELTAC_HINT_GO_CGOCALL)
		return 1;
	deltac_find_go_sp(w);
	sp = w->words[0];
	/* Both have the return address at sp. aarch64 has x29 below it; x86-64 leaves rbp alone. */
	pc = deltac_word(w, sp);
	if (pc < DELTAC_LOWEST_ADDRESS || pc >> 56 || deltac_closes_loop(w, sp))
		return 1;
	if (w->aarch64) {
		fp = deltac_word(w, sp - 8);
		w->regs[DELTAC_AARCH64_FP] = fp;
		w->regs[DELTAC_AARCH64_SP] = sp + DELTAC_GO_SWITCH_FRAME(1);
		w->known = 1U << DELTAC_AARCH64_SP | 1U << DELTAC_AARCH64_FP;
	} else {
		w->regs[DELTAC_X86_64_SP] = sp + 8;
		w->known &= 1U << DELTAC_X86_64_SP | 1U << DELTAC_X86_64_FP;
	}
	w->pc = pc;
	w->is_exact = 0;
	w->guessed = 0;
	return 0;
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
		/* Under morestack it points into a stack that is being freed. */
		(end == DELTAC_END_UNSUPPORTED && w->rule.reason == DELTAC_WHY_STACK_SWITCH &&
		 w->rule.hint != DELTAC_HINT_GO_MORESTACK));
}

/* Tries the other ways on from a frame whose rule gave `end`. Returns 0, or end. */
DELTAC_APART int deltac_go_further(struct deltac_walk *w, int end)
{
	if (!w)
		return end;
	if (end == DELTAC_END_UNSUPPORTED && !deltac_enter_goroutine(w))
		return 0;
	if (w->flags & DELTAC_FOLLOW_FP &&
	    (end == DELTAC_END_NO_REGISTER || end == DELTAC_END_NO_PROGRESS) &&
	    !deltac_guess_frame(w, end))
		return 0;
	return deltac_may_follow_fp(w, end) ? deltac_follow_fp(w, end) : end;
}

/* Of a thread that is asleep in a system call, only the arguments may be known. */
DELTAC_INLINE int deltac_is_asleep(const struct deltac_walk *w)
{
	return !deltac_knows(w, w->aarch64 ? 8 : DELTAC_X86_64_CX);
}

/*
 * If the thread may be in clone or just back from it, returns the address after
 * that system call; else 0. x86-64 leaves that address in rcx, and aarch64 the
 * call's number in x8.
 */
DELTAC_INLINE __u64 deltac_after_clone(const struct deltac_walk *w)
{
	const __u64 clone = 220, clone3 = 435;

	if (deltac_is_asleep(w))
		return w->pc;
	if (w->aarch64)
		return w->regs[8] == clone || w->regs[8] == clone3 ? w->pc : 0;
	return w->pc - w->regs[DELTAC_X86_64_CX] < DELTAC_CLONE_CHILD_AT ? w->regs[DELTAC_X86_64_CX]
									 : 0;
}

/*
 * Parent and child both run the instructions after clone, on different stacks,
 * so no rule can be true there. The call's result tells them apart: the child
 * is a root, and the parent still has the rule from before the call. Such code
 * is known by the child's own part, which follows it and has the rule "stop".
 */
DELTAC_APART int deltac_rule_after_clone(struct deltac_walk *w)
{
	int is_child, has_rule;
	__u64 after;

	if (!w)
		return 0;
	after = deltac_after_clone(w);
	is_child = !deltac_is_asleep(w) && !w->regs[0];
	has_rule = w->rule.kind != DELTAC_NONE && w->rule.reason != DELTAC_WHY_STACK_SWITCH;
	if (!after || (has_rule && (!is_child || w->rule.kind != DELTAC_FRAME)))
		return 0;
	/* On aarch64 the child's part is a function of its own, after padding. */
	for (__u64 i = 0; i < (w->aarch64 ? 4 : 1) && w->rule.kind != DELTAC_STOP; i++)
		deltac_find_rule(w, after + DELTAC_CLONE_CHILD_AT + 16 * i);
	if (w->rule.kind != DELTAC_STOP)
		return deltac_find_rule(w, w->pc);
	/* glibc's FDE for x86-64 ends before the instruction, which has 2 bytes. */
	return is_child ? 0 : deltac_find_rule(w, after - 3);
}

/* Finds the rule for the current frame. Returns 0, or an enum deltac_end. */
DELTAC_INLINE int deltac_rule_for_frame(struct deltac_walk *w)
{
	/* A call can be a function's last instruction, so the byte before its end decides. */
	int end = deltac_find_rule(w, w->pc - !w->is_exact);

	if (!end && w->is_exact)
		end = deltac_rule_after_clone(w);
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
 * 0 if there was no frame after all, because a guess led nowhere.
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
		 (w->guessed || w->assumed ? DELTAC_FRAME_GUESS : 0);
	/* Nothing lies above where the program began, and ld.so's entry has no CFI to say so. */
	if (deltac_knows(w, deltac_sp_number(w)) && w->rule.kind != DELTAC_FRAME &&
	    w->stack_top - *deltac_register(w, deltac_sp_number(w)) < 16)
		end = DELTAC_END_ROOT;
	if (!end)
		end = deltac_apply_rule(w);
	if (end && end != DELTAC_END_ROOT)
		end = deltac_go_further(w, end);
	w->end = end;
	return 1;
}

#endif
