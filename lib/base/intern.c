/* A hash table with linear probing, kept at most half full. The items lie in a separate array. */
#include "base/intern.h"

#include <string.h>
#include <xxhash.h>

/* Returns the slot that refers to the item, or else the empty slot where it would go. */
static uint32_t *probe(const struct intern *set, const void *item)
{
	for (size_t at = XXH3_64bits(item, set->item_size);; at++) {
		uint32_t *slot = &set->slots[at & (set->slot_count - 1)];

		if (!*slot || memcmp(intern_at(set, *slot - 1), item, set->item_size) == 0)
			return slot;
	}
}

static bool grow(struct intern *set)
{
	size_t slot_count = MAX(set->slot_count * 4, 256);
	uint32_t *slots = calloc(slot_count, sizeof(*slots));

	if (!slots)
		return false;
	free(set->slots);
	set->slots = slots;
	set->slot_count = slot_count;
	for (uint32_t i = 0; i < set->count; i++)
		*probe(set, intern_at(set, i)) = i + 1;
	return true;
}

uint32_t intern_add(struct intern *set, const void *item)
{
	uint32_t *slot;

	if (set->count >= set->slot_count / 2 && !grow(set))
		return INTERN_NONE;
	slot = probe(set, item);
	if (!*slot) {
		if (!vec_reserve(&set->items, set->item_size))
			return INTERN_NONE;
		memcpy(set->items.at + set->items.len, item, set->item_size);
		set->items.len += set->item_size;
		*slot = ++set->count;
	}
	return *slot - 1;
}

uint32_t intern_find(const struct intern *set, const void *item)
{
	return set->count ? *probe(set, item) - 1 : INTERN_NONE;
}

uint32_t intern_add_string(struct intern *set, const char *text)
{
	XXH128_hash_t hash = XXH3_128bits(text, strlen(text));

	set->item_size = sizeof(hash);
	return intern_add(set, &hash);
}

uint32_t intern_find_string(const struct intern *set, const char *text)
{
	XXH128_hash_t hash = XXH3_128bits(text, strlen(text));

	return intern_find(set, &hash);
}

void intern_free(struct intern *set)
{
	free(set->items.at);
	free(set->slots);
	*set = (struct intern){ .item_size = set->item_size };
}
