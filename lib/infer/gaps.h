/*
 * The gaps: the ranges of code that no unwind table covers. A struct gaps owns a copy of their
 * bytes, one gap after another.
 */
#ifndef INFER_GAPS_H
#define INFER_GAPS_H

#include "arch/decode.h"
#include "base/bytes16.h"
#include "deltas/combine.h"
#include "elf/image.h"

#define NOT_IN_GAPS SIZE_MAX
#define MAX_PADDING_BYTES 256 /* skipped at a time, which bounds the cost of a call */

struct gap {
	uint64_t start, end;
	size_t at; /* the index of its first byte in gaps.bytes */
};

struct gaps {
	const struct arch *arch;
	VEC(struct gap) list; /* sorted; gaps that hold only padding are left out */
	byte_vec bytes;
	/* The results of the last searches: the gap that one found, and where one found none. */
	const struct gap *last;
	struct range between;
};

struct gap_reader {
	struct gaps *gaps;
	struct gap_walk walk;
	bool has_gap;
	size_t gap_at; /* where its bytes begin */
	/* For each size, the padding that was seen last, with zeros after it. */
	bytes16 paddings[sizeof(bytes16)];
	uint32_t sizes_seen;
};

/*
 * Prepares to collect the gaps that `known` leaves. The caller then passes all the image's code to
 * gaps_take_code, in order and in chunks of any size. That returns false for lack of memory.
 */
struct gap_reader gaps_begin(struct gaps *gaps, const struct image *image,
			     const struct table *known);
bool gaps_take_code(void *reader, struct range chunk, const uint8_t *bytes);
/* A zeroed value may be freed too. */
void gaps_free(struct gaps *gaps);

/* The slow path of gaps_find. */
const struct gap *gaps_search(struct gaps *gaps, uint64_t vaddr);

/* NULL outside the gaps. */
static inline const struct gap *gaps_find(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *last = gaps->last;

	if (likely(last && vaddr >= last->start && vaddr < last->end))
		return last;
	return vaddr >= gaps->between.start && vaddr < gaps->between.end ? NULL
									 : gaps_search(gaps, vaddr);
}

static inline size_t gap_index(const struct gap *gap, uint64_t vaddr)
{
	return gap->at + (vaddr - gap->start);
}

/* The index of an address in gaps.bytes and in the marks, or NOT_IN_GAPS. */
static inline size_t gaps_index(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gap ? gap_index(gap, vaddr) : NOT_IN_GAPS;
}

static inline const uint8_t *gaps_bytes(const struct gaps *gaps, const struct gap *gap,
					uint64_t vaddr)
{
	return gaps->bytes.at + gap_index(gap, vaddr);
}

/* Gives FLOW_INVALID outside the gaps, at a misaligned address, and for zero filler. */
void gaps_decode(struct gaps *gaps, uint64_t vaddr, struct insn *insn);

/* The first address from vaddr that is not padding, or the end of its gap. */
static inline uint64_t gap_skip_padding(const struct gaps *gaps, const struct gap *gap,
					uint64_t vaddr)
{
	return vaddr + skip_padding(gaps->arch, gaps_bytes(gaps, gap, vaddr),
				    MIN(gap->end - vaddr, MAX_PADDING_BYTES));
}

/* The same for any address. One outside the gaps is returned as it is. */
uint64_t gaps_skip_padding(struct gaps *gaps, uint64_t vaddr);

#endif
