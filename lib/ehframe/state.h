/*
 * The interpreter's state, which is one row of the DWARF table with only the columns that
 * unwinding needs, and the row writer, which turns states into rules. The writer owns its
 * caches, and the caller owns the table.
 */
#ifndef EHFRAME_STATE_H
#define EHFRAME_STATE_H

#include "base/cursor.h"
#include "deltas/table.h"

/* The registers whose rules are tracked. */
enum column {
	COLUMN_RA,
	COLUMN_FP,
	COLUMN_SP,
	COLUMN_EXTRA,
	COLUMN_COUNT,
};

/* An addition to enum deltac_place, for a valid DWARF register rule that no place can express. */
#define PLACE_OTHER 0xff

/* A state without the CFA's offset. Most instructions change the offset and leave this alone. */
struct register_rules {
	uint64_t cfa_reg;
	uint64_t columns[COLUMN_COUNT]; /* each a struct deltac_saved, from column_pack */
};

#define CACHED_OFFSETS 256
#define CACHED_CHANGE_BITS 5

/* What an instruction of up to two bytes was found to do to some register rules. */
struct rule_change {
	uint64_t key; /* the CIE's index, and then the instruction in 16 bits; 0: unused */
	struct rule_cache *result;
};

/*
 * The IDs of the rules that have these register rules, indexed by the CFA's offset / 8. With
 * it, most rows need neither a struct deltac_rule nor a look-up in the table's hash of rules.
 */
struct rule_cache {
	struct rule_cache *older; /* all of a writer's caches form a list */
	struct register_rules regs;
	uint32_t rule_ids[CACHED_OFFSETS];		      /* 0: not cached yet */
	struct rule_change changes[1U << CACHED_CHANGE_BITS]; /* by the hash of their keys */
};

/* The current row of the DWARF table. */
struct frame_state {
	struct register_rules regs;
	uint64_t cfa_offset;
	/* The cache for `regs`, or NULL. Whoever changes regs or sets an expression clears it. */
	struct rule_cache *cache;
	/* If set, it defines the CFA. cfa_offset is kept for a later DW_CFA_def_cfa_register. */
	const uint8_t *cfa_expression;
	size_t cfa_expression_size;
};

/* Columns are kept as words so that they are cheap to copy, hash and compare. */
static inline uint64_t column_pack(struct deltac_saved saved)
{
	uint64_t word;

	memcpy(&word, &saved, sizeof(word));
	return word;
}

#define CACHE_HASH_BITS 10

/* Set `table` and `source`, and zero the rest. */
struct row_writer {
	struct table *table;
	enum deltac_source source;
	struct rule_cache *caches[1U << CACHE_HASH_BITS];
	struct rule_cache *newest;
};

void row_writer_free(struct row_writer *writer);

/*
 * Finds or makes the cache for state->regs, and sets state->cache. It does nothing if the CFA
 * is an expression, or if there is no room: a state without a cache is only slower.
 */
void row_writer_find_cache(struct row_writer *writer, struct frame_state *state);
/* The ID of the rule of a state whose CFA is no expression. RULE_NONE if the table has failed. */
uint32_t row_writer_rule(struct row_writer *writer, const struct frame_state *state);
/* Adds the state's rule for [start, end). A failure is recorded in the table. */
void row_writer_add(struct row_writer *writer, struct frame_state *state, uint64_t start,
		    uint64_t end);

/* Returns NULL for an offset that is negative, too large or not a multiple of 8. */
static inline uint32_t *rule_cache_slot(struct rule_cache *cache, uint64_t cfa_offset)
{
	return cfa_offset & ~(8ULL * (CACHED_OFFSETS - 1)) ? NULL
							   : &cache->rule_ids[cfa_offset / 8];
}

#endif
