/* A set of fixed-size records that numbers them from 0 in the order of arrival. */
#ifndef BASE_INTERN_H
#define BASE_INTERN_H

#include "base/vec.h"

#define INTERN_NONE UINT32_MAX

/* Set item_size and zero the rest. Records are compared as bytes, so leave no padding. */
struct intern {
	size_t item_size;
	uint32_t count;
	byte_vec items;
	uint32_t *slots; /* an item's number plus 1, or 0 */
	size_t slot_count;
};

#define INTERN_OF(type) ((struct intern){ .item_size = sizeof(type) })

/* The item's number, old or new; INTERN_NONE when memory runs out. */
uint32_t intern_add(struct intern *set, const void *item);
uint32_t intern_find(const struct intern *set, const void *item);
void intern_free(struct intern *set);

/* Good until the next addition. */
static inline const void *intern_at(const struct intern *set, uint32_t number)
{
	return set->items.at + number * set->item_size;
}

#endif
