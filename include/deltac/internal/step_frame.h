/* SPDX-License-Identifier: MIT */
/*
 * Part of step.h: moving to the caller by a rule of kind DELTAC_FRAME. Each
 * function that returns an int returns 0 or an enum deltac_end, unless it says otherwise.
 */
#ifndef DELTAC_STEP_FRAME_H
#define DELTAC_STEP_FRAME_H

#include <deltac/internal/walk.h>

/* A guess whose CFA lies further than this above sp is not believed. */
#define DELTAC_MAX_GUESSED_FRAME (1U << 20)

/* Leaves in w->words[0] the caller's value of the register `reg`, which `saved` locates. */
DELTAC_GLOBAL int deltac_recover(struct deltac_walk *w, const struct deltac_saved *saved, __u32 reg,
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

/* Leaves the CFA of w->rule in w->words[0]. */
DELTAC_GLOBAL int deltac_find_cfa(struct deltac_walk *w)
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

/* May the rule's CFA lie on another stack, and so in any direction? */
DELTAC_INLINE int deltac_may_descend(const struct deltac_walk *w, int is_guess)
{
	const struct deltac_rule *rule = &w->rule;
	int is_loaded = rule->cfa.form == DELTAC_CFA_LOADED;
	int is_fp = rule->cfa.reg == deltac_fp_number(w);

	/* Go's runtime reaches the goroutine's stack from the system stack through fp. */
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

/* Can pc be a return address? Returns 0 if the code before it can be read, and is no call. */
DELTAC_GLOBAL int deltac_may_follow_call(struct deltac_walk *w, __u64 pc)
{
	__u64 code = 0;

	if (!w || pc & (DELTAC_ARCH(w->arch, instruction_align) - 1))
		return 0;
	return deltac_read(w, &code, 8, pc - 8) || DELTAC_ARCH_CALL(w->arch, ends_in_call, code);
}

/* Checks that the CFA in w->words[0] makes progress from sp, so that every walk ends. */
DELTAC_GLOBAL int deltac_check_cfa(struct deltac_walk *w, int is_guess)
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
	/* Or for a moment in the red zone, as in OCaml's calls into C. */
	if (cfa == sp && w->is_exact && !is_guess)
		return 0;
	return cfa < sp && deltac_may_descend(w, is_guess) && !deltac_closes_loop(w, cfa)
		       ? 0
		       : DELTAC_END_NO_PROGRESS;
}

/*
 * Recovers the extra register, if the architecture has one. Returns its bit for
 * w->known, or 0. Most files have no rules for it, but a function that has pushed
 * nothing besides its return address cannot have changed a callee-saved register.
 */
DELTAC_INLINE __u32 deltac_recover_extra(struct deltac_walk *w, __u64 cfa)
{
	__u64 sp = *deltac_register(w, deltac_sp_number(w));
	__u32 extra = DELTAC_ARCH(w->arch, extra);

	if (extra == DELTAC_NO_REGISTER)
		return 0;
	if (w->rule.extra.place == DELTAC_UNTRACKED && cfa == sp + 8)
		w->rule.extra.place = DELTAC_SAME;
	if (deltac_recover(w, &w->rule.extra, extra, cfa))
		return 0;
	*deltac_register(w, extra) = w->words[0];
	return deltac_register_bit(extra);
}

/*
 * Moves to the caller by a rule of kind DELTAC_FRAME; a guess gets more checks.
 * If it fails, the registers are as before.
 */
DELTAC_INLINE int deltac_move_to_caller(struct deltac_walk *w, int is_guess)
{
	__u64 cfa, pc, fp;
	__u32 known;
	int end = deltac_find_cfa(w);

	if (end)
		return end;
	cfa = w->words[0];
	end = deltac_check_cfa(w, is_guess);
	if (end)
		return end;
	end = deltac_recover(w, &w->rule.ra, 0, cfa);
	if (end)
		return end;
	pc = w->words[0] & w->address_mask;
	if (!deltac_may_be_code(pc) && (pc || DELTAC_ARCH(w->arch, link) == DELTAC_NO_REGISTER))
		return DELTAC_END_BAD_ADDRESS;
	if (is_guess && (!pc || (pc == w->pc && cfa == *deltac_register(w, deltac_sp_number(w))) ||
			 !deltac_may_follow_call(w, pc)))
		return DELTAC_END_BAD_ADDRESS;

	known = 1U << deltac_sp_number(w);
	if (!deltac_recover(w, &w->rule.fp, deltac_fp_number(w), cfa))
		known |= 1U << deltac_fp_number(w);
	fp = w->words[0];
	/*
	 * With a link register, musl's entry point clears it and fp, and then jumps. The
	 * function that it jumps to saves both zeros, and so is the root.
	 */
	if (!pc)
		return known >> deltac_fp_number(w) & 1 && !fp ? DELTAC_END_ROOT
							       : DELTAC_END_BAD_ADDRESS;
	known |= deltac_recover_extra(w, cfa);
	*deltac_register(w, deltac_fp_number(w)) = fp;
	*deltac_register(w, deltac_sp_number(w)) = cfa;
	w->known = known;
	w->pc = pc;
	w->is_exact = 0;
	w->guessed = 0;
	return 0;
}

/*
 * Applies a frame's rule that failed for `end` again, as a guess. Rules recover
 * few registers, so the others still hold the innermost frame's values, which
 * are this frame's too if no callee has changed them. Returns 0, or end.
 */
DELTAC_GLOBAL int deltac_guess_frame(struct deltac_walk *w, int end)
{
	__u32 known, never;

	if (!w || w->rule.kind != DELTAC_FRAME)
		return end;
	known = w->known;
	/* Rules do recover sp and fp, and every call overwrites the link register. */
	never = 1U << deltac_sp_number(w) | 1U << deltac_fp_number(w) |
		deltac_register_bit(DELTAC_ARCH(w->arch, link));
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

#endif
