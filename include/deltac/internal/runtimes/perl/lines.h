/* SPDX-License-Identifier: MIT */
/*
 * Part of perl.h: a frame's line. A statement begins with a COP, the op that has its file and line.
 * But that of a block's only statement, or of an elsif, is optimised out and never runs. So, as
 * caller() and warn() do, this searches the tree of the last statement that began for the frame's
 * op, and takes the nearest such COP on the way to it.
 */
#ifndef DELTAC_PERL_LINES_H
#define DELTAC_PERL_LINES_H

#include <deltac/internal/runtimes/perl/layout.h>

#define DELTAC_PERL_MAX_OPS 8192
#define DELTAC_PERL_MAX_DESCENT 8
/* In `node`: the search comes back to this op from its last child. */
#define DELTAC_PERL_ASCENDS 1ULL

/* Reads an op into the block. Returns its type and flags, or 0 with a block of zeros. */
DELTAC_INLINE __u32 deltac_perl_read_op(struct deltac_iter *it, __u64 op)
{
	deltac_fetch_block(it, DELTAC_PERL_OP_FIRST_AT + 8, op);
	return deltac_block_field(it, DELTAC_PERL_OP_BITS_AT);
}

DELTAC_INLINE int deltac_perl_is_cop(const struct deltac_iter *it, __u32 bits)
{
	bits &= DELTAC_PERL_OP_TYPE;
	return bits == deltac_perl_offsets(it)->op_nextstate ||
	       bits == deltac_perl_offsets(it)->op_dbstate;
}

DELTAC_INLINE __u64 deltac_perl_top(const struct deltac_perl_state *pl)
{
	__u64 index = pl->nested;

	DELTAC_OPAQUE(index);
	return index % DELTAC_PERL_NESTED_STATEMENTS;
}

/* The COP in the block holds for its later siblings, and all that is under them. */
DELTAC_INLINE void deltac_perl_enter_statement(struct deltac_iter *it)
{
	struct deltac_perl_state *pl = deltac_perl_state(it);

	pl->nested += pl->depths[deltac_perl_top(pl)] != pl->depth;
	pl->depths[deltac_perl_top(pl)] = pl->depth;
	pl->lines[deltac_perl_top(pl)] = deltac_block_field(it, DELTAC_PERL_COP_LINE_AT);
}

/* One step of a search in preorder. It sets it->line if it finds the op. */
static inline long deltac_perl_visit_op(__u32 pass, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	const struct deltac_perl_offsets *offsets = deltac_perl_offsets(it);
	struct deltac_perl_state *pl = deltac_perl_state(it);
	const __u32 bits = deltac_perl_read_op(it, pl->node & ~DELTAC_PERL_ASCENDS);

	(void)pass;
	if (!(pl->node & DELTAC_PERL_ASCENDS)) {
		if (!(bits & DELTAC_PERL_OP_TYPE) && pl->depth &&
		    deltac_block_field(it, DELTAC_PERL_OP_TARGET_AT) == offsets->op_nextstate)
			deltac_perl_enter_statement(it);
		if (pl->nested >= DELTAC_PERL_NESTED_STATEMENTS)
			return 1;
		if (pl->op_is_next ? it->block[0] == pl->op &&
					     (bits & DELTAC_PERL_OP_TYPE) != offsets->op_scope
				   : pl->node == pl->op) {
			it->line = pl->lines[deltac_perl_top(pl)];
			return 1;
		}
		if (bits & DELTAC_PERL_OP_HAS_CHILDREN) {
			pl->node = deltac_block_field(it, DELTAC_PERL_OP_FIRST_AT);
			pl->depth++;
			return 0;
		}
	}
	pl->node = deltac_block_field(it, DELTAC_PERL_OP_SIBLING_AT);
	if (!pl->depth || !pl->node)
		return 1;
	if (!(bits & DELTAC_PERL_OP_HAS_SIBLING)) {
		pl->nested -= pl->depths[deltac_perl_top(pl)] == pl->depth;
		pl->depth--;
		pl->node |= DELTAC_PERL_ASCENDS;
	}
	return 0;
}

