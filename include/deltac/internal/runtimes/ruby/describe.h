/* SPDX-License-Identifier: MIT */
/* Part of ruby.h: the function, the file and the line of the state's `shown` frame. */
#ifndef DELTAC_RUBY_DESCRIBE_H
#define DELTAC_RUBY_DESCRIBE_H

#include <deltac/internal/runtimes/ruby/classes.h>
#include <deltac/internal/runtimes/ruby/lines.h>

#define DELTAC_RUBY_MAX_NESTING 256

/*
 * A block has the method of the environment that it is nested in. An environment ends in three
 * words: the method entry, the outer environment, and the flags. In the outermost, an svar takes
 * the entry's place once `$~` or `$_` has been set, and holds it.
 */
static inline long deltac_ruby_try_environment(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_ruby_state *state = deltac_ruby_state(it);
	__u64 entry;

	(void)index;
	if (deltac_fetch(it, it->block, 24, state->cursor - 16))
		return 1;
	entry = it->block[0];
	state->cursor = it->block[2] & DELTAC_RUBY_LOCAL ? 0 : it->block[1] & ~3ULL;
	if (deltac_ruby_fetch_imemo(it, entry, DELTAC_RUBY_SVAR))
		deltac_ruby_fetch(it, entry = DELTAC_RUBY_FIELD(it, svar_method));
	if (!entry || entry % 8 ||
	    (it->block[0] & DELTAC_RUBY_IMEMO_MASK) != DELTAC_RUBY_METHOD_ENTRY)
		return !state->cursor;
	state->method = DELTAC_RUBY_FIELD(it, method_definition);
	state->owner = DELTAC_RUBY_FIELD(it, method_owner);
	return 1;
}

/* Returns 1 if nothing is left to do, as deltac_recall_frame does. */
DELTAC_GLOBAL int deltac_ruby_find_method(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_ruby_state *state;

	if (!it)
		return 1;
	state = deltac_ruby_state(it);
	state->method = state->owner = 0;
	state->cursor = state->shown.ep;
	DELTAC_LOOP(DELTAC_RUBY_MAX_NESTING, deltac_ruby_try_environment, &loop);
	return deltac_recall_frame(
		it, deltac_mix(deltac_hash_pair(state->method, state->shown.iseq), state->owner),
		deltac_hash_pair(state->source_iseq, state->source_pc));
}

/* From 3.4 on, a rescue or ensure clause and an eval are named as the code around them. */
static inline long deltac_ruby_try_parent(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_ruby_state *state = deltac_ruby_state(it);
	__u32 type;

	(void)index;
	state->found = deltac_ruby_fetch_body(it, state->cursor);
	type = DELTAC_RUBY_FIELD(it, body_type);
	return !state->found || !DELTAC_RUBY_SINCE(it, 3, 4) || type < DELTAC_RUBY_RESCUE_ISEQ ||
	       type > DELTAC_RUBY_EVAL_ISEQ ||
	       !(state->cursor = DELTAC_RUBY_FIELD(it, body_parent));
}

/* Returns 1 if the name wants a class. */
DELTAC_GLOBAL int deltac_ruby_name_function(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_ruby_state *state;
	__u64 local;

	if (!it)
		return 0;
	state = deltac_ruby_state(it);
	if (state->shown.kind != DELTAC_RUBY_PLAIN && state->method)
		return deltac_ruby_find_id(
			       it, deltac_word_at(it, state->method +
							      DELTAC_RUBY_AT(it, definition_id))) &&
		       deltac_ruby_find_bytes(it, it->word) &&
		       deltac_ruby_add_bytes(it, DELTAC_FUNCTION);
	state->cursor = state->shown.iseq;
	DELTAC_LOOP(DELTAC_RUBY_MAX_NESTING, deltac_ruby_try_parent, &loop);
	local = DELTAC_RUBY_FIELD(it, body_local);
	it->name.detail = DELTAC_RUBY_IS_LABEL;
	if (!state->found)
		return 0;
	state->key = (__u32)DELTAC_RUBY_FIELD(it, body_type);
	/* The local iseq of a block is the method, class body or file that it is written in. */
	return deltac_ruby_find_bytes(it, DELTAC_RUBY_FIELD(it, body_label)) &&
	       deltac_ruby_add_bytes(it, DELTAC_FUNCTION) &&
	       (state->key == DELTAC_RUBY_METHOD_ISEQ ||
		(deltac_ruby_fetch_body(it, local) &&
		 (__u32)DELTAC_RUBY_FIELD(it, body_type) == DELTAC_RUBY_METHOD_ISEQ));
}

DELTAC_GLOBAL int deltac_ruby_name_source(struct deltac_iter *it)
{
	__u64 path;

	if (!it || !deltac_ruby_fetch_body(it, deltac_ruby_state(it)->source_iseq))
		return 0;
	path = DELTAC_RUBY_FIELD(it, body_path);
	deltac_ruby_find_line(it, deltac_ruby_state(it)->source_pc);
	return deltac_ruby_find_path(it, path) && deltac_ruby_add_bytes(it, DELTAC_SOURCE);
}

DELTAC_INLINE void deltac_ruby_describe(struct deltac_iter *it)
{
	if (deltac_ruby_find_method(it))
		return;
	if (deltac_ruby_name_function(it))
		deltac_ruby_name_class(it);
	deltac_ruby_name_source(it);
}

#endif
