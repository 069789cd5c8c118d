/* Changes and searches the marks, a cell at a time. */
#include "infer/marks.h"

#include <sys/mman.h>
#include <unistd.h>

bool marks_init(struct marks *marks, size_t size)
{
	/* marks_ahead reads the cell after the last byte's. Share 0 ends lists, and is not used. */
	*marks = (struct marks){ .cells = calloc(size / CELL_BYTES + 2, sizeof(struct cell)) };
	/* Growing the shares would leave holes in the heap, so they get the room that is usual. */
	return marks->cells && vec_reserve(&marks->shares, size / 32) &&
	       vec_push(&marks->shares, (struct share){ 0 });
}

void marks_free(struct marks *marks)
{
	free(marks->cells);
	vec_free(&marks->shares);
}

static size_t next_cell(size_t at)
{
	return (at | (CELL_BYTES - 1)) + 1;
}

/* The bits of [from, to) in the cell of `from`. */
static uint64_t bits_between(size_t from, size_t to)
{
	return -bit_of(from) & UINT64_MAX >> (next_cell(from) - MIN(to, next_cell(from)));
}

static NOINLINE void add_share(struct marks *marks, struct cell *cell, uint64_t bytes,
			       uint32_t label)
{
	if (marks->shares.len < UINT32_MAX &&
	    vec_push(&marks->shares, (struct share){ bytes, label, cell->first }))
		cell->first = marks->shares.len - 1;
	else
		marks->lacked_memory = true;
}

/*
 * Labels some bytes of a cell, in which those of `labelled` have had labels so far. Shares that
 * fall empty are used again, so no list is longer than the cell.
 */
static ALWAYS_INLINE void set_label(struct marks *marks, struct cell *cell, uint64_t labelled,
				    uint64_t bytes, uint32_t label)
{
	const uint32_t mask = is_note(label) ? ~CLAIM_MASK : CLAIM_MASK;
	struct share *found = NULL;

	labelled &= ~bytes;
	if (!labelled)
		cell->common = (cell->common & ~mask) | label;
	for (uint32_t i = cell->first; i; i = marks->shares.at[i].next) {
		struct share *share = &marks->shares.at[i];

		share->bytes &= is_note(share->label) == is_note(label) ? labelled : UINT64_MAX;
		found = !share->bytes | (share->label == label) ? share : found;
	}
	if (label == (cell->common & mask))
		return;
	if (found) {
		found->bytes |= bytes;
		found->label = label;
	} else {
		add_share(marks, cell, bytes, label);
	}
}

void marks_set_note(struct marks *marks, size_t at, union note note)
{
	struct cell *cell = cell_of(marks, at);

	set_label(marks, cell, cell->noted, bit_of(at), (note.label | 0x80) << NOTE_SHIFT);
	cell->noted |= bit_of(at);
}

void marks_set_claim(struct marks *marks, size_t from, size_t to, union claim claim)
{
	for (; from < to; from = next_cell(from)) {
		struct cell *cell = cell_of(marks, from);
		uint64_t bytes = bits_between(from, to);

		set_label(marks, cell, cell->claimed, bytes, claim.label);
		cell->claimed |= bytes;
		cell->settled &= ~bytes;
	}
}

void marks_set_status(struct marks *marks, size_t from, size_t to, enum byte_status status)
{
	for (; from < to; from = next_cell(from)) {
		struct cell *cell = cell_of(marks, from);
		uint64_t bytes = bits_between(from, to);

		cell->settled = status & 1 ? cell->settled | bytes : cell->settled & ~bytes;
		if (status < BYTE_ACTIVE) {
			cell->claimed &= ~bytes;
			cell->starts &= ~bytes;
		}
	}
}

void marks_reserve(struct marks *marks, size_t from, size_t to, uint32_t rule_id)
{
	marks_set_claim(marks, from, to, (union claim){ .rule_id = rule_id });
	marks_set_status(marks, from, to, BYTE_OWNED);
	for (; from < to; from = next_cell(from))
		cell_of(marks, from)->noted &= ~bits_between(from, to);
}

size_t marks_find(const struct marks *marks, size_t from, size_t to, bool is_claimed)
{
	const uint64_t flip = is_claimed ? 0 : UINT64_MAX;
	const struct cell *cell = cell_of(marks, from);
	uint64_t bits = (cell->claimed ^ flip) & -bit_of(from);
	size_t base = from - from % CELL_BYTES;

	while (!bits && (base += CELL_BYTES) < to)
		bits = (++cell)->claimed ^ flip;
	return bits ? MIN(base + __builtin_ctzll(bits), to) : to;
}

void marks_discard(struct marks *marks, size_t from, size_t to)
{
	const size_t page = getpagesize();
	char *start = (char *)cell_of(marks, from), *end = (char *)cell_of(marks, to);

	start += -(uintptr_t)start % page;
	end -= (uintptr_t)end % page;
	if (start < end)
		madvise(start, end - start, MADV_DONTNEED);
}

static uint64_t add_parts(uint64_t bytes, uint32_t label, uint32_t *rule_ids)
{
	uint64_t firsts = bytes & ~(bytes << 1);

	for (uint64_t left = firsts; left; left &= left - 1)
		rule_ids[__builtin_ctzll(left)] = (union claim){ label }.rule_id;
	return firsts;
}

uint64_t marks_split_cell(const struct marks *marks, const struct cell *cell, uint32_t *rule_ids)
{
	uint64_t firsts = add_parts(~cell->claimed, 0, rule_ids), common = cell->claimed;

	for (uint32_t i = cell->first; i; i = marks->shares.at[i].next) {
		const struct share *share = &marks->shares.at[i];

		if (is_note(share->label))
			continue;
		firsts |= add_parts(share->bytes & cell->claimed, share->label, rule_ids);
		common &= ~share->bytes;
	}
	return firsts | add_parts(common, cell->common, rule_ids);
}
