/* The stretches of code that no table covers, with what has been found out about each byte. */
#ifndef INFER_GAPS_H
#define INFER_GAPS_H

#include "arch/decode.h"
#include "deltas/table.h"
#include "elf/image.h"

enum byte_status {
	BYTE_FREE,
	BYTE_TRIED, /* an analysis that came here failed */
	BYTE_ACTIVE,
	BYTE_OWNED,
};

/* Why a function is thought to begin somewhere, in rising order of trust. */
enum evidence {
	EVIDENCE_NONE,
	EVIDENCE_POINTER, /* which may be to a label */
	EVIDENCE_SYMBOL,
	EVIDENCE_CALL,
};

enum verdict_on_return {
	RETURN_UNTRIED,
	RETURN_DOES,
	RETURN_NEVER,
	RETURN_UNKNOWN, /* its analysis failed */
};

#define MARK_RULE_BITS 17
#define MARK_DEPTH_BITS 6

struct mark {
	uint32_t rule_id : MARK_RULE_BITS;
	uint32_t depth : MARK_DEPTH_BITS; /* of the analysis for which it is active */
	uint32_t status : 2;
	uint32_t is_start : 1; /* of an instruction */
	uint32_t is_guess : 1; /* with is_start: no symbol or call leads to its function */
	uint32_t evidence : 2;
	uint32_t verdict : 2;
	uint32_t is_cut : 1; /* the call before it does not return */
};

struct gap {
	uint64_t start, end;
	size_t at; /* in bytes and marks */
};

struct gaps {
	const struct arch *arch;
	VEC(struct gap) list; /* but those that hold only padding */
	byte_vec bytes;
	struct mark *marks;
	struct memo *memo;	/* of decoded instructions; may be NULL */
	const struct gap *last; /* that was found */
};

/* A zeroed value may be freed. */
bool gaps_read(struct gaps *gaps, const struct image *image, const struct table *known,
	       uint64_t *code_digest, struct deltac_error *err);
void gaps_free(struct gaps *gaps);

const struct gap *gaps_search(struct gaps *gaps, uint64_t vaddr);

/* NULL outside the gaps. */
static inline const struct gap *gaps_find(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *last = gaps->last;

	return last && vaddr >= last->start && vaddr < last->end ? last : gaps_search(gaps, vaddr);
}

static inline const uint8_t *gaps_bytes(const struct gaps *gaps, const struct gap *gap,
					uint64_t vaddr)
{
	return gaps->bytes.at + gap->at + (vaddr - gap->start);
}

static inline struct mark *gaps_mark(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gap ? &gaps->marks[gap->at + (vaddr - gap->start)] : NULL;
}

/* FLOW_INVALID outside the gaps, and for zeros. */
void gaps_decode(struct gaps *gaps, uint64_t vaddr, struct insn *insn);
/* The first address from vaddr that is not padding, or the end of its gap. */
uint64_t gaps_skip_padding(struct gaps *gaps, uint64_t vaddr);
/* Does what lies before it look like the end of a function? */
bool gaps_follows_an_end(struct gaps *gaps, uint64_t vaddr);

#endif
