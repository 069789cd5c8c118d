/* Reads the gaps into memory, and decodes their instructions. */
#include "infer/gaps.h"

#define SMALL_BUFFER_BYTES (256U << 10)

/*
 * A toolchain pads to 16 bytes with the same nops every time, so most need no decoding. `room`
 * bytes may be read.
 */
static inline bool is_padding(struct gap_reader *r, const uint8_t *code, size_t size, size_t room)
{
	const bytes16 indices = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
	bytes16 bytes;

	if (size >= sizeof(bytes) || room < sizeof(bytes))
		return skip_padding(r->gaps->arch, code, size) == size;
	bytes = bytes16_at(code) & (indices < (uint8_t)size);
	if (r->sizes_seen >> size & 1 && bytes16_first(bytes ^ r->paddings[size]) == sizeof(bytes))
		return true;
	if (skip_padding(r->gaps->arch, code, size) != size)
		return false;
	r->paddings[size] = bytes;
	r->sizes_seen |= 1U << size;
	return true;
}

/*
 * Makes room for the next `size` bytes. Doubling a large buffer would leave holes in the heap, so
 * that gets room for all the gaps that are left.
 */
static bool make_room(struct gap_reader *r, size_t size)
{
	byte_vec *kept = &r->gaps->bytes;

	if (kept->room - kept->len < size && kept->len + size > SMALL_BUFFER_BYTES)
		for (struct gap_walk ahead = r->walk; gap_next(&ahead);)
			size += ahead.gap.end - ahead.gap.start;
	return vec_reserve(kept, size);
}

/* Keeps the bytes of each gap, unless they turn out to be only padding. */
bool gaps_take_code(void *reader, struct range chunk, const uint8_t *bytes)
{
	struct gap_reader *r = reader;
	const struct range *gap = &r->walk.gap;
	const struct arch *arch = r->gaps->arch;
	byte_vec *kept = &r->gaps->bytes;

	for (; r->has_gap && gap->start < chunk.end; r->has_gap = gap_next(&r->walk)) {
		uint64_t start = MAX(gap->start, chunk.start),
			 size = MIN(gap->end, chunk.end) - start;
		const uint8_t *part = bytes + (start - chunk.start);

		/* Most gaps are the padding between two functions, and are not even copied. */
		if (size == gap->end - gap->start && is_padding(r, part, size, chunk.end - start))
			continue;
		if (!make_room(r, gap->end - start))
			return false;
		memcpy(kept->at + kept->len, part, size);
		kept->len += size;
		if (gap->end > chunk.end)
			break;
		size = gap->end - gap->start;
		if (skip_padding(arch, kept->at + r->gap_at, size) == size)
			kept->len = r->gap_at;
		else if (!vec_push(&r->gaps->list, (struct gap){ gap->start, gap->end, r->gap_at }))
			return false;
		r->gap_at = kept->len;
	}
	return true;
}

struct gap_reader gaps_begin(struct gaps *gaps, const struct image *image,
			     const struct table *known)
{
	struct gap_reader r = { .gaps = gaps, .walk = table_gaps(known, &image->code) };

	*gaps = (struct gaps){ .arch = image->arch };
	r.has_gap = gap_next(&r.walk);
	return r;
}

void gaps_free(struct gaps *gaps)
{
	vec_free(&gaps->list);
	vec_free(&gaps->bytes);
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
