/* SPDX-License-Identifier: MIT */
/*
 * Part of ruby.h: from an instruction to its line. An iseq has an array of lines, and a succinct
 * bit vector with a bit set at each position where the next of them begins. So the index of a line
 * is the rank of its position: the number of bits that are set up to there.
 */
#ifndef DELTAC_RUBY_LINES_H
#define DELTAC_RUBY_LINES_H

#include <deltac/internal/runtimes/ruby/layout.h>

/* The first positions have their ranks written out, in 7 bits each and 9 to a word. */
#define DELTAC_RUBY_DIRECT_RANKS 54
/*
 * Each block after those has a word with the rank before it, one with the ranks within it before
 * each further word of bits, in 9 bits each, and then 8 words of bits.
 */
#define DELTAC_RUBY_RANK_BLOCK_BITS 512
#define DELTAC_RUBY_RANK_BLOCK_BYTES 80

DELTAC_INLINE int deltac_ruby_rank(struct deltac_iter *it, __u64 vector, __u32 position)
{
	__u32 bit, rank;

	if (position < DELTAC_RUBY_DIRECT_RANKS)
		return deltac_word_at(it, vector + position / 9 * 8ULL) >> position % 9 * 7 & 0x7f;
	position -= DELTAC_RUBY_DIRECT_RANKS;
	bit = position % DELTAC_RUBY_RANK_BLOCK_BITS;
	deltac_fetch(it, it->block, DELTAC_RUBY_RANK_BLOCK_BYTES,
		     vector + DELTAC_RUBY_DIRECT_RANKS / 9 * 8ULL +
			     (__u64)(position / DELTAC_RUBY_RANK_BLOCK_BITS) *
				     DELTAC_RUBY_RANK_BLOCK_BYTES);
	rank = it->block[0] + (bit < 64 ? 0 : it->block[1] >> (bit / 64 - 1) * 9 & 0x1ff);
	return (int)(rank + __builtin_popcountll(deltac_block_field(it, 16 + bit / 64 * 8ULL)
						 << (63 - bit % 64)));
}

/*
 * Sets it->line for the body in it->block. A pc points past its instruction. YJIT stores it only
 * before a call that may look at it, so until then it can be anything; that gives the first line.
 */
DELTAC_INLINE int deltac_ruby_find_line(struct deltac_iter *it, __u64 pc)
{
	__u64 position, lines;
	__u32 count, rank = 1;

	position = (pc - DELTAC_RUBY_FIELD(it, body_code)) / 8 - 1;
	if (position >= (__u32)DELTAC_RUBY_FIELD(it, body_size))
		position = 0;
	lines = DELTAC_RUBY_FIELD(it, body_lines);
	count = DELTAC_RUBY_FIELD(it, body_line_count);
	if (count > 1)
		rank = deltac_ruby_rank(it, DELTAC_RUBY_FIELD(it, body_line_index), position);
	if (rank - 1 < count)
		deltac_fetch(it, &it->line, 4,
			     lines + (rank - 1ULL) * DELTAC_RUBY_AT(it, line_bytes));
	/* eval can begin at a negative line. */
	if ((__s32)it->line < 0)
		it->line = 0;
	return 0;
}

#endif
