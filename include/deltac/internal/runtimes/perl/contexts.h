/* SPDX-License-Identifier: MIT */
/*
 * Part of perl.h: an iterator over the contexts that are frames, or at which a run loop began.
 *
 * Perl pushes a context for each sub, eval, loop and block. They lie in an array, and most
 * callbacks get a new array, whose PERL_SI leads to the one before.
 */
#ifndef DELTAC_PERL_CONTEXTS_H
#define DELTAC_PERL_CONTEXTS_H

#include <deltac/internal/runtimes/perl/layout.h>

/* The most loops and blocks that may lie between two frames. */
#define DELTAC_PERL_MAX_BLOCKS 512

/* Is the context before the cursor's a defer block, or a pattern's code block? */
DELTAC_INLINE int deltac_perl_follows_block(struct deltac_iter *it)
{
	const struct deltac_perl_cursor *at = &deltac_perl_state(it)->at;
	const __u8 type = deltac_word_at(
		it, at->contexts + (at->index - 1ULL) * deltac_perl_offsets(it)->cx_bytes);

	return at->index && ((type & DELTAC_PERL_CXTYPEMASK) == DELTAC_PERL_CXt_DEFER ||
			     (type & (DELTAC_PERL_CXTYPEMASK | DELTAC_PERL_CXp_SUB_RE)) ==
				     (DELTAC_PERL_CXt_SUB | DELTAC_PERL_CXp_SUB_RE));
}

/*
 * Was the context in the block pushed for call_sv, eval_sv or overloading? It then has no op to
 * return to. Nor has a call that ends a sort block, but those functions save PL_op just before.
 */
DELTAC_GLOBAL int deltac_perl_is_callback(struct deltac_iter *it)
{
	struct deltac_perl_state *pl;
	__u64 saved;

	if (!it)
		return 0;
	pl = deltac_perl_state(it);
	saved = pl->savestack + 8ULL * (__u32)deltac_block_field(it, DELTAC_PERL_CX_SAVE_INDEX_AT);
	if (pl->at.return_op || deltac_word_at(it, saved - 8) != deltac_perl_offsets(it)->save_op)
		return 0;
	/* Those save PL_op too, so a call that ends one looks the same, and is far more common. */
	if (deltac_perl_follows_block(it))
		return 0;
	pl->at.caller_is_idle = !deltac_word_at(it, saved - 16);
	return 1;
}

/* `resumable` is the role of a context that stays while its loop does not run. */
DELTAC_INLINE __u32 deltac_perl_role_of_eval(struct deltac_iter *it, __u8 type, __u32 resumable)
{
	const __u16 op = deltac_block_field(it, DELTAC_PERL_CX_OP_TYPE_AT);

	if (type & DELTAC_PERL_CXp_TRY)
		return 0;
	if (!(type & DELTAC_PERL_CXp_EVALBLOCK))
		return DELTAC_PERL_IS_EVAL | DELTAC_PERL_HAS_ROOT |
		       (deltac_perl_is_callback(it) ? resumable : 0);
	if (op >> DELTAC_PERL_CX_OP_TYPE_SHIFT == deltac_perl_offsets(it)->op_entertry)
		return DELTAC_PERL_IS_EVAL;
	/* The compiler fakes one too, in which it runs ops to fold constants. */
	return DELTAC_PERL_IS_EVAL |
	       (deltac_perl_is_callback(it) ? DELTAC_PERL_JOINS_CALLBACK | DELTAC_PERL_GUARDS_CALL
					    : DELTAC_PERL_BEGINS_LOOP);
}

DELTAC_INLINE __u32 deltac_perl_role_of_sub(struct deltac_iter *it, __u8 type, __u32 resumable)
{
	/* A code block in a pattern enters its own sub once more. */
	if (type & DELTAC_PERL_CXp_SUB_RE_FAKE)
		return resumable;
	if (!(type & DELTAC_PERL_CXp_MULTICALL))
		return DELTAC_PERL_IS_SUB | DELTAC_PERL_HAS_ROOT |
		       (deltac_perl_is_callback(it) ? DELTAC_PERL_BEGINS_LOOP : 0);
	/* sort pushes one for an XSUB too. */
	if (deltac_perl_read_cv(it, deltac_perl_state(it)->at.cv) &&
	    deltac_block_field(it, DELTAC_PERL_CV_FLAGS_AT) & DELTAC_PERL_CVf_ISXSUB)
		return DELTAC_PERL_IS_SUB | DELTAC_PERL_JOINS_CALLBACK;
	return DELTAC_PERL_IS_SUB | DELTAC_PERL_HAS_ROOT | resumable;
}

