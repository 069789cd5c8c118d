/*
 * The gaps: the ranges of code that no unwind table covers. Their bytes are numbered one gap after
 * another. A struct gaps owns a copy of them or, if they are many, a cache of blocks.
 */
#ifndef INFER_GAPS_H
#define INFER_GAPS_H

#include "arch/decode.h"
#include "deltas/combine.h"
#include "elf/image.h"

#define NOT_IN_GAPS SIZE_MAX
#define MAX_PADDING_BYTES 256 /* skipped at a time, which bounds the cost of a call */

#define GAP_BLOCK_BITS 14
/* So many bytes on each side of any one lie next to it in memory. */
#define GAP_MARGIN_BYTES 512

struct gap {
	uint64_t start, end;
	size_t at; /* the index of its first byte */
};

struct gaps {
	const struct arch *arch;
	const struct image *image;
	VEC(struct gap) list; /* sorted; gaps that hold only padding are left out */
	size_t size;	      /* of them all */
	byte_vec bytes;	      /* the copy, or the cache's slots */
	/* Set only for a cache: where each block is, or NULL; and the block in each slot. */
	const uint8_t **blocks;
	size_t *slots, loads;
	bool has_failed; /* a block could not be read, and is zeros; `err` says why */
	struct deltac_error err;
	/* The results of the last searches: the gap that one found, and where one found none. */
	const struct gap *last;
	struct range between;

	size_t filled, kept; /* while bytes are being taken: the next gap, and those kept so far */
};

/*
 * Lists the gaps that `known` leaves in the ranges. The caller then passes all their code to
 * gaps_take_code, in order and in pieces of any size. False for lack of memory.
 */
bool gaps_begin(struct gaps *gaps, const struct image *image, const struct table *known,
		const range_vec *ranges);
void gaps_take_code(struct gaps *gaps, struct range piece, const uint8_t *bytes);
void gaps_end(struct gaps *gaps);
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

/* The index of an address among the bytes and in the marks, or NOT_IN_GAPS. */
static inline size_t gaps_index(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gap ? gap_index(gap, vaddr) : NOT_IN_GAPS;
}

/* The slow path of gaps_at. */
const uint8_t *gaps_load_block(struct gaps *gaps, size_t block);

/* The byte with this index. The pointer lasts until many other blocks have been asked for. */
static inline const uint8_t *gaps_at(struct gaps *gaps, size_t at)
{
	const size_t block = at >> GAP_BLOCK_BITS;

	if (!gaps->blocks)
		return gaps->bytes.at + at;
	return (likely(gaps->blocks[block]) ? gaps->blocks[block] : gaps_load_block(gaps, block)) +
	       (at - (block << GAP_BLOCK_BITS));
}

static inline const uint8_t *gaps_bytes(struct gaps *gaps, const struct gap *gap, uint64_t vaddr)
{
	return gaps_at(gaps, gap_index(gap, vaddr));
}

/*
 * For a search through a gap: moves on to the next range whose bytes lie together in memory. Begin
 * with a zeroed one. Each overlaps the one before by GAP_MARGIN_BYTES. False after the last.
 */
bool gap_next_window(const struct gaps *gaps, const struct gap *gap, struct range *window);

/* Gives FLOW_INVALID outside the gaps, at a misaligned address, and for zero filler. */
void gaps_decode(struct gaps *gaps, uint64_t vaddr, struct insn *insn);

/* The first address from vaddr that is not padding, or the end of its gap. */
static inline uint64_t gap_skip_padding(struct gaps *gaps, const struct gap *gap, uint64_t vaddr)
{
	return vaddr + skip_padding(gaps->arch, gaps_bytes(gaps, gap, vaddr),
				    MIN(gap->end - vaddr, MAX_PADDING_BYTES));
}

/* The same for any address. One outside the gaps is returned as it is. */
uint64_t gaps_skip_padding(struct gaps *gaps, uint64_t vaddr);

#endif
