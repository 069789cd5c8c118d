/* SPDX-License-Identifier: MIT */
/*
 * Part of node.h: V8's objects and strings. A pointer to an object has its lowest bit set, and a
 * small integer (Smi) is the high half of a word. Objects move, so each is checked by its type.
 */
#ifndef DELTAC_NODE_HEAP_H
#define DELTAC_NODE_HEAP_H

#include <deltac/internal/runtimes/memo.h>
#include <deltac/internal/runtimes/text.h>

/* Offsets that all versions share. */
#define DELTAC_V8_MAP_TYPE_AT 12
#define DELTAC_V8_ARRAY_LENGTH_AT 8
#define DELTAC_V8_ARRAY_DATA_AT 16
#define DELTAC_V8_STRING_LENGTH_AT 12
#define DELTAC_V8_STRING_DATA_AT 16   /* or the string that it rests on */
#define DELTAC_V8_STRING_SECOND_AT 24 /* a slice's offset, or an external string's data */
#define DELTAC_V8_SCRIPT_SOURCE_AT 8
#define DELTAC_V8_SCRIPT_NAME_AT 16
#define DELTAC_V8_SCRIPT_LINE_AT 24
#define DELTAC_V8_SCRIPT_ID_AT 64

/* The bits of a string's type. */
#define DELTAC_V8_FIRST_NONSTRING 128
#define DELTAC_V8_IS_ONE_BYTE 8
#define DELTAC_V8_IS_UNCACHED 16
enum deltac_v8_string_form {
	DELTAC_V8_SEQUENTIAL,
	DELTAC_V8_CONS,
	DELTAC_V8_EXTERNAL,
	DELTAC_V8_SLICED,
	DELTAC_V8_THIN = 5,
	DELTAC_V8_FORM = 7,
};

struct DELTAC_OVERLAY deltac_node_layout {
	/* Instance types. */
	__u16 type_function, type_shared, type_scope, type_script, type_bytecode;
	__u16 type_code, type_stream, type_bytes, type_trusted_bytes;
	/* Offsets, each named for its class and then its field. */
	__u16 function_shared, shared_name, shared_script;
	__u16 bytecode_data, bytecode_positions;
	__u16 code_flags, code_size, code_positions;
	__u16 code_start; /* of the field that has it; before V8 11, of the instructions themselves
			   */
	/* Indices, and kinds of code. */
	__u16 scope_variables, deopt_literals, deopt_inlinings;
	__u16 kind_interpreted, kind_baseline;
	__u16 bytecode_count;
	__u64 bytecode_sizes; /* the ELF address of a table for each of the three widths of operand
			       */
};

struct DELTAC_OVERLAY deltac_node_state {
	__u32 is_live; /* the heap is read at the moment of the walk */
	__u32 work;    /* blocks that this walk has searched */

	/* The generated code at the walk's pc, or 0 in a builtin. */
	__u64 code, start;
	__u32 kind;

	/* The frame that is being described. */
	__u32 has_entered, is_anonymous;
	__u64 outermost; /* the SharedFunctionInfo of the frame's own function */
	__u64 shared;	 /* of the one that is next to be shown */
	__u64 position;	 /* a SourcePosition in that, or 0 */

	/* The string that was found last. */
	__u64 text, length, width;

	/* For the searches. */
	__u64 cursor, end, key, bytecodes;
	__s64 offset, wanted, value;
};

DELTAC_DECLARE_RUNTIME(node)

#define DELTAC_V8(it, name) (deltac_node_layout(it)->name)
#define DELTAC_V8_READ(it, object, offset) deltac_word_at(it, (object)-1 + (offset))
#define DELTAC_V8_SMI(word) ((__s32)((word) >> 32))
#define DELTAC_V8_NO_TYPE 0xffff

/* In the midst of a collection, a moved object has its new address in place of its map. */
DELTAC_GLOBAL int deltac_v8_type(struct deltac_iter *it, __u64 object)
{
	if (!it || (object & 7) != 1 || !DELTAC_V8_READ(it, object, 0))
		return DELTAC_V8_NO_TYPE;
	if (!(it->word & 7))
		deltac_word_at(it, it->word);
	return (it->word & 7) != 1 ||
			       deltac_fetch(it, &it->word, 2, it->word - 1 + DELTAC_V8_MAP_TYPE_AT)
		       ? DELTAC_V8_NO_TYPE
		       : (__u16)it->word;
}

/* The field of an object if that has the type, and else 0. */
DELTAC_INLINE __u64 deltac_v8_field(struct deltac_iter *it, __u64 object, __u64 offset, int type)
{
	const __u64 field = DELTAC_V8_READ(it, object, offset);

	return deltac_v8_type(it, field) == type ? field : 0;
}

DELTAC_INLINE __u64 deltac_v8_array_length(struct deltac_iter *it, __u64 array)
{
	DELTAC_V8_READ(it, array, DELTAC_V8_ARRAY_LENGTH_AT);
	return it->word >> 32 ?: it->word;
}

/* Sets `text`, `length` and `width`. Returns 0 for what is no string, or has pieces. */
DELTAC_GLOBAL int deltac_v8_find_text(struct deltac_iter *it, __u64 string)
{
	struct deltac_node_state *v8;
	int type, i;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	v8->length = (__u32)DELTAC_V8_READ(it, string, DELTAC_V8_STRING_LENGTH_AT);
	v8->text = 0;
	for (i = 0; i < 3 && (type = deltac_v8_type(it, string)) < DELTAC_V8_FIRST_NONSTRING; i++) {
		v8->width = type & DELTAC_V8_IS_ONE_BYTE ? 1 : 2;
		if ((type & DELTAC_V8_FORM) == DELTAC_V8_SEQUENTIAL) {
			v8->text = string - 1 + DELTAC_V8_STRING_DATA_AT + v8->text * v8->width;
			return (__u32)DELTAC_V8_READ(it, string, DELTAC_V8_STRING_LENGTH_AT) >=
			       v8->length;
		}
		DELTAC_V8_READ(it, string, DELTAC_V8_STRING_SECOND_AT);
		if ((type & DELTAC_V8_FORM) == DELTAC_V8_EXTERNAL) {
			v8->text = it->word + v8->text * v8->width;
			return !(type & DELTAC_V8_IS_UNCACHED) &&
			       (__u32)DELTAC_V8_READ(it, string, DELTAC_V8_STRING_LENGTH_AT) >=
				       v8->length;
		}
		if ((type & DELTAC_V8_FORM) == DELTAC_V8_SLICED)
			v8->text += DELTAC_V8_SMI(it->word);
		string = DELTAC_V8_READ(it, string, DELTAC_V8_STRING_DATA_AT);
	}
	return 0;
}

/* Returns 0 if the string is empty or cannot be read. */
DELTAC_INLINE int deltac_v8_add_string(struct deltac_iter *it, __u32 part, __u64 string)
{
	const struct deltac_node_state *v8 = deltac_node_state(it);

	return deltac_v8_find_text(it, string) && v8->length &&
	       deltac_add_text(it, part, v8->text, v8->length * v8->width, v8->width);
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

/* A walk in BPF searches so many blocks of memory. What it has found is kept for the next. */
#ifdef __bpf__
#define DELTAC_V8_MAX_WORK 2048
#else
#define DELTAC_V8_MAX_WORK (1U << 22)
#endif

#endif
