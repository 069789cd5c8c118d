/* Mirrors the pages that each lane has sent, and shares them among the copies by a count. */
#include "profile/pieces.h"

#include <string.h>

static void page_release(struct stack_page *page)
{
	if (page && !--page->references)
		free(page);
}

void stack_copy_free(stack_copy *copy)
{
	vec_each (placed, copy)
		page_release(placed->page);
	vec_free(copy);
}

void pieces_free(struct pieces *pieces)
{
	vec_each (lane, &pieces->lanes) {
		if (!*lane)
			continue;
		stack_copy_free(&(*lane)->copy);
		for (size_t slot = 0; slot < PIECE_SLOTS; slot++)
			page_release((*lane)->last_sent[slot]);
		free(*lane);
	}
	vec_free(&pieces->lanes);
}

static struct lane_mirror *get_lane(struct pieces *pieces, size_t number)
{
	while (pieces->lanes.len <= number)
		if (!vec_push(&pieces->lanes, NULL))
			return NULL;
	if (!pieces->lanes.at[number])
		pieces->lanes.at[number] = calloc(1, sizeof(struct lane_mirror));
	return pieces->lanes.at[number];
}

bool pieces_add(struct pieces *pieces, const struct stack_piece *piece)
{
	struct lane_mirror *lane = get_lane(pieces, piece->lane);
	struct stack_page **page;

	if (!lane)
		return false;
	/* Pieces that are still here belong to a sample that was dropped. */
	if (lane->time_ns != piece->time_ns)
		stack_copy_free(&lane->copy);
	lane->time_ns = piece->time_ns;
	page = &lane->last_sent[PIECE_SLOT(piece->address)];
	if (piece->type == RECORD_PIECE) {
		page_release(*page);
		*page = malloc(sizeof(**page));
		if (!*page)
			return false;
		(*page)->references = 1;
		memcpy((*page)->bytes, piece->words, PIECE_BYTES);
	}
	if (!*page || !vec_push(&lane->copy, (struct placed_page){ piece->address, *page }))
		return false;
	(*page)->references++;
	return true;
}

stack_copy pieces_take(struct pieces *pieces, const struct sample_header *sample)
{
	struct lane_mirror *lane =
		sample->lane < pieces->lanes.len ? pieces->lanes.at[sample->lane] : NULL;
	stack_copy copy = { 0 };

	if (lane && lane->time_ns == sample->time_ns) {
		copy = lane->copy;
		lane->copy = (stack_copy){ 0 };
		vec_sort(&copy, compare_u64);
	}
	return copy;
}

bool stack_copy_read(void *context, uint64_t address, void *to, size_t size)
{
	const stack_copy *copy = context;

	while (size) {
		size_t before = vec_count_up_to(copy, address), part;
		uint64_t into = before ? address - copy->at[before - 1].address : PIECE_BYTES;

		if (into >= PIECE_BYTES)
			return false;
		part = MIN(size, PIECE_BYTES - into);
		to = mempcpy(to, copy->at[before - 1].page->bytes + into, part);
		address += part;
		size -= part;
	}
	return true;
}
