/*
 * Mirrors the pages that each scratch slot has sent, and shares them among
 * the copies by a count.
 */
#include "profile/stack_copy.h"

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

void page_cache_free(struct page_cache *cache)
{
	vec_each (sent, &cache->by_slot) {
		if (!*sent)
			continue;
		stack_copy_free(&(*sent)->copy);
		for (size_t slot = 0; slot < PAGE_SLOTS; slot++)
			page_release((*sent)->last_sent[slot]);
		free(*sent);
	}
	vec_free(&cache->by_slot);
}

static struct sent_pages *pages_of(struct page_cache *cache, size_t number)
{
	while (cache->by_slot.len <= number)
		if (!vec_push(&cache->by_slot, NULL))
			return NULL;
	if (!cache->by_slot.at[number])
		cache->by_slot.at[number] = calloc(1, sizeof(struct sent_pages));
	return cache->by_slot.at[number];
}

bool page_cache_add(struct page_cache *cache, const struct page_record *record)
{
	struct sent_pages *sent = pages_of(cache, record->slot);
	struct stack_page **page;

	if (!sent)
		return false;
	/* Pages that are still here belong to a sample that was dropped. */
	if (sent->time_ns != record->time_ns)
		stack_copy_free(&sent->copy);
	sent->time_ns = record->time_ns;
	page = &sent->last_sent[PAGE_SLOT(record->address)];
	if (record->type == RECORD_PAGE) {
		page_release(*page);
		*page = malloc(sizeof(**page));
		if (!*page)
			return false;
		(*page)->references = 1;
		memcpy((*page)->bytes, record->words, STACK_PAGE_BYTES);
	}
	if (!*page || !vec_push(&sent->copy, (struct placed_page){ record->address, *page }))
		return false;
	(*page)->references++;
	return true;
}

stack_copy page_cache_take(struct page_cache *cache, const struct sample_header *sample)
{
	struct sent_pages *sent =
		sample->slot < cache->by_slot.len ? cache->by_slot.at[sample->slot] : NULL;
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
		uint64_t into = before ? address - copy->at[before - 1].address : STACK_PAGE_BYTES;

		if (into >= STACK_PAGE_BYTES)
			return false;
		part = MIN(size, STACK_PAGE_BYTES - into);
		to = mempcpy(to, copy->at[before - 1].page->bytes + into, part);
		address += part;
		size -= part;
	}
	return true;
}
