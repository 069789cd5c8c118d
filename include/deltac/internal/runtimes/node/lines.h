/* SPDX-License-Identifier: MIT */
/*
 * Part of node.h: from a position in a script to its line. V8 lists a script's lines only once
 * something has asked for them, so the newlines in its source are counted. The memo keeps the count
 * at each chunk's start, and the line of each position.
 */
#ifndef DELTAC_NODE_LINES_H
#define DELTAC_NODE_LINES_H

#include <deltac/internal/runtimes/node/heap.h>

#define DELTAC_V8_CHUNK_BYTES 8192ULL

/* Adds the newlines among the block's characters to `value`. */
DELTAC_GLOBAL int deltac_v8_count_block(struct deltac_iter *it)
{
	__u64 ones, low, count = 0;

	if (!it)
		return 0;
	/* A lane is one character. The sum sets the top bit of each that is not a newline. */
	ones = deltac_node_state(it)->width == 1 ? 0x0101010101010101ULL : 0x0001000100010001ULL;
	low = ones * (deltac_node_state(it)->width == 1 ? 0x7f : 0x7fff);
	for (int i = 0; i < DELTAC_BLOCK_WORDS; i++) {
		const __u64 word = it->block[i] ^ ones * '\n';

		count += ~(((word & low) + low) | word | low) >>
			 ((8 * deltac_node_state(it)->width - 1) & 63);
	}
	count = (count & 0x00ff00ff00ff00ffULL) + (count >> 8 & 0x00ff00ff00ff00ffULL);
	deltac_node_state(it)->value += (__s64)(count * 0x0001000100010001ULL >> 48);
	return 0;
}

/* Moves `cursor` back by a chunk, until the memo has the count there. */
static inline long deltac_v8_try_chunk(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_node_state *v8 = deltac_node_state(it);

	(void)index;
	if (!v8->cursor || deltac_recall(it, deltac_mix(v8->key, v8->cursor))) {
		v8->value = v8->cursor ? (__s64)it->word : 1;
		return 1;
	}
	v8->cursor -= DELTAC_V8_CHUNK_BYTES;
	return 0;
}

static inline long deltac_v8_pass_block(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_node_state *v8 = deltac_node_state(it);
	__u64 size = v8->end - v8->cursor;

	(void)index;
	if (size < sizeof(it->block))
		__builtin_memset(it->block, 0, sizeof(it->block));
	else
		size = sizeof(it->block);
	if (!size || ++v8->work > DELTAC_V8_MAX_WORK ||
	    deltac_note_unread(it, v8->text + v8->cursor,
			       deltac_fetch_block(it, size, v8->text + v8->cursor)))
		return 1;
	deltac_v8_count_block(it);
	v8->cursor += size;
	if (v8->cursor % DELTAC_V8_CHUNK_BYTES == 0)
		deltac_remember(it, deltac_mix(v8->key, v8->cursor), v8->value);
	return 0;
}

/* Sets it->line, unless that takes more work than is left. */
DELTAC_GLOBAL int deltac_v8_find_line(struct deltac_iter *it, __u64 script, __u32 position)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_node_state *v8;

	if (!it || !deltac_v8_find_text(it, DELTAC_V8_READ(it, script, DELTAC_V8_SCRIPT_SOURCE_AT)))
		return 0;
	v8 = deltac_node_state(it);
	if (position > v8->length)
		return 0;
	/* A script's ID is unique in its isolate, and each thread has its own. */
	v8->key = deltac_hash_pair(it->thread_pointer,
				   DELTAC_V8_READ(it, script, DELTAC_V8_SCRIPT_ID_AT) + v8->length);
	v8->end = position * v8->width;
	if (!deltac_recall(it, deltac_mix(v8->key, v8->end))) {
		v8->cursor = v8->end - v8->end % DELTAC_V8_CHUNK_BYTES;
		DELTAC_LOOP(1U << 18, deltac_v8_try_chunk, &loop);
		DELTAC_LOOP(DELTAC_V8_MAX_WORK, deltac_v8_pass_block, &loop);
		if (v8->cursor != v8->end)
			return 0;
		deltac_remember(it, deltac_mix(v8->key, v8->end), v8->value);
		it->word = v8->value;
	}
	it->line = it->word;
	it->line += DELTAC_V8_SMI(DELTAC_V8_READ(it, script, DELTAC_V8_SCRIPT_LINE_AT));
	return 0;
}

#endif
