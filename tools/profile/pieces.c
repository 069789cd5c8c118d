/* Mirrors the pages that each scratch slot has sent, and shares them among the copies by a count.
 */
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
	vec_each (sent, &pieces->by_slot) {
		if (!*sent)
			continue;
		stack_copy_free(&(*sent)->copy);
		for (size_t slot = 0; slot < PIECE_SLOTS; slot++)
			page_release((*sent)->last_sent[slot]);
		free(*sent);
	}
	vec_free(&pieces->by_slot);
}

static struct sent_pages *pages_of(struct pieces *pieces, size_t number)
{
	while (pieces->by_slot.len <= number)
		if (!vec_push(&pieces->by_slot, NULL))
			return NULL;
	if (!pieces->by_slot.at[number])
		pieces->by_slot.at[number] = calloc(1, sizeof(struct sent_pages));
	return pieces->by_slot.at[number];
}

bool pieces_add(struct pieces *pieces, const struct stack_piece *piece)
{
	struct sent_pages *sent = pages_of(pieces, piece->slot);
	struct stack_page **page;

	if (!sent)
		return false;
	/* Pieces that are still here belong to a sample that was dropped. */
	if (sent->time_ns != piece->time_ns)
		stack_copy_free(&sent->copy);
	sent->time_ns = piece->time_ns;
	page = &sent->last_sent[PIECE_SLOT(piece->address)];
	if (piece->type == RECORD_PIECE) {
		page_release(*page);
		*page = malloc(sizeof(**page));
		if (!*page)
			return false;
		(*page)->references = 1;
		memcpy((*page)->bytes, piece->words, PIECE_BYTES);
	}
	if (!*page || !vec_push(&sent->copy, (struct placed_page){ piece->address, *page }))
		return false;
	(*page)->references++;
	return true;
}

stack_copy pieces_take(struct pieces *pieces, const struct sample_header *sample)
{
	struct sent_pages *sent =
		sample->slot < pieces->by_slot.len ? pieces->by_slot.at[sample->slot] : NULL;
	stack_copy copy = { 0 };

	if (sent && sent->time_ns == sample->time_ns) {
		copy = sent->copy;
		sent->copy = (stack_copy){ 0 };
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
