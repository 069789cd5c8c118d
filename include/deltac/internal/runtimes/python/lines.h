/* SPDX-License-Identifier: MIT */
/*
 * Part of python.h: from an instruction of a code object to its line, by the object's table. A
 * table can only be read from its start, and a generated function's may have megabytes. So the memo
 * keeps what each block of one adds to the instruction and the line. Its key is a hash of the
 * block's bytes, and so no entry goes stale.
 */
#ifndef DELTAC_PYTHON_LINES_H
#define DELTAC_PYTHON_LINES_H

#include <deltac/internal/runtimes/memo.h>
#include <deltac/internal/runtimes/python/layout.h>

/* A block counts 1 towards a walk's work, and this much more if it has to be decoded. */
#define DELTAC_PYTHON_DECODING_WORK 15
#define DELTAC_PYTHON_MAX_LINE_WORK (1U << 18)
#define DELTAC_PYTHON_MAX_ENTRY_BYTES 25

/*
 * co_linetable from 3.11 on. Only an entry's first byte has its top bit set. It holds a form
 * and a number of instructions. Forms 10 to 12 add 0 to 2 to the line; 13 and 14 are followed
 * by a signed varint to add, of 6 bits a byte; and 15 has no line. The rest is about columns.
 */
DELTAC_INLINE void deltac_python_take_location(struct deltac_python_lines *t, __u32 byte)
{
	__u32 form = byte >> 3 & 15;

	if (byte & 0x80) {
		t->is_found = t->ahead < 0;
		if (t->is_found)
			return;
		t->ahead -= 2 * (__s32)((byte & 7) + 1);
		t->line += form == 11 || form == 12 ? (__s32)form - 10 : 0;
		t->has_line = form != 15;
		t->is_in_varint = form == 13 || form == 14;
		t->varint = t->varint_shift = 0;
	} else if (t->is_in_varint) {
		t->varint |= (byte & 63) << (t->varint_shift & 31);
		t->varint_shift += 6;
		t->is_in_varint = byte & 64;
		if (!t->is_in_varint)
			t->line = (__s32)(t->line +
					  (t->varint & 1 ? -(t->varint >> 1) : t->varint >> 1));
	}
}

/*
 * Before 3.11, pairs of a size in bytes and a signed change of the line. In 3.10 the change
 * applies to the instructions of that size, and -128 gives them no line. In 3.9's co_lnotab
 * it applies to those that follow.
 */
DELTAC_INLINE void deltac_python_take_pair(struct deltac_python_lines *t, __u32 version,
					   __u32 index, __u32 byte)
{
	if (index % 2 == 0) {
		t->ahead -= (__s32)byte;
		return;
	}
	t->is_found = t->ahead < 0;
	t->has_line = version == 9 || byte != 0x80;
	if (version == 9 ? !t->is_found : t->has_line)
		t->line += (__s8)byte;
}

static inline long deltac_python_take_byte(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_python_lines *t = &deltac_python_state(it)->lines;
	const __u8 byte = deltac_block_field(it, index);

	if (it->runtime.version >= 11)
		deltac_python_take_location(t, byte);
	else
		deltac_python_take_pair(t, it->runtime.version, index, byte);
	return t->is_found != 0;
}

/* Reads the table's next block, which ends with an entry. The last gets no key. */
DELTAC_GLOBAL int deltac_python_read_block(struct deltac_iter *it)
{
	struct deltac_python_lines *t;
	__u64 key = 1;

	if (!it)
		return 0;
	t = &deltac_python_state(it)->lines;
	t->block_key = 0;
	t->block_bytes = t->end - t->next;
	if (t->block_bytes <= sizeof(it->block))
		return t->block_bytes && !deltac_fetch_block(it, t->block_bytes, t->next);
	if (deltac_fetch_block(it, sizeof(it->block), t->next))
		return 0;
	for (int i = 0; i < DELTAC_BLOCK_WORDS; i++)
		key = deltac_mix(key, it->block[i]);
	t->block_key = key | 1;
	t->block_bytes = sizeof(it->block);
	for (int i = 0; it->runtime.version >= 11 && i < DELTAC_PYTHON_MAX_ENTRY_BYTES; i++)
		if (deltac_block_field(it, --t->block_bytes) & 0x80)
			break;
	return 1;
}

DELTAC_GLOBAL int deltac_python_decode_block(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };

	if (it)
		DELTAC_LOOP(deltac_python_state(it)->lines.block_bytes, deltac_python_take_byte,
			    &loop);
	return 0;
}

static inline long deltac_python_take_block(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_python_lines *t = &deltac_python_state(it)->lines;

	(void)index;
	if (++deltac_python_state(it)->line_work > DELTAC_PYTHON_MAX_LINE_WORK ||
	    !deltac_python_read_block(it))
		return 1;
	t->next += t->block_bytes;
	if (t->block_key && deltac_recall(it, t->block_key) &&
	    t->ahead >= (__s32)(it->word >> 32)) {
		t->ahead -= (__s32)(it->word >> 32);
		t->line = (__s32)(t->line + (__u32)it->word);
		return 0;
	}
	deltac_python_state(it)->line_work += DELTAC_PYTHON_DECODING_WORK;
	t->ahead_before = t->ahead;
	t->line_before = t->line;
	deltac_python_decode_block(it);
	if (t->block_key && !t->is_found)
		deltac_remember(it, t->block_key,
				(__u64)(t->ahead_before - t->ahead) << 32 |
					((__u32)t->line - (__u32)t->line_before));
	return t->is_found != 0;
}

/* Says which line deltac_python_find_line is to find. `offset` is in bytes. */
DELTAC_INLINE void deltac_python_want_line(struct deltac_iter *it, __u64 table, int first_line,
					   int offset)
{
	deltac_python_state(it)->lines = (struct deltac_python_lines){
		.next = table,
		.ahead = offset,
		.line = first_line,
		.has_line = 1,
		.is_found = offset < 0,
	};
}

/* Sets it->line, unless it cannot be told, and returns 1. It overwrites the block. */
DELTAC_GLOBAL int deltac_python_find_line(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_python_lines *t;

	if (!it || it->is_repeat)
		return 1;
	t = &deltac_python_state(it)->lines;
	if (!t->is_found) {
		if (deltac_fetch(it, &t->end, 8,
				 t->next + deltac_python_past_head(it, DELTAC_PYTHON_SIZE_AT)))
			return 1;
		t->next += deltac_python_past_head(it, DELTAC_PYTHON_BYTES_AT);
		t->end += t->next;
		DELTAC_LOOP(DELTAC_PYTHON_MAX_LINE_WORK, deltac_python_take_block, &loop);
	}
	if (t->next == t->end)
		t->is_found |= t->ahead < 0 || it->runtime.version == 9;
	if (t->is_found && t->has_line && t->line > 0)
		it->line = t->line;
	return 1;
}

#endif
