/* SPDX-License-Identifier: MIT */
/* Part of python.h: from an instruction of a code object to its line, by the object's table. */
#ifndef DELTAC_PYTHON_LINES_H
#define DELTAC_PYTHON_LINES_H

#include <deltac/internal/runtimes/iter.h>

/* Offsets in a bytes object. */
#define DELTAC_PYTHON_SIZE_AT 16
#define DELTAC_PYTHON_BYTES_AT 32
/* An instruction whose entry lies further into its table gets no line. */
#define DELTAC_PYTHON_MAX_TABLE (1U << 16)

/* It begins it->own. */
struct DELTAC_OVERLAY deltac_python_lines {
	__u64 next, end; /* the addresses of the table's unread bytes */
	/* From the end of the entries so far to the instruction; negative once they cover it. */
	__s32 ahead;
	__s32 line;
	__u32 varint;
	__u8 varint_shift, is_in_varint;
	__u8 has_line; /* the last entry gives one */
	__u8 is_found;
};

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
	struct deltac_python_lines *t = (struct deltac_python_lines *)it->own;
	__u64 left = t->end - t->next;
	__u8 byte;

	if (!left ||
	    (index % sizeof(it->block) == 0 &&
	     deltac_fetch_block(it, left < sizeof(it->block) ? left : sizeof(it->block), t->next)))
		return 1;
	t->next++;
	byte = deltac_block_field(it, index);
	if (it->runtime.version >= 11)
		deltac_python_take_location(t, byte);
	else
		deltac_python_take_pair(t, it->runtime.version, index, byte);
	return t->is_found != 0;
}

/* Sets it->line, unless it cannot be told. `offset` is in bytes. It overwrites the block. */
DELTAC_GLOBAL int deltac_python_find_line(struct deltac_iter *it, __u64 table, int first_line,
					  int offset)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_python_lines *t;

	if (!it)
		return 0;
	t = (struct deltac_python_lines *)it->own;
	*t = (struct deltac_python_lines){ .ahead = offset, .line = first_line, .has_line = 1 };
	t->is_found = offset < 0;
	if (!t->is_found) {
		if (deltac_fetch(it, &t->end, 8, table + DELTAC_PYTHON_SIZE_AT))
			return 0;
		t->next = table + DELTAC_PYTHON_BYTES_AT;
		t->end += t->next;
		DELTAC_LOOP(DELTAC_PYTHON_MAX_TABLE, deltac_python_take_byte, &loop);
	}
	if (t->next == t->end)
		t->is_found |= t->ahead < 0 || it->runtime.version == 9;
	if (t->is_found && t->has_line && t->line > 0)
		it->line = t->line;
	return 0;
}

#endif
