/* SPDX-License-Identifier: MIT */
/*
 * Part of ruby.h: the name of a method's class. From 3.3 on, a class has a field for its path, and
 * a singleton class has one for the object to which it is attached. Before, these are hidden
 * instance variables: in a hash table in 3.1, and in an array whose names are in a tree of shapes
 * in 3.2.
 */
#ifndef DELTAC_RUBY_CLASSES_H
#define DELTAC_RUBY_CLASSES_H

#include <deltac/internal/runtimes/ruby/objects.h>

#define DELTAC_RUBY_MAX_VARIABLES 1024
#define DELTAC_RUBY_TABLE_ENTRY_BYTES 24 /* a hash, a key and a value */
#define DELTAC_RUBY_DELETED_HASH (~0ULL)

/* Is it the variable that is sought? A key of 0 stands for __classpath__, whose ID is not fixed. */
DELTAC_INLINE int deltac_ruby_is_sought(struct deltac_iter *it, __u64 id)
{
	struct deltac_ruby_state *state = deltac_ruby_state(it);

	if (state->key || state->class_path_id)
		return id == (state->key ?: state->class_path_id);
	if (!deltac_ruby_find_id(it, id) || !deltac_ruby_find_bytes(it, it->word) ||
	    state->size != 13 || deltac_fetch(it, it->block, 13, it->word) ||
	    it->block[0] != 0x707373616c635f5fULL ||	 /* "__classp" */
	    it->block[1] << 24 != 0x5f5f687461ULL << 24) /* "ath__" */
		return 0;
	state->class_path_id = id;
	return 1;
}

/* These two go through the names, and set `found` to the address of the value. */
static inline long deltac_ruby_try_entry(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_ruby_state *state = deltac_ruby_state(it);

	if (index >= state->cursor || deltac_fetch(it, it->block, 16, state->variables))
		return 1;
	state->variables += DELTAC_RUBY_TABLE_ENTRY_BYTES;
	if (it->block[0] == DELTAC_RUBY_DELETED_HASH || !deltac_ruby_is_sought(it, it->block[1]))
		return 0;
	state->found = state->variables - 8;
	return 1;
}

static inline long deltac_ruby_try_shape(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_ruby_state *state = deltac_ruby_state(it);
	__u32 next_index;

	(void)index;
	if (deltac_fetch_block(it, DELTAC_RUBY_AT(it, shape_bytes),
			       state->shapes + state->cursor * DELTAC_RUBY_AT(it, shape_bytes)) ||
	    !(next_index = DELTAC_RUBY_FIELD(it, shape_next_index)))
		return 1;
	state->cursor = (__u32)DELTAC_RUBY_FIELD(it, shape_parent);
	if (!deltac_ruby_is_sought(it, DELTAC_RUBY_FIELD(it, shape_name)))
		return 0;
	state->found = state->variables + 8ULL * (next_index - 1);
	return 1;
}

/* Leaves a class's field in it->word; or, for an offset of 0, its hidden variable with this key. */
DELTAC_GLOBAL int deltac_ruby_find_member(struct deltac_iter *it, __u64 class, __u32 offset,
					  __u32 key)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_ruby_state *state;

	if (!it)
		return 0;
	if (offset)
		return deltac_word_at(it, class + offset) != 0;
	state = deltac_ruby_state(it);
	state->key = key;
	state->found = 0;
	if (DELTAC_RUBY_SINCE(it, 3, 2)) {
		state->cursor = deltac_word_at(it, class) >> DELTAC_RUBY_SHAPE_SHIFT;
		state->variables = deltac_word_at(it, class + DELTAC_RUBY_AT(it, class_variables));
		if (!state->shapes) {
			deltac_word_at(it, state->context + DELTAC_RUBY_AT(it, context_thread));
			deltac_word_at(it, it->word + DELTAC_RUBY_AT(it, thread_vm));
			state->shapes =
				deltac_word_at(it, it->word + deltac_ruby_layout(it)->vm_shapes);
		}
		DELTAC_LOOP(DELTAC_RUBY_MAX_VARIABLES, deltac_ruby_try_shape, &loop);
	} else {
		deltac_word_at(it, class + DELTAC_RUBY_AT(it, class_extension));
		deltac_word_at(it, it->word + DELTAC_RUBY_AT(it, class_variables));
		deltac_fetch_block(it, DELTAC_RUBY_AT(it, table_entries) + 8, it->word);
		state->cursor = DELTAC_RUBY_FIELD(it, table_end);
		state->variables = DELTAC_RUBY_FIELD(it, table_entries);
		DELTAC_LOOP(DELTAC_RUBY_MAX_VARIABLES, deltac_ruby_try_entry, &loop);
	}
	return state->found && deltac_word_at(it, state->found);
}

DELTAC_INLINE int deltac_ruby_fetch_module(struct deltac_iter *it, __u64 value)
{
	const __u64 type = deltac_ruby_fetch(it, value) & DELTAC_RUBY_TYPE_MASK;

	return type == DELTAC_RUBY_CLASS || type == DELTAC_RUBY_MODULE;
}

/* Adds the path of the state's `owner`, or of the class whose singleton class that is. */
DELTAC_GLOBAL int deltac_ruby_name_class(struct deltac_iter *it)
{
	__u64 owner = it ? deltac_ruby_state(it)->owner : 0;

	if (!it || !deltac_ruby_fetch_module(it, owner))
		return 0;
	if ((it->block[0] & DELTAC_RUBY_TYPE_MASK) == DELTAC_RUBY_CLASS &&
	    it->block[0] & DELTAC_RUBY_AT(it, singleton_mask)) {
		it->name.detail |= DELTAC_RUBY_IS_SINGLETON;
		if (!deltac_ruby_find_member(it, owner, DELTAC_RUBY_AT(it, class_attached),
					     DELTAC_RUBY_AT(it, attached_id)) ||
		    !deltac_ruby_fetch_module(it, owner = it->word))
			return 0;
	}
	/* A class with no name of its own has an address in it, which would make endless names. */
	return deltac_ruby_find_member(it, owner, DELTAC_RUBY_AT(it, class_path), 0) &&
	       deltac_ruby_find_bytes(it, it->word) && !deltac_fetch(it, it->block, 1, it->word) &&
	       (char)it->block[0] != '#' && deltac_ruby_add_bytes(it, DELTAC_SCOPE);
}

#endif
