/* One row of the DWARF table, cut down to the columns that unwinding needs, and its rule. */
#ifndef EHFRAME_STATE_H
#define EHFRAME_STATE_H

#include "base/cursor.h"
#include "deltas/table.h"

enum column {
	COLUMN_RA,
	COLUMN_FP,
	COLUMN_SP,
	COLUMN_EXTRA,
	COLUMN_COUNT,
};

/* Beside enum deltac_place: valid DWARF that no place can say. */
#define PLACE_OTHER 0xff

/* Plain words, so that it can be hashed and compared quickly. */
struct frame_key {
	uint64_t cfa_reg;
	uint64_t cfa_offset;
	uint64_t columns[COLUMN_COUNT]; /* each a struct deltac_saved */
};

struct frame_state {
	struct frame_key key;
	/* If set, it overrides the register and offset, which a later instruction can revive. */
	const uint8_t *cfa_expression;
	size_t cfa_expression_size;
};

static inline uint64_t column_pack(struct deltac_saved saved)
{
	uint64_t word;

	memcpy(&word, &saved, sizeof(word));
	return word;
}

#define MEMO_BITS 9

/* Adds states to a table as rows. It remembers the rules of recent states. */
struct row_writer {
	struct table *table;
	enum deltac_source source;
	struct memo {
		struct frame_key key;
		uint32_t rule_id;
	} memo[1U << MEMO_BITS];
};

void row_writer_add_slowly(struct row_writer *writer, struct memo *memo,
			   const struct frame_state *state, uint64_t start, uint64_t end);

static inline void row_writer_add(struct row_writer *writer, const struct frame_state *state,
				  uint64_t start, uint64_t end)
{
	const struct frame_key *key = &state->key;
	uint64_t mixed = key->cfa_offset + key->cfa_reg + (key->columns[COLUMN_FP] >> 16) +
			 (key->columns[COLUMN_RA] >> 4) + (key->columns[COLUMN_EXTRA] >> 24);
	struct memo *memo = &writer->memo[mixed * 0x9e3779b97f4a7c15ULL >> (64 - MEMO_BITS)];
	uint64_t differs = (key->cfa_reg ^ memo->key.cfa_reg) |
			   (key->cfa_offset ^ memo->key.cfa_offset) |
			   (uintptr_t)state->cfa_expression;

#pragma GCC unroll 4
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		differs |= key->columns[i] ^ memo->key.columns[i];
	if (likely(!differs))
		table_add(writer->table, start, end, memo->rule_id);
	else
		row_writer_add_slowly(writer, memo, state, start, end);
}

#endif
