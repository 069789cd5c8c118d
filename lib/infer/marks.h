/*
 * What inference has found out about each byte of the gaps, by its index in them. It is stored in
 * bitmaps, and in labels that runs of bytes share, so it takes less memory than the code does. A
 * struct marks owns its arrays.
 */
#ifndef INFER_MARKS_H
#define INFER_MARKS_H

#include "base/vec.h"

/* The high bit is the byte's in cell.claimed, and the low one that in cell.settled. */
enum byte_status {
	BYTE_FREE,
	BYTE_TRIED,  /* an analysis that claimed it failed; another may still claim it */
	BYTE_ACTIVE, /* an analysis in progress has claimed it */
	BYTE_OWNED,  /* final: it has its rule, or is known to have none */
};

/* Why a function is thought to begin somewhere, in rising order of trust. */
enum evidence {
	EVIDENCE_NONE,
	EVIDENCE_POINTER, /* a relocation or a jump, either of which may lead to a mere label */
	EVIDENCE_SYMBOL,
	EVIDENCE_CALL,
};

/* Whether a function returns to its caller. */
enum return_verdict {
	RETURN_UNTRIED,
	RETURN_DOES,
	RETURN_NEVER,
	RETURN_UNKNOWN, /* its analysis failed, is in progress, or left code out */
};

#define CLAIM_RULE_BITS 17
#define CLAIM_DEPTH_BITS 6

/* The label of a byte that is active or owned. */
union claim {
	uint32_t label;
	struct {
		uint32_t rule_id : CLAIM_RULE_BITS;
		uint32_t depth : CLAIM_DEPTH_BITS; /* of the analysis that has claimed it */
		uint32_t is_guess : 1;		   /* no symbol or call leads to its function */
		uint32_t unused : 8;
	};
};

/* What is known of an address where a function may begin or a call ends. Elsewhere it is all 0. */
union note {
	uint32_t label;
	struct {
		uint32_t evidence : 2;	 /* that a function begins here */
		uint32_t verdict : 2;	 /* on that function */
		uint32_t is_no_stub : 1; /* it is known to be no PLT entry */
		uint32_t
			follows_noreturn : 1; /* the call that ends here is assumed not to return */
		uint32_t unused : 26;
	};
};

#define CELL_BYTES 64

/* A label has a claim in its low bits, or a note in its high ones. */
#define NOTE_SHIFT 24
#define CLAIM_MASK ((1U << NOTE_SHIFT) - 1)

/* Some bytes of a cell, and their claim or their note. */
struct share {
	uint64_t bytes;
	uint32_t label;
	uint32_t next; /* an index in marks.shares, or 0 at the end of the list */
};

/* The bitmaps have a bit for each of CELL_BYTES bytes of code. */
struct cell {
	uint64_t claimed, settled;
	uint64_t starts; /* the first bytes of claimed instructions */
	uint64_t noted;
	/* A byte has the claim and the note in `common`, unless a share in the list holds it. */
	uint32_t common, first;
};

struct marks {
	struct cell *cells;
	VEC(struct share) shares;
	bool lacked_memory; /* some label is wrong for that reason */
};

/* All bytes begin free. False if memory runs out. A zeroed value may be freed too. */
bool marks_init(struct marks *marks, size_t size);
void marks_free(struct marks *marks);

static inline struct cell *cell_of(const struct marks *marks, size_t at)
{
	return &marks->cells[at / CELL_BYTES];
}

static inline uint64_t bit_of(size_t at)
{
	return 1ULL << at % CELL_BYTES;
}

/* A note's label has its top bit set, so that it is never 0. */
static inline bool is_note(uint32_t label)
{
	return label >> 31;
}

static inline uint32_t label_of(const struct marks *marks, size_t at, bool of_note)
{
	const struct cell *cell = cell_of(marks, at);

	for (uint32_t i = cell->first; i; i = marks->shares.at[i].next)
		if (marks->shares.at[i].bytes & bit_of(at) &&
		    is_note(marks->shares.at[i].label) == of_note)
			return marks->shares.at[i].label;
	return cell->common;
}

static inline bool marks_is_claimed(const struct marks *marks, size_t at)
{
	return cell_of(marks, at)->claimed & bit_of(at);
}

static inline enum byte_status marks_status(const struct marks *marks, size_t at)
{
	return 2 * marks_is_claimed(marks, at) + !!(cell_of(marks, at)->settled & bit_of(at));
}

static inline bool marks_is_start(const struct marks *marks, size_t at)
{
	return cell_of(marks, at)->starts & bit_of(at);
}

/*
 * Marks an instruction at `at` + N for each bit N. They must be claimed before anything else reads
 * the marks.
 */
static inline void marks_add_starts(struct marks *marks, size_t at, uint64_t starts)
{
	struct cell *cell = cell_of(marks, at);

	cell[0].starts |= starts << at % CELL_BYTES;
	cell[1].starts |= starts >> 1 >> (CELL_BYTES - 1 - at % CELL_BYTES);
}

/* Only for a claimed byte. */
static inline union claim marks_claim(const struct marks *marks, size_t at)
{
	return (union claim){ label_of(marks, at, false) & CLAIM_MASK };
}

static inline union note marks_note(const struct marks *marks, size_t at)
{
	const struct cell *cell = cell_of(marks, at);

	return (union note){ cell->noted & bit_of(at)
				     ? label_of(marks, at, true) >> NOTE_SHIFT & 0x7f
				     : 0 };
}

/* A bit for each of the 64 bytes from `at` that is claimed or has a note. */
static inline uint64_t marks_ahead(const struct marks *marks, size_t at)
{
	const struct cell *cell = cell_of(marks, at);

	return (cell[0].claimed | cell[0].noted) >> at % CELL_BYTES |
	       (cell[1].claimed | cell[1].noted) << 1 << (CELL_BYTES - 1 - at % CELL_BYTES);
}

/* The index of the first byte after `at` that is claimed or noted, or one at most 64 further. */
static inline size_t marks_clear_up_to(const struct marks *marks, size_t at, size_t gap_end)
{
	return MIN(at + 1 + __builtin_ctzll(marks_ahead(marks, at + 1) | 1ULL << 63), gap_end);
}

void marks_set_note(struct marks *marks, size_t at, union note note);

/* The rest work on the bytes [from, to). */

/* Makes them active. */
void marks_set_claim(struct marks *marks, size_t from, size_t to, union claim claim);
/* BYTE_FREE and BYTE_TRIED undo any claim. The other two are only for claimed bytes. */
void marks_set_status(struct marks *marks, size_t from, size_t to, enum byte_status status);
/* Makes unclaimed bytes owned, as no instructions and without notes. */
void marks_reserve(struct marks *marks, size_t from, size_t to, uint32_t rule_id);
/* The first that is claimed, or that is not; `to` if there is none. */
size_t marks_find(const struct marks *marks, size_t from, size_t to, bool is_claimed);

/* Gives back the memory of the cells in [from, to), which must not be used again. */
void marks_discard(struct marks *marks, size_t from, size_t to);

/*
 * Splits a cell wherever the rule may change. Returns a bit for the first byte of each part, and
 * sets that byte's entry in rule_ids, which has CELL_BYTES. Unclaimed parts get 0.
 */
uint64_t marks_split_cell(const struct marks *marks, const struct cell *cell, uint32_t *rule_ids);

#endif