/* Of the context in the block, given that of the last one that had any. */
DELTAC_INLINE __u32 deltac_perl_role(struct deltac_iter *it)
{
	struct deltac_perl_cursor *at = &deltac_perl_state(it)->at;
	const __u32 resumable =
		at->caller_is_idle ? DELTAC_PERL_JOINS_CALLBACK : DELTAC_PERL_BEGINS_LOOP;
	const __u8 type = it->block[0];

	at->caller_is_idle = 0;
	switch (type & DELTAC_PERL_CXTYPEMASK) {
	case DELTAC_PERL_CXt_NULL: /* a sort block */
		return resumable;
	case DELTAC_PERL_CXt_DEFER:
		return DELTAC_PERL_BEGINS_LOOP;
	case DELTAC_PERL_CXt_BLOCK: /* the main program's first op pushes one */
		return at->index || at->next_stack ? 0
						   : DELTAC_PERL_IS_MAIN | DELTAC_PERL_HAS_ROOT |
							     DELTAC_PERL_BEGINS_LOOP;
	/* One of these that lies above sub_index is half pushed or half popped. */
	case DELTAC_PERL_CXt_SUB:
	case DELTAC_PERL_CXt_FORMAT:
		return at->index > at->sub_index ? 0 : deltac_perl_role_of_sub(it, type, resumable);
	case DELTAC_PERL_CXt_EVAL:
		return at->index > at->sub_index ? 0
						 : deltac_perl_role_of_eval(it, type, resumable);
	default:
		return 0;
	}
}

/* Looks at one context, or goes on to the next array. */
static inline long deltac_perl_try_context(__u32 pass, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	const struct deltac_perl_offsets *offsets = deltac_perl_offsets(it);
	struct deltac_perl_state *pl = deltac_perl_state(it);
	struct deltac_perl_cursor *at = &pl->at;

	(void)pass;
	if (--at->index < 0) {
		if (!at->next_stack ||
		    deltac_fetch_block(it, DELTAC_PERL_SI_SUB_INDEX_AT + 4, at->next_stack))
			return 1;
		at->contexts = deltac_block_field(it, DELTAC_PERL_SI_CONTEXTS_AT);
		at->next_stack = deltac_block_field(it, DELTAC_PERL_SI_PREVIOUS_AT);
		at->index = (__s32)(deltac_block_field(it, DELTAC_PERL_SI_INDEX_AT) + 1);
		at->sub_index = (__s32)deltac_block_field(it, DELTAC_PERL_SI_SUB_INDEX_AT);
		if (!pl->last_popped)
			pl->last_popped = at->contexts + (__u64)at->index * offsets->cx_bytes;
		at->index &= ~(at->index >> 31);
		return 0;
	}
	if (deltac_fetch_block(it, offsets->cx_bytes,
			       at->contexts + (__u64)at->index * offsets->cx_bytes))
		return 1;
	at->cv = deltac_block_field(it, offsets->cx_cv);
	at->cop = deltac_block_field(it, offsets->cx_cop);
	at->return_op = deltac_block_field(it, offsets->cx_return);
	at->env = deltac_block_field(it, offsets->cx_env);
	at->role = deltac_perl_role(it);
	if (!at->has_found && at->role & DELTAC_PERL_JOINS_CALLBACK)
		at->role = 0;
	at->has_found |= at->role;
	if (!at->has_found && (it->block[0] & DELTAC_PERL_CXTYPEMASK) >= DELTAC_PERL_CXt_SUB)
		pl->last_popped = at->contexts + (__u64)at->index * offsets->cx_bytes;
	return at->role != 0;
}

/* Moves the cursor outwards to a context with a role. Returns 0 at the end. */
DELTAC_INLINE int deltac_perl_next_context(struct deltac_iter_loop *loop)
{
	deltac_perl_state(loop->it)->at.role = 0;
	DELTAC_LOOP(DELTAC_PERL_MAX_BLOCKS, deltac_perl_try_context, loop);
	return deltac_perl_state(loop->it)->at.role != 0;
}

/* Puts the cursor before the innermost context. */
DELTAC_INLINE void deltac_perl_rewind(struct deltac_iter *it)
{
	struct deltac_perl_cursor *at = &deltac_perl_state(it)->at;

	at->next_stack = deltac_perl_variable(it, DELTAC_PERL_curstackinfo);
	at->index = 0;
	at->role = at->caller_is_idle = at->has_found = 0;
	at->has_ended_group = 1;
}

/* Is the context at the cursor the first of another group? Ask once for each, in order. */
DELTAC_INLINE int deltac_perl_enters_group(struct deltac_perl_cursor *at)
{
	const int enters = at->has_ended_group && !(at->role & DELTAC_PERL_JOINS_CALLBACK);

	at->has_ended_group = at->role & (DELTAC_PERL_BEGINS_LOOP | DELTAC_PERL_JOINS_CALLBACK);
	return enters;
}

#endif
