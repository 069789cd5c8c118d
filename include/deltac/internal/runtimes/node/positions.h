/* SPDX-License-Identifier: MIT */
/*
 * Part of node.h: from a place in bytecode or machine code to a SourcePosition. That has the offset
 * in the script plus 1 from bit 1, and the number of an inlined call plus 1 from bit 31.
 */
#ifndef DELTAC_NODE_POSITIONS_H
#define DELTAC_NODE_POSITIONS_H

#include <deltac/internal/runtimes/node/heap.h>

#define DELTAC_V8_SCRIPT_OFFSET(position) ((__s32)((position) >> 1 & 0x3fffffff) - 1)
#define DELTAC_V8_INLINING(position) ((__s32)((position) >> 31 & 0xffff) - 1)
#define DELTAC_V8_MAX_ENTRIES 65536
#define DELTAC_V8_PREFIXES 4 /* the first bytecodes, which widen the next one's operands */

/* Leaves in it->word the number at `cursor`, which has 7 bits a byte, and moves that on. */
DELTAC_GLOBAL int deltac_v8_read_number(struct deltac_iter *it)
{
	__u64 bytes, sum = 0;

	if (!it)
		return 0;
	bytes = deltac_word_at(it, deltac_node_state(it)->cursor);
	for (int i = 0; i < 8; i++, bytes >>= 8) {
		sum |= (bytes & 0x7f) << 7 * i;
		deltac_node_state(it)->cursor++;
		if (!(bytes & 0x80))
			break;
	}
	it->word = sum;
	return 0;
}

/* Sets `cursor` and `end` to the contents of an array of bytes. Returns 0 if it is none. */
DELTAC_GLOBAL int deltac_v8_open_bytes(struct deltac_iter *it, __u64 array)
{
	const int type = deltac_v8_type(it, array);

	if (!it || (type != DELTAC_V8(it, type_bytes) && type != DELTAC_V8(it, type_trusted_bytes)))
		return 0;
	deltac_node_state(it)->cursor = array - 1 + DELTAC_V8_ARRAY_DATA_AT;
	deltac_node_state(it)->end =
		deltac_node_state(it)->cursor + deltac_v8_array_length(it, array);
	return 1;
}

/* An entry has the changes to the code's offset and to the position. The first has flags below it.
 */
static inline long deltac_v8_take_entry(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_node_state *v8 = deltac_node_state(it);

	(void)index;
	if (v8->cursor >= v8->end)
		return 1;
	deltac_v8_read_number(it);
	v8->offset += (__s64)(it->word >> (it->runtime.version >= 14 ? 2 : 1));
	if (v8->offset > v8->wanted)
		return 1;
	deltac_v8_read_number(it);
	v8->position += it->word >> 1 ^ -(it->word & 1);
	return 0;
}

/* Sets `position` by the table's last entry up to an offset. */
DELTAC_GLOBAL int deltac_v8_find_position(struct deltac_iter *it, __u64 table, int offset)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_node_state *v8;

	if (!it || !deltac_v8_open_bytes(it, table))
		return 0;
	v8 = deltac_node_state(it);
	/* Another table may come to lie here, but not with the same size and start. */
	v8->key = deltac_mix(deltac_hash_pair(v8->end, deltac_word_at(it, v8->cursor)),
			     (v8->end - v8->cursor) << 32 | (__u32)offset);
	if (deltac_recall(it, v8->key)) {
		v8->position = it->word;
		return 0;
	}
	v8->offset = -1;
	v8->wanted = offset;
	DELTAC_LOOP(DELTAC_V8_MAX_ENTRIES, deltac_v8_take_entry, &loop);
	return deltac_remember(it, v8->key, v8->position);
}

/* Baseline code has a table of the size of its prologue, and then of each bytecode's code. */
static inline long deltac_v8_pass_bytecode(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_node_state *v8 = deltac_node_state(it);
	__u64 code, width;

	if (v8->cursor >= v8->end)
		return 1;
	deltac_v8_read_number(it);
	v8->wanted -= (__s64)it->word;
	if (v8->wanted <= 0 || !index)
		return v8->wanted <= 0;
	code = deltac_word_at(it, v8->bytecodes + v8->offset);
	width = (__u8)code < DELTAC_V8_PREFIXES ? 1 + code % 2 : 0;
	code = it->bias + DELTAC_V8(it, bytecode_sizes) + width * DELTAC_V8(it, bytecode_count) +
	       (__u8)(width ? code >> 8 : code);
	v8->offset += (width != 0) + (__u8)deltac_word_at(it, code);
	return deltac_note_unread(it, code, !it->word);
}

/* Leaves in `offset` that of the bytecode whose baseline code ends at or after pc. Returns 0 if
 * none does. */
DELTAC_GLOBAL int deltac_v8_find_bytecode(struct deltac_iter *it, __u64 bytecode, __u64 pc)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_node_state *v8;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	if (!DELTAC_V8(it, bytecode_sizes) ||
	    !deltac_v8_open_bytes(it, DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_positions))))
		return 0;
	v8->key = deltac_mix(deltac_hash_pair(pc, deltac_word_at(it, v8->cursor)),
			     v8->end - v8->cursor);
	if (deltac_recall(it, v8->key)) {
		v8->offset = (__s64)it->word - 1;
		return 1;
	}
	v8->bytecodes = bytecode - 1 + DELTAC_V8(it, bytecode_data);
	v8->offset = 0;
	v8->wanted = (__s64)(pc - v8->start);
	DELTAC_LOOP(DELTAC_V8_MAX_ENTRIES, deltac_v8_pass_bytecode, &loop);
	return v8->wanted <= 0 && !deltac_remember(it, v8->key, v8->offset + 1);
}

#endif
