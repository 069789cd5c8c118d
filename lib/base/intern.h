/*
 * A hash set of fixed-size items, which numbers them from 0 in the order of insertion. It
 * keeps its own copy of each item until intern_free.
 */
#ifndef BASE_INTERN_H
#define BASE_INTERN_H

#include "base/vec.h"

#define INTERN_NONE UINT32_MAX

/* Initialise with INTERN_OF. Items are compared as bytes, so their type must have no padding. */
struct intern {
	size_t item_size;
	uint32_t count;
	byte_vec items;
	uint32_t *slots; /* the hash table: an item's number plus 1, or 0 if empty */
	size_t slot_count;
};

#define INTERN_OF(type) ((struct intern){ .item_size = sizeof(type) })

/* Adds the item unless it is present. Returns its number, or INTERN_NONE if memory runs out. */
uint32_t intern_add(struct intern *set, const void *item);
/* Returns the item's number, or INTERN_NONE if it is absent. */
uint32_t intern_find(const struct intern *set, const void *item);
/* intern_add for a set of strings, which may begin zeroed. Its items are their 128-bit hashes. */
uint32_t intern_add_string(struct intern *set, const char *text);
uint32_t intern_find_string(const struct intern *set, const char *text);
void intern_free(struct intern *set);

/* The pointer is valid until the next intern_add. */
static inline const void *intern_at(const struct intern *set, uint32_t number)
{
	return set->items.at + number * set->item_size;
}

#endif
