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

#define DELTAC_V8_KNOWN_MAPS 16

struct DELTAC_OVERLAY deltac_node_state {
	__u32 is_live; /* the heap is read at the moment of the walk */
	__u32 work;    /* blocks that this walk has searched */

	/* The generated code at the walk's pc, or 0 in a builtin. */
	__u64 code, start;
	__u32 kind, size;

	/* The frame that is being described. */
	__u32 is_anonymous;
	__u64 function;	 /* the frame's own JSFunction */
	__u64 outermost; /* the SharedFunctionInfo of that */
	__u64 shared;	 /* of the one that is next to be shown */
	__u64 own_name;	 /* the property `name` of `function`, if it has one; or 0 */
	__u64 position;	 /* a SourcePosition in that, or 0 */

	/* The string that was found last. */
	__u64 text, length, width;

	/* For the searches. */
	__u64 cursor, end, key, bytecodes;
	__s64 offset, wanted, value;

	/* The maps that this walk has met, each with its instance type in the top 16 bits. */
	__u64 maps[DELTAC_V8_KNOWN_MAPS];
};

DELTAC_DECLARE_RUNTIME(node)

#define DELTAC_V8(it, name) (deltac_node_layout(it)->name)
#define DELTAC_V8_READ(it, object, offset) deltac_word_at(it, (object)-1 + (offset))
#define DELTAC_V8_SMI(word) ((__s32)((word) >> 32))
#define DELTAC_V8_NO_TYPE 0xffff

/* In the midst of a collection, a moved object has its new address in place of its map. */
DELTAC_GLOBAL int deltac_v8_type(struct deltac_iter *it, __u64 object)
{
	__u64 map, index, *known;

	if (!it || (object & 7) != 1 || !DELTAC_V8_READ(it, object, 0))
		return DELTAC_V8_NO_TYPE;
	map = it->word & 7 ? it->word : deltac_word_at(it, it->word);
	if ((map & 0xffff000000000007ULL) != 1)
		return DELTAC_V8_NO_TYPE;
	index = deltac_mix(0, map) >> 32;
	DELTAC_OPAQUE(index);
	known = &deltac_node_state(it)->maps[index % DELTAC_V8_KNOWN_MAPS];
	if (*known << 16 != map << 16)
		*known = DELTAC_V8_READ(it, map, DELTAC_V8_MAP_TYPE_AT)
				 ? it->word << 48 | map
				 : (__u64)DELTAC_V8_NO_TYPE << 48;
	return (int)(*known >> 48);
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
	/* The kernel may be moving its page. A frame that lacks it must not be kept for later
	 * walks. */
	deltac_note_unread(it, string, type == DELTAC_V8_NO_TYPE && (string & 7) == 1);
	return 0;
}

/* Returns 0 if the string is empty or cannot be read. */
DELTAC_INLINE int deltac_v8_add_string(struct deltac_iter *it, __u32 part, __u64 string)
{
	const struct deltac_node_state *v8 = deltac_node_state(it);

	return deltac_v8_find_text(it, string) && v8->length &&
	       deltac_add_text(it, part, v8->text, v8->length * v8->width, v8->width);
}

/* A walk in BPF searches so many blocks of memory. What it has found is kept for the next. */
#ifdef __bpf__
#define DELTAC_V8_MAX_WORK 2048
#else
#define DELTAC_V8_MAX_WORK (1U << 22)
#endif

#endif
