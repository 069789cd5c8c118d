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

/* All of a state but the CFA's offset, which is what most instructions change. */
struct frame_shape {
	uint64_t cfa_reg;
	uint64_t columns[COLUMN_COUNT]; /* each a struct deltac_saved */
};

#define FAMILY_OFFSETS 256

/* The rules of one shape by the CFA's offset in words, so that a row needs no hashing. */
struct family {
	struct frame_shape shape;
	uint32_t rule_ids[FAMILY_OFFSETS]; /* 0 until it is first needed */
};

struct frame_state {
	struct frame_shape shape;
	uint64_t cfa_offset;
	struct family
		*family; /* of the shape; NULL if it has not been looked up since that changed */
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

#define FAMILY_SLOT_BITS 10

/* Adds states to a table as rows. */
struct row_writer {
	struct table *table;
	enum deltac_source source;
	struct family *families[1U << FAMILY_SLOT_BITS];
};

void row_writer_free(struct row_writer *writer);

/* Sets state->family, unless it has an expression or there are too many shapes. */
void row_writer_find_family(struct row_writer *writer, struct frame_state *state);
void row_writer_add(struct row_writer *writer, struct frame_state *state, uint64_t start,
		    uint64_t end);

/* Where a family keeps the rule for an offset, or NULL. */
static inline uint32_t *family_slot(struct family *family, uint64_t cfa_offset)
{
	return cfa_offset & ~(8ULL * (FAMILY_OFFSETS - 1)) ? NULL
							   : &family->rule_ids[cfa_offset / 8];
}

#endif
