/* SPDX-License-Identifier: MIT */
/*
 * The frames of Perl 5.32 to 5.44, as caller() gives them. ../iter.h says what this must define.
 *
 * A frame's name comes from its context, and its position from the COP that the next context has
 * saved. Perl_runops_standard, the run loop, leaves no trace in the contexts, so groups are
 * numbered. There is one for the main program and one for each callback from C.
 */
#ifndef DELTAC_PERL_H
#define DELTAC_PERL_H

#include <deltac/internal/runtimes/perl/contexts.h>
#include <deltac/internal/runtimes/perl/lines.h>
#include <deltac/internal/runtimes/perl/names.h>

#define DELTAC_PERL_MAX_CONTEXTS 4096
#define DELTAC_PERL_MAX_ENVS 1024
#define DELTAC_PERL_NEAR_STACK_BYTES (1U << 20)

/*
 * A JMPENV lies in each native frame that catches exceptions, and begins with a pointer to the one
 * before. The very first is in the interpreter. This moves `node` to the one after `wanted`, or
 * after that first.
 */
static inline long deltac_perl_try_env(__u32 pass, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_perl_state *pl = deltac_perl_state(it);
	const __u64 previous = deltac_word_at(it, pl->node);

	(void)pass;
	if (previous == pl->wanted || !deltac_word_at(it, previous)) {
		pl->node = previous ? pl->node : 0;
		return 1;
	}
	pl->node = previous;
	return 0;
}

/* Leaves that JMPENV in `node`, or returns 0. */
DELTAC_GLOBAL int deltac_perl_find_env(struct deltac_iter *it, __u64 previous)
{
	struct deltac_iter_loop loop = { it };

	if (!it)
		return 0;
	deltac_perl_state(it)->wanted = previous;
	deltac_perl_state(it)->node = deltac_perl_variable(it, DELTAC_PERL_top_env);
	DELTAC_LOOP(DELTAC_PERL_MAX_ENVS, deltac_perl_try_env, &loop);
	return deltac_perl_state(it)->node > it->first_sp;
}

/* Returns 0 if this thread has none. */
DELTAC_GLOBAL int deltac_perl_find_interpreter(struct deltac_iter *it)
{
	const struct deltac_perl_layout *layout;
	struct deltac_perl_state *pl;
	__u64 own;

	if (!it)
		return 0;
	layout = deltac_perl_layout(it);
	pl = deltac_perl_state(it);
	if (!layout->first_interpreter.address)
		return 1;
	if (layout->thread_key.address) {
		deltac_perl_load(it, &layout->thread_key, 0);
		pl->interpreter = deltac_find_specific(it, it->word) ? it->word : 0;
		if (!pl->interpreter ||
		    deltac_word_at(it, deltac_perl_variable(it, DELTAC_PERL_top_env)))
			return pl->interpreter != 0;
	}
	/* While a thread clones or destroys another's interpreter, its key leads to that one. */
	own = pl->interpreter;
	deltac_perl_load(it, &layout->first_interpreter, 0);
	pl->interpreter = it->word;
	if (own && deltac_perl_variable(it, DELTAC_PERL_top_env) - it->first_sp >=
			   DELTAC_PERL_NEAR_STACK_BYTES)
		pl->interpreter = own;
	return pl->interpreter != 0;
}

/* Leaves in `root` the tree of ops that the context at the cursor runs. */
DELTAC_INLINE int deltac_perl_find_root(struct deltac_iter *it)
{
	struct deltac_perl_state *pl;

	pl = deltac_perl_state(it);
	if (pl->at.role & DELTAC_PERL_IS_MAIN)
		pl->root = deltac_perl_variable(it, DELTAC_PERL_main_root);
	else if (pl->at.role & DELTAC_PERL_IS_EVAL)
		pl->root = deltac_perl_variable(it, DELTAC_PERL_eval_root);
	else if (deltac_perl_read_cv(it, pl->at.cv))
		pl->root = deltac_block_field(it, DELTAC_PERL_CV_ROOT_AT);
	pl->root_role = pl->at.role;
	return 0;
}

/* Takes one step through all contexts, to count the groups. */
static inline long deltac_perl_survey(__u32 pass, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_perl_state *pl = deltac_perl_state(it);

	pl->at.role = 0;
	if (!deltac_perl_try_context(pass, loop))
		return 0;
	if (!pl->at.role)
		return 1;
	it->grouping.count += deltac_perl_enters_group(&pl->at);
	if (!pl->root_role && pl->at.role & DELTAC_PERL_HAS_ROOT)
		deltac_perl_find_root(it);
	/* die pops contexts, and so may call DESTROY, before it leaves their loops with longjmp. */
	if (!it->grouping.inner_count && pl->at.role & DELTAC_PERL_GUARDS_CALL) {
		it->grouping.inner_count = it->grouping.count;
		it->grouping.boundary = pl->at.env;
	}
	return 0;
}

