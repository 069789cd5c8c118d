/*
 * The gaps: the ranges of code that no unwind table covers. A struct gaps owns a copy of their
 * bytes, and a mark for each byte with what inference has found out about it.
 */
#ifndef INFER_GAPS_H
#define INFER_GAPS_H

#include "arch/decode.h"
#include "deltas/table.h"
#include "elf/image.h"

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

#define MARK_RULE_BITS 17
#define MARK_DEPTH_BITS 6

struct mark {
	uint32_t rule_id : MARK_RULE_BITS;
	uint32_t depth : MARK_DEPTH_BITS; /* of the analysis that has claimed it */
	uint32_t status : 2;
	uint32_t is_start : 1;	       /* it is the first byte of an instruction */
	uint32_t is_guess : 1;	       /* with is_start: no symbol or call leads to its function */
	uint32_t evidence : 2;	       /* that a function begins here */
	uint32_t verdict : 2;	       /* on that function */
	uint32_t follows_noreturn : 1; /* the call that ends here is assumed not to return */
};

struct gap {
	uint64_t start, end;
	size_t at; /* the index of its first byte in gaps.bytes and gaps.marks */
};

struct gaps {
	const struct arch *arch;
	VEC(struct gap) list; /* sorted; gaps that hold only padding are left out */
	byte_vec bytes;
	struct mark *marks;
	struct memo *memo;	/* a cache of decoded instructions; may be NULL */
	const struct gap *last; /* the result of the last search */
};

/*
 * Reads the gaps that `known` leaves, and computes the digest of all code in the same pass.
 * Call gaps_free even on failure; a zeroed value may be freed too.
 */
bool gaps_read(struct gaps *gaps, const struct image *image, const struct table *known,
	       uint64_t *code_digest, struct deltac_error *err);
void gaps_free(struct gaps *gaps);

/* The slow path of gaps_find. */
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

/* NULL outside the gaps. The marks of one gap are consecutive. */
static inline struct mark *gaps_mark(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gap ? &gaps->marks[gap->at + (vaddr - gap->start)] : NULL;
}

/* Gives FLOW_INVALID outside the gaps, at a misaligned address, and for zero filler. */
void gaps_decode(struct gaps *gaps, uint64_t vaddr, struct insn *insn);
/* The first address from vaddr that is not padding, or the end of its gap. */
uint64_t gaps_skip_padding(struct gaps *gaps, uint64_t vaddr);
/* Does the code before vaddr, which must lie in a gap, look like the end of a function? */
bool gaps_follows_function_end(struct gaps *gaps, uint64_t vaddr);

#endif
