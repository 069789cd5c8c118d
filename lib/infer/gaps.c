/* Reads the gaps into memory, and decodes their instructions. */
#include "infer/gaps.h"

#define MAX_COPIED_BYTES (32U << 20)
#define BLOCK_BYTES ((size_t)1 << GAP_BLOCK_BITS)
#define SLOT_BYTES (BLOCK_BYTES + 2UL * GAP_MARGIN_BYTES)
#define SLOTS 512

bool gaps_begin(struct gaps *gaps, const struct image *image, const struct table *known,
		const range_vec *ranges)
{
	size_t most = 0;

	*gaps = (struct gaps){ .arch = image->arch, .image = image };
	for (struct gap_walk walk = table_gaps(known, ranges); gap_next(&walk);) {
		if (!vec_push(&gaps->list, (struct gap){ walk.gap.start, walk.gap.end, 0 }))
			return false;
		most += walk.gap.end - walk.gap.start;
	}
	if (most <= MAX_COPIED_BYTES)
		return vec_reserve(&gaps->bytes, most + GAP_MARGIN_BYTES);
	gaps->blocks = calloc(most / BLOCK_BYTES + 1, sizeof(*gaps->blocks));
	gaps->slots = calloc(SLOTS, sizeof(*gaps->slots));
	return gaps->blocks && gaps->slots && vec_reserve(&gaps->bytes, SLOTS * SLOT_BYTES);
}

void gaps_take_code(struct gaps *gaps, struct range piece, const uint8_t *bytes)
{
	for (; gaps->filled < gaps->list.len; gaps->filled++) {
		const struct gap gap = gaps->list.at[gaps->filled];
		const uint64_t start = MAX(gap.start, piece.start), size = gap.end - gap.start;
		const uint8_t *part = bytes + (start - piece.start);

		if (gap.start >= piece.end)
			break;
		if (start == gap.start && gap.end <= piece.end &&
		    skip_padding(gaps->arch, part, size) == size)
			continue;
		if (!gaps->blocks)
			memcpy(gaps->bytes.at + gaps->size + (start - gap.start), part,
			       MIN(gap.end, piece.end) - start);
		if (gap.end > piece.end)
			break;
		/* Padding may lie across two pieces. */
		if (!gaps->blocks && start != gap.start &&
		    skip_padding(gaps->arch, gaps->bytes.at + gaps->size, size) == size)
			continue;
		gaps->list.at[gaps->kept++] = (struct gap){ gap.start, gap.end, gaps->size };
		gaps->size += size;
	}
}

void gaps_end(struct gaps *gaps)
{
	gaps->list.len = gaps->kept;
	if (!gaps->blocks)
		memset(gaps->bytes.at + gaps->size, 0, GAP_MARGIN_BYTES);
}

/* The first gap that ends after the byte with this index. */
static const struct gap *gap_from_index(const struct gaps *gaps, size_t at)
{
	size_t low = 0, high = gaps->list.len;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		const struct gap *gap = &gaps->list.at[middle];

		if (gap_index(gap, gap->end) <= at)
			low = middle + 1;
		else
			high = middle;
	}
	return gaps->list.at + low;
}

/* The oldest block makes room. */
const uint8_t *gaps_load_block(struct gaps *gaps, size_t block)
{
	const size_t slot = gaps->loads % SLOTS, first = block * BLOCK_BYTES;
	const size_t from = first - MIN(first, GAP_MARGIN_BYTES),
		     to = MIN(first + BLOCK_BYTES + GAP_MARGIN_BYTES, gaps->size);
	uint8_t *bytes = gaps->bytes.at + slot * SLOT_BYTES + GAP_MARGIN_BYTES;

	if (gaps->loads++ >= SLOTS)
		gaps->blocks[gaps->slots[slot]] = NULL;
	gaps->slots[slot] = block;
	for (const struct gap *gap = gap_from_index(gaps, from);
	     gap <= vec_last(&gaps->list) && gap->at < to && !gaps->has_failed; gap++) {
		const size_t start = MAX(gap->at, from), end = MIN(gap_index(gap, gap->end), to);

		gaps->has_failed =
			!image_read_to(gaps->image, gap->start + (start - gap->at),
				       bytes + (ptrdiff_t)(start - first), end - start, &gaps->err);
	}
	if (gaps->has_failed)
		memset(bytes - GAP_MARGIN_BYTES, 0, SLOT_BYTES);
	return gaps->blocks[block] = bytes;
}

bool gap_next_window(const struct gaps *gaps, const struct gap *gap, struct range *window)
{
	if (window->end == gap->end)
		return false;
	window->start = window->end ? window->end - GAP_MARGIN_BYTES : gap->start;
	window->end = gap->end;
	if (gaps->blocks)
		window->end = window->start +
			      MIN(gap->end - window->start,
				  BLOCK_BYTES - gap_index(gap, window->start) % BLOCK_BYTES +
					  GAP_MARGIN_BYTES);
	return true;
}

void gaps_free(struct gaps *gaps)
{
	vec_free(&gaps->list);
	vec_free(&gaps->bytes);
	free(gaps->blocks);
	free(gaps->slots);
}

const struct gap *gaps_search(struct gaps *gaps, uint64_t vaddr)
{
	size_t before = vec_count_up_to(&gaps->list, vaddr);

	if (before && vaddr < gaps->list.at[before - 1].end)
		return gaps->last = &gaps->list.at[before - 1];
	gaps->between.start = before ? gaps->list.at[before - 1].end : 0;
	gaps->between.end = before < gaps->list.len ? gaps->list.at[before].start : UINT64_MAX;
	return NULL;
}

void gaps_decode(struct gaps *gaps, uint64_t vaddr, struct insn *insn)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	if (gap && !(vaddr & (gaps->arch->instruction_align - 1)))
		decode_code(gaps->arch, gaps_bytes(gaps, gap, vaddr), gap->end - vaddr, vaddr,
			    insn);
	else
		decode(gaps->arch, gaps->bytes.at, 0, vaddr, insn);
}

uint64_t gaps_skip_padding(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gap ? gap_skip_padding(gaps, gap, vaddr) : vaddr;
}
