/* SPDX-License-Identifier: MIT */
/* Part of ruby.h: reading strings, arrays, symbols and instruction sequences (iseqs). */
#ifndef DELTAC_RUBY_OBJECTS_H
#define DELTAC_RUBY_OBJECTS_H

#include <deltac/internal/runtimes/ruby/layout.h>
#include <deltac/internal/runtimes/text.h>

#define DELTAC_RUBY_MAX_STRING (1U << 20)
#define DELTAC_RUBY_IDS_IN_PAGE 512

/* Copies an object's start to it->block, and returns its flags; or 0 for an immediate value. */
DELTAC_INLINE __u64 deltac_ruby_fetch(struct deltac_iter *it, __u64 value)
{
	return !value || value % 8 || deltac_fetch(it, it->block, DELTAC_RUBY_OBJECT_BYTES, value)
		       ? 0
		       : it->block[0];
}

DELTAC_INLINE int deltac_ruby_fetch_imemo(struct deltac_iter *it, __u64 value, __u64 type)
{
	return (deltac_ruby_fetch(it, value) & DELTAC_RUBY_IMEMO_MASK) == type;
}

/* Leaves the address of a string's bytes in it->word, and their number in the state's `size`. */
DELTAC_GLOBAL int deltac_ruby_find_bytes(struct deltac_iter *it, __u64 value)
{
	struct deltac_ruby_state *state;

	if (!it || (deltac_ruby_fetch(it, value) & DELTAC_RUBY_TYPE_MASK) != DELTAC_RUBY_STRING)
		return 0;
	state = deltac_ruby_state(it);
	state->size = it->block[DELTAC_RUBY_LENGTH_AT / 8];
	it->word = it->block[DELTAC_RUBY_STRING_POINTER_AT / 8];
	if (!(it->block[0] & DELTAC_RUBY_STRING_APART)) {
		it->word = value + DELTAC_RUBY_AT(it, string_embedded);
		if (DELTAC_RUBY_AT(it, string_length_mask))
			state->size = it->block[0] >> 14 & DELTAC_RUBY_AT(it, string_length_mask);
	}
	return state->size <= DELTAC_RUBY_MAX_STRING;
}

/* Makes a part of the name from the string that was found last. */
DELTAC_INLINE int deltac_ruby_add_bytes(struct deltac_iter *it, __u32 part)
{
	return deltac_add_text(it, part, it->word, deltac_ruby_state(it)->size, 0);
}

/* An element of an array, or 0. */
DELTAC_INLINE __u64 deltac_ruby_element(struct deltac_iter *it, __u64 array, __u64 index)
{
	const __u64 flags = deltac_ruby_fetch(it, array);
	__u64 length = it->block[DELTAC_RUBY_LENGTH_AT / 8];
	__u64 elements = it->block[DELTAC_RUBY_ARRAY_POINTER_AT / 8];

	if (flags & DELTAC_RUBY_ARRAY_EMBEDDED) {
		length = flags >> DELTAC_RUBY_ARRAY_LENGTH_SHIFT &
			 DELTAC_RUBY_AT(it, array_length_mask);
		elements = array + DELTAC_RUBY_LENGTH_AT;
	}
	return (flags & DELTAC_RUBY_TYPE_MASK) == DELTAC_RUBY_ARRAY && index < length
		       ? deltac_word_at(it, elements + 8 * index)
		       : 0;
}

/* Leaves in it->word the string of an ID, or 0. They lie in pages, each beside its symbol. */
DELTAC_GLOBAL int deltac_ruby_find_id(struct deltac_iter *it, __u64 id)
{
	if (!it)
		return 0;
	if (id > DELTAC_RUBY_AT(it, last_operator_id))
		id >>= DELTAC_RUBY_ID_SHIFT;
	deltac_word_at(it, it->bias + deltac_ruby_layout(it)->symbols);
	it->word = deltac_ruby_element(it, it->word, id / DELTAC_RUBY_IDS_IN_PAGE);
	it->word = deltac_ruby_element(it, it->word, id % DELTAC_RUBY_IDS_IN_PAGE * 2);
	return it->word != 0;
}

/* Copies an iseq's body to it->block, and leaves its address in it->word. */
DELTAC_GLOBAL int deltac_ruby_fetch_body(struct deltac_iter *it, __u64 iseq)
{
	if (!it || !deltac_ruby_fetch_imemo(it, iseq, DELTAC_RUBY_ISEQ))
		return 0;
	it->word = DELTAC_RUBY_FIELD(it, iseq_body);
	return !deltac_fetch_block(it, DELTAC_RUBY_AT(it, body_local) + 8, it->word);
}

/* As deltac_ruby_find_bytes, for an iseq's path. That is a string, or the first of a pair. */
DELTAC_INLINE int deltac_ruby_find_path(struct deltac_iter *it, __u64 path)
{
	return deltac_ruby_find_bytes(it, deltac_ruby_element(it, path, 0) ?: path);
}

#endif