/* Sets it->line for the next frame. Returns 0 if its `cop` is none. */
DELTAC_GLOBAL int deltac_perl_find_line(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_perl_state *pl;

	if (!it)
		return 0;
	pl = deltac_perl_state(it);
	if (deltac_fetch_block(it, deltac_perl_offsets(it)->cop_sequence + 4UL, pl->cop))
		return 0;
	if (pl->lacks_line)
		return 1;
	it->line = deltac_block_field(it, DELTAC_PERL_COP_LINE_AT);
	if (!pl->op ||
	    !(deltac_block_field(it, DELTAC_PERL_OP_BITS_AT) & DELTAC_PERL_OP_HAS_SIBLING))
		return 1;
	/* The sequence number tells a COP from a freed one that had its address. */
	pl->wanted = deltac_mix(
		deltac_hash_pair(pl->cop, pl->op + pl->op_is_next),
		deltac_block_field(it, deltac_perl_offsets(it)->cop_sequence) << 32 | it->line);
	if (deltac_recall(it, pl->wanted)) {
		it->line = it->word;
		return 1;
	}
	pl->node = deltac_block_field(it, DELTAC_PERL_OP_SIBLING_AT);
	pl->depth = pl->nested = pl->depths[0] = 0;
	pl->lines[0] = it->line;
	DELTAC_LOOP(DELTAC_PERL_MAX_OPS, deltac_perl_visit_op, &loop);
	deltac_remember(it, pl->wanted, it->line);
	return 1;
}

/*
 * Each sub, eval text and main program has a chain of slabs for its ops. Leaves the first slab of
 * an op's chain in it->word, or returns 0 if it has none.
 */
DELTAC_GLOBAL int deltac_perl_find_slab(struct deltac_iter *it, __u64 op)
{
	const __u64 slot = op - DELTAC_PERL_SLOT_BYTES;

	return it && deltac_word_at(it, op + DELTAC_PERL_OP_BITS_AT) & DELTAC_PERL_OP_IS_IN_SLAB &&
	       deltac_word_at(it, slot + deltac_perl_offsets(it)->slab_head -
					  8ULL * (__u16)deltac_word_at(
							 it, slot + DELTAC_PERL_SLOT_OFFSET_AT));
}

/* Moves `node` from the root of a tree towards its first COP. */
static inline long deltac_perl_descend(__u32 pass, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_perl_state *pl = deltac_perl_state(it);
	const __u32 bits = deltac_perl_read_op(it, pl->node);

	(void)pass;
	if (deltac_perl_is_cop(it, bits)) {
		pl->cop = pl->node;
		return 1;
	}
	pl->node = bits & DELTAC_PERL_OP_HAS_CHILDREN
			   ? deltac_block_field(it, DELTAC_PERL_OP_FIRST_AT)
			   : deltac_block_field(it, DELTAC_PERL_OP_SIBLING_AT);
	return 0;
}

/*
 * PL_curcop lags behind the contexts: after a call until the first statement, and after a return,
 * a die or a goto. If it is not under `root`, which the innermost frame runs, this finds one that
 * is.
 */
DELTAC_GLOBAL int deltac_perl_correct_cop(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_perl_state *pl;

	if (!it)
		return 0;
	pl = deltac_perl_state(it);
	if (!deltac_perl_find_slab(it, pl->root))
		return 0;
	pl->wanted = it->word;
	if (!deltac_perl_find_slab(it, pl->cop) || it->word == pl->wanted)
		return 0;
	pl->op = 0;
	pl->lacks_line = pl->cop != pl->at.cop || !(pl->at.role & DELTAC_PERL_HAS_ROOT);
	pl->node = deltac_word_at(it, pl->last_popped + deltac_perl_offsets(it)->cx_cop);
	if (pl->lacks_line && deltac_perl_find_slab(it, pl->node) && it->word == pl->wanted) {
		pl->cop = pl->node;
		return pl->lacks_line = 0;
	}
	/* PL_eval_root lags too. */
	if (pl->root_role & DELTAC_PERL_IS_EVAL)
		return pl->lacks_line = 0;
	pl->cop = 0;
	pl->node = pl->root;
	DELTAC_LOOP(DELTAC_PERL_MAX_DESCENT, deltac_perl_descend, &loop);
	return 0;
}

#endif
