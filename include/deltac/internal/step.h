/* SPDX-License-Identifier: MIT */
/*
 * One step of a walk, from a frame to its caller's: deltac_step. BPF programs and
 * user space compile this same code.
 *
 * A step looks up the rule at the frame's address and applies it. If that fails, it
 * tries Go's record of a stack switch, and then the guesses that w->flags allow.
 * Tables and stacks may hold anything, so each step must make progress or end the
 * walk with a reason.
 */
#ifndef DELTAC_STEP_H
#define DELTAC_STEP_H

#include <deltac/internal/step_call.h>
#include <deltac/internal/step_clone.h>
#include <deltac/internal/step_frame.h>
#include <deltac/internal/step_go.h>

/* Moves to the caller by walk->rule, of any kind. Returns 0, or an enum deltac_end. */
DELTAC_GLOBAL int deltac_apply_rule(struct deltac_walk *w)
{
	if (!w)
		return DELTAC_END_NO_RULE;
	switch (w->rule.kind) {
	case DELTAC_PLT:
		/* A lazy-binding slot of 16 bytes has pushed its index by byte 11. */
		w->rule.cfa.reg = deltac_sp_number(w);
		w->rule.cfa.offset = (w->pc & 15) >= 11 ? 16 : 8;
		w->rule.ra.place = DELTAC_AT_CFA;
		w->rule.ra.offset = -8;
		w->rule.fp.place = DELTAC_SAME;
		w->rule.extra.place = DELTAC_SAME;
		break;
	case DELTAC_FRAME:
		if (w->rule.hint == DELTAC_HINT_COROUTINE && !w->is_exact)
			return DELTAC_END_ROOT;
		break;
	case DELTAC_SIGNAL:
		/* The handler may have run on an alternate stack, so any sp is progress. */
		if (!deltac_knows(w, deltac_sp_number(w)))
			return DELTAC_END_NO_REGISTER;
		if (deltac_read(w, w->words, 8 * DELTAC_ARCH(w->arch, signal_words),
				*deltac_register(w, deltac_sp_number(w)) +
					DELTAC_ARCH(w->arch, signal_regs_at)))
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
	return deltac_move_to_caller(w, 0);
}

/*
 * Guesses that fp points at a frame record, which is the caller's fp and then the
 * return address. `end` is why the walk would stop. Returns 0, or end.
 */
DELTAC_GLOBAL int deltac_follow_fp(struct deltac_walk *w, int end)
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
	if (!deltac_may_be_code(pc))
		return end;
	*deltac_register(w, deltac_fp_number(w)) = w->words[0];
	/* Where the record can lie anywhere in its frame, this is only a lower bound for sp. */
	*deltac_register(w, deltac_sp_number(w)) = fp + 16;
	w->known = 1U << deltac_fp_number(w) | DELTAC_ARCH(w->arch, record_ends_frame)
						       << deltac_sp_number(w);
	w->pc = pc;
	w->is_exact = 0;
	w->guessed = end;
	return 0;
}

/* Do the flags allow a guess by frame pointer, for a walk that would stop for `end`? */
DELTAC_INLINE int deltac_may_follow_fp(const struct deltac_walk *w, int end)
{
	if (end == DELTAC_END_NO_MAPPING)
		return w->flags & DELTAC_FOLLOW_UNMAPPED;
	return w->flags & DELTAC_FOLLOW_FP &&
	       (end == DELTAC_END_NO_RULE || end == DELTAC_END_NOT_LOADED ||
		(end == DELTAC_END_NO_REGISTER && w->guessed) ||
		/* Under morestack, fp points into a stack that is being freed. */
		(end == DELTAC_END_UNSUPPORTED && w->rule.reason == DELTAC_WHY_STACK_SWITCH &&
		 w->rule.hint != DELTAC_HINT_GO_MORESTACK));
}

/* Tries the other ways to the caller, after the rule has failed for `end`. Returns 0, or end. */
DELTAC_INLINE int deltac_step_by_fallback(struct deltac_walk *w, int end)
{
	if (end == DELTAC_END_UNSUPPORTED && !deltac_enter_goroutine(w))
		return 0;
	if (w->flags & DELTAC_FOLLOW_FP &&
	    (end == DELTAC_END_NO_REGISTER || end == DELTAC_END_NO_PROGRESS) &&
	    !deltac_guess_frame(w, end))
		return 0;
	return deltac_may_follow_fp(w, end) ? deltac_follow_fp(w, end) : end;
}

/* Finds the rule for the current frame. Returns 0, or an enum deltac_end. */
DELTAC_INLINE int deltac_rule_for_frame(struct deltac_walk *w)
{
	int end;

	/* To deoptimise a function, a JIT changes the address at which it goes on. */
	if (w->has_rule) {
		w->has_rule = w->is_unchecked = 0;
		return 0;
	}
	end = deltac_find_rule(w, deltac_rule_address(w));
	if (!end && w->is_exact)
		end = deltac_rule_after_clone(w);
	if (end)
		return end;
	if (w->rule.kind != DELTAC_NONE) {
		deltac_excuse_by_rule(w);
		return 0;
	}
	/*
	 * A signal trampoline may lie on the other side of that byte. A handler returns
	 * to its first instruction, and a thread in rt_sigreturn is just past its last.
	 */
	end = deltac_find_rule(w, w->pc - w->is_exact);
	deltac_excuse_by_rule(w);
	if (end || w->rule.kind != DELTAC_SIGNAL)
		__builtin_memset(&w->rule, 0, sizeof(w->rule));
	return 0;
}

/*
 * Finds the current frame's rule, and stores the frame in w->frame. Returns 0, or an enum
 * deltac_end; or -1, having ended the walk, if the frame came from a guess that led to no code.
 */
DELTAC_GLOBAL int deltac_take_frame(struct deltac_walk *w)
{
	int end;

	if (!w)
		return -1;
	end = deltac_rule_for_frame(w);
	if (end == DELTAC_END_NO_MAPPING && w->guessed && !(w->flags & DELTAC_FOLLOW_UNMAPPED)) {
		w->end = w->guessed;
		return -1;
	}
	w->frame =
		deltac_current_frame(w) | (w->rule.kind == DELTAC_SIGNAL ? DELTAC_FRAME_EXACT : 0);
	/* A frame at the initial sp is the root, even if it has no CFI to say so, as in ld.so. */
	if (deltac_knows(w, deltac_sp_number(w)) && w->rule.kind != DELTAC_FRAME &&
	    w->stack_top - *deltac_register(w, deltac_sp_number(w)) < 16)
		return DELTAC_END_ROOT;
	return end;
}

/* Moves to the caller, or sets w->end. Returns 1 if w->frame is the frame that it has left. */
DELTAC_INLINE int deltac_step(struct deltac_walk *w)
{
	int end = deltac_take_frame(w);

	if (end < 0)
		return 0;
	if (!end && w->is_unchecked > w->is_exact && deltac_is_false_return(w)) {
		w->end = DELTAC_END_NO_CALL;
		return 0;
	}
	if (!end)
		end = deltac_apply_rule(w);
	if (!end)
		w->is_unchecked = w->frame & DELTAC_FRAME_EXACT && !w->is_exact;
	else if (end != DELTAC_END_ROOT && !(end = deltac_step_by_fallback(w, end)))
		w->is_unchecked = 0;
	w->end = end;
	return 1;
}

#endif