DELTAC_GLOBAL int deltac_perl_count_groups(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_perl_state *pl;

	if (!it)
		return 0;
	pl = deltac_perl_state(it);
	pl->savestack = deltac_perl_variable(it, DELTAC_PERL_savestack);
	deltac_perl_rewind(it);
	DELTAC_LOOP(DELTAC_PERL_MAX_CONTEXTS, deltac_perl_survey, &loop);
	if (pl->at.index >= 0 || pl->at.next_stack)
		it->grouping.count = 0;
	it->grouping.boundary =
		it->grouping.boundary && deltac_perl_find_env(it, it->grouping.boundary) ? pl->node
											 : 0;
	it->grouping.nested_loop_start = deltac_perl_layout(it)->docatch_start;
	it->grouping.nested_loop_end = deltac_perl_layout(it)->docatch_end;
	deltac_perl_rewind(it);
	pl->cop = deltac_perl_variable(it, DELTAC_PERL_curcop);
	pl->op = deltac_perl_variable(it, DELTAC_PERL_op);
	return 0;
}

/* Moves the cursor on, and sets the iterator's frame and anchor for it. */
DELTAC_GLOBAL int deltac_perl_advance(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_perl_state *pl;
	__u32 was_main;

	if (!it)
		return 0;
	pl = deltac_perl_state(it);
	was_main = pl->at.role & DELTAC_PERL_IS_MAIN;
	it->frame = !was_main && deltac_perl_next_context(&loop);
	if (it->frame) {
		if (deltac_perl_enters_group(&pl->at))
			deltac_number_group(it);
	} else if (!was_main && !deltac_perl_variable(it, DELTAC_PERL_main_root) &&
		   (__u32)deltac_word_at(it, pl->cop + DELTAC_PERL_COP_LINE_AT) &&
		   deltac_perl_find_env(it, 0)) {
		/* perl_parse is compiling the main program, which has no ops or context yet. */
		pl->at.role = DELTAC_PERL_IS_MAIN;
		it->frame = it->anchor = pl->node;
	}
	return 0;
}

DELTAC_INLINE int deltac_perl_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	(void)w;
	if (!deltac_perl_find_interpreter(it))
		return 0;
	deltac_perl_count_groups(it);
	deltac_perl_advance(it);
	return deltac_perl_correct_cop(it);
}

/* Describes the frame at the cursor, or returns 0 if it is none. */
DELTAC_GLOBAL int deltac_perl_describe(struct deltac_iter *it)
{
	struct deltac_perl_state *pl;
	__u32 kind;

	if (!it)
		return 0;
	pl = deltac_perl_state(it);
	kind = pl->at.role & DELTAC_PERL_IS_SHOWN;
	/* A comparator has its context between its calls too, and any callback before and after. */
	if (!kind ||
	    (!pl->has_begun && it->has_spare_groups && pl->at.role & DELTAC_PERL_BEGINS_LOOP))
		return 0;
	if (deltac_recall_frame(
		    it, kind == DELTAC_PERL_IS_SUB ? pl->at.cv : kind,
		    deltac_hash_pair(pl->cop, pl->op + pl->op_is_next + 2ULL * pl->lacks_line)))
		return 1;
	it->name.detail = kind;
	return (kind != DELTAC_PERL_IS_SUB || deltac_perl_add_sub(it, pl->at.cv)) &&
	       ((deltac_perl_add_file(it, pl->cop) && deltac_perl_find_line(it)) ||
		kind != DELTAC_PERL_IS_MAIN);
}

/* Takes the caller's position from the context at the cursor. */
DELTAC_GLOBAL int deltac_perl_leave_context(struct deltac_iter *it)
{
	struct deltac_perl_state *pl;

	if (!it)
		return 0;
	pl = deltac_perl_state(it);
	pl->has_begun = 1;
	if (pl->at.role & DELTAC_PERL_IS_SHOWN) {
		pl->cop = pl->at.cop;
		pl->op = pl->at.return_op;
		pl->op_is_next = 1;
		pl->lacks_line = 0;
	}
	return 0;
}

DELTAC_INLINE int deltac_perl_next(struct deltac_iter *it)
{
	const int is_shown = deltac_perl_describe(it);

	deltac_perl_leave_context(it);
	deltac_perl_advance(it);
	return is_shown;
}

/* Perl generates no code. */
DELTAC_INLINE int deltac_perl_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	(void)it;
	(void)w;
	return 0;
}

#endif
