/*
 * The interpreter's state, which is one row of the DWARF table with only the columns that
 * unwinding needs, and the row writer, which turns states into rules.
 *
 * Functions lead through the same few states. So the writer numbers each set of register rules
 * that it meets, and a state is only that number and the CFA's offset. It memoises what a change
 * of one column leads to, and which rule a state gives.
 */
#ifndef EHFRAME_STATE_H
#define EHFRAME_STATE_H

#include "base/cursor.h"
#include "deltas/table.h"

/* The CFA's register, and the registers whose rules are tracked. */
enum column {
	COLUMN_CFA,
	COLUMN_RA,
	COLUMN_FP,
	COLUMN_SP,
	COLUMN_EXTRA,
	COLUMN_COUNT,
};

/* An addition to enum deltac_place, for a valid DWARF register rule that no place can express. */
#define PLACE_OTHER 0xff

/* The current row of the DWARF table. */
struct frame_state {
	uint32_t regs; /* the number of its register rules; 0 only if the table has failed */
	/* An expression leaves this alone, for a later DW_CFA_def_cfa_register. */
	uint64_t cfa_offset;
};

/* Columns are kept as words so that they are cheap to copy, hash and compare. */
static inline uint64_t column_pack(struct deltac_saved saved)
{
	uint64_t word;

	memcpy(&word, &saved, sizeof(word));
	return word;
}

/* The word of COLUMN_CFA. All the numbers that no machine has are alike. */
static inline uint64_t column_pack_cfa(uint64_t reg)
{
	return MIN(reg, ARCH_REGISTERS);
}

#define CACHED_REGS 1024U
#define CACHED_OFFSETS 256
#define CACHED_CHANGE_BITS 8

/* The IDs of the rules that have one set of register rules, by the CFA's offset / 8. */
struct rule_cache {
	uint32_t rule_ids[CACHED_OFFSETS]; /* 0: not cached */
};

/* The caller owns the table. */
struct row_writer {
	struct table *table;
	enum deltac_source source;
	struct intern register_rules;
	/* By the rules' number. Those with nothing cached, such as the last, share an empty one. */
	struct rule_cache *caches[CACHED_REGS + 1];
	/* A direct-mapped cache. A zeroed entry matches nothing that a sound state asks for. */
	struct cached_change {
		uint64_t word;
		uint32_t key; /* the rules' number and the column */
		uint32_t result;
	} changes[1U << CACHED_CHANGE_BITS];
};

/* The functions below record any failure in the table. */
void row_writer_init(struct row_writer *writer, struct table *table, enum deltac_source source);
void row_writer_free(struct row_writer *writer);

/* The number of the register rules that have these COLUMN_COUNT words. */
uint32_t regs_of_columns(struct row_writer *writer, const uint64_t *columns);
uint64_t regs_column(const struct row_writer *writer, uint32_t regs, enum column column);
/* The number of the rules that differ from `regs` in that this expression defines the CFA. */
uint32_t regs_with_expression(struct row_writer *writer, uint32_t regs, struct cursor expression);
/* Only for regs_with. */
uint32_t regs_change(struct row_writer *writer, uint32_t regs, enum column column, uint64_t word);

/* The number of the rules that differ from `regs` in that the column has this word. */
static inline uint32_t regs_with(struct row_writer *writer, uint32_t regs, enum column column,
				 uint64_t word)
{
	const uint32_t key = regs * COLUMN_COUNT + column;
	struct cached_change *known =
		&writer->changes[hash_to_bits(word ^ (uint64_t)key << 16, CACHED_CHANGE_BITS)];

	if (unlikely(known->key != key || known->word != word))
		*known = (struct cached_change){ word, key,
						 regs_change(writer, regs, column, word) };
	return known->result;
}

/* row_writer_add may put another in its place. */
static inline const struct rule_cache *row_writer_cache(const struct row_writer *writer,
							uint32_t regs)
{
	return writer->caches[MIN(regs, CACHED_REGS)];
}

/* The rotation puts an offset that is no multiple of 8 past the cache's end, like a large one. */
static inline uint64_t rule_cache_index(uint64_t cfa_offset)
{
	return cfa_offset >> 3 | cfa_offset << 61;
}

/* Adds the state's rows for [start, end). If it has one rule throughout, that is cached. */
void row_writer_add(struct row_writer *writer, struct frame_state state, uint64_t start,
		    uint64_t end);

#endif
