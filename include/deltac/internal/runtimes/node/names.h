/* SPDX-License-Identifier: MIT */
/*
 * Part of node.h: a function's name, as V8's stack traces choose it. That is its own property
 * `name`, or else the name that it was declared with, or else one that the parser has inferred.
 */
#ifndef DELTAC_NODE_NAMES_H
#define DELTAC_NODE_NAMES_H

#include <deltac/internal/runtimes/node/heap.h>

/* A map has its objects' size in words here, and in the next byte the index of their first
 * property. */
#define DELTAC_V8_MAP_SIZE_AT 8
#define DELTAC_V8_MAP_IS_DICTIONARY_BIT 21 /* of the word after that */
#define DELTAC_V8_PROPERTIES_AT 8
/* The length and the characters of the string "name". */
#define DELTAC_V8_NAME_KEY 0x656d616e00000004ULL
#define DELTAC_V8_MAX_DICTIONARY_WORDS 512
/* A scope with more variables keeps their names in one hash table. */
#define DELTAC_V8_MAX_LISTED_NAMES 75

/* An entry of the dictionary at `cursor` is a key, a value and a Smi. */
static inline long deltac_v8_try_property(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_node_state *v8 = deltac_node_state(it);

	/* The entries end the array. */
	if (deltac_fetch_block(it, 16, v8->cursor - 24 * (index + 1ULL)) ||
	    DELTAC_V8_READ(it, it->block[0], DELTAC_V8_STRING_LENGTH_AT) != DELTAC_V8_NAME_KEY)
		return 0;
	v8->own_name = it->block[1];
	return 1;
}

/*
 * Sets `own_name`, to what need not be a string. A function with a computed key holds it as its
 * only in-object property. Object.defineProperty moves a function's properties to a dictionary.
 * Returns 0 if no function with this map has one.
 */
DELTAC_GLOBAL int deltac_v8_find_own_name(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_node_state *v8;
	__u64 words;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	if (deltac_fetch_block(it, 16,
			       DELTAC_V8_READ(it, v8->function, 0) - 1 + DELTAC_V8_MAP_SIZE_AT))
		return 0;
	if (!(it->block[1] >> DELTAC_V8_MAP_IS_DICTIONARY_BIT & 1)) {
		words = (__u8)(it->block[0] >> 8);
		if ((__u8)it->block[0] != words + 1)
			return 0;
		v8->own_name = DELTAC_V8_READ(it, v8->function, 8 * words);
		return 1;
	}
	v8->cursor = DELTAC_V8_READ(it, v8->function, DELTAC_V8_PROPERTIES_AT);
	words = deltac_v8_array_length(it, v8->cursor);
	v8->cursor += DELTAC_V8_ARRAY_DATA_AT - 1 + 8 * words;
	if (words <= DELTAC_V8_MAX_DICTIONARY_WORDS)
		DELTAC_LOOP(words / 3, deltac_v8_try_property, &loop);
	return 1;
}

/*
 * Copies the name of `shared`, and leaves in `offset` where it begins in its script, or -1. Returns
 * 1 if it has none yet, with an inferred one in `key`.
 */
DELTAC_INLINE int deltac_v8_add_name(struct deltac_iter *it)
{
	struct deltac_node_state *v8;
	__u64 scope, slot;

	v8 = deltac_node_state(it);
	v8->offset = -1;
	if (v8->own_name && !deltac_v8_add_string(it, DELTAC_FUNCTION, v8->own_name))
		v8->own_name = 0;
	scope = DELTAC_V8_READ(it, v8->shared, DELTAC_V8(it, shared_name));
	if (deltac_v8_type(it, scope) != DELTAC_V8(it, type_scope)) {
		if (!v8->own_name)
			deltac_v8_add_string(it, DELTAC_FUNCTION, scope);
		return 0;
	}
	/* After its variables come its name, that one's slot, the name that was inferred, and its
	 * extent. */
	slot = (__u32)DELTAC_V8_SMI(DELTAC_V8_READ(it, scope, 24));
	slot = 8 * (1 + DELTAC_V8(it, scope_variables) + slot +
		    (slot < DELTAC_V8_MAX_LISTED_NAMES ? slot : 1));
	/* From V8 13 the extent is before the variables. */
	DELTAC_V8_READ(it, scope, it->runtime.version >= 13 ? 32 : slot + 24);
	v8->offset = (__u32)it->word ? -1 : DELTAC_V8_SMI(it->word);
	if (v8->own_name ||
	    deltac_v8_add_string(it, DELTAC_FUNCTION, DELTAC_V8_READ(it, scope, slot)))
		return 0;
	v8->key = DELTAC_V8_READ(it, scope, slot + 16);
	return !deltac_v8_add_string(it, DELTAC_FUNCTION, v8->key);
}

#define DELTAC_V8_MAX_PIECES 24

/* Appends the first piece of the string at `cursor` to the `value` bytes in the block. */
static inline long deltac_v8_take_piece(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_node_state *v8 = deltac_node_state(it);
	const int is_last = (deltac_v8_type(it, v8->cursor) &
			     (DELTAC_V8_FIRST_NONSTRING | DELTAC_V8_FORM)) != DELTAC_V8_CONS;
	__u64 used;

	(void)index;
	if (!deltac_v8_find_text(
		    it, is_last ? v8->cursor
				: DELTAC_V8_READ(it, v8->cursor, DELTAC_V8_STRING_DATA_AT)) ||
	    v8->width != 1)
		return 1;
	used = v8->value;
	DELTAC_OPAQUE(used);
	if (used > sizeof(it->block) / 2 ||
	    deltac_fetch_within(it, (char *)it->block + used, v8->length, sizeof(it->block) / 2,
				v8->text))
		return 1;
	v8->value += (__s64)v8->length;
	v8->cursor = is_last ? 0 : DELTAC_V8_READ(it, v8->cursor, DELTAC_V8_STRING_SECOND_AT);
	return is_last;
}

/* For the name that V8 infers, as "a.b", which is a list of short pieces. Returns 0 if it is empty.
 */
DELTAC_GLOBAL int deltac_v8_add_inferred_name(struct deltac_iter *it, __u64 string)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_node_state *v8;
	__u64 *to;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	v8->cursor = string;
	v8->value = 0;
	DELTAC_LOOP(DELTAC_V8_MAX_PIECES, deltac_v8_take_piece, &loop);
	if (v8->cursor || !v8->value || v8->value > DELTAC_MAX_TEXT ||
	    !(to = deltac_next_part(&it->name)))
		return 0;
	__builtin_memcpy(to, it->block, DELTAC_MAX_TEXT);
	return deltac_end_part(&it->name, DELTAC_FUNCTION, v8->value, DELTAC_TEXT_LATIN1);
}

#endif
