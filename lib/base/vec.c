/* The parts of vec.h that are not macros: growth, sorting, binary search and lists of strings. */
#include "base/vec.h"

#include <string.h>

#define RADIX_BITS 10
#define RADIX (1U << RADIX_BITS)

bool vec_grow(void *at, size_t *room, size_t want, size_t item_size)
{
	size_t count = MAX(MAX(want, *room * 2), 16);
	void *grown = reallocarray(*(void **)at, count, item_size);

	if (!grown)
		return false;
	*(void **)at = grown;
	*room = count;
	return true;
}

bool bytes_append(byte_vec *bytes, const void *data, size_t size)
{
	if (!size)
		return true;
	if (!vec_reserve(bytes, size))
		return false;
	memcpy(bytes->at + bytes->len, data, size);
	bytes->len += size;
	return true;
}

int compare_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline uint64_t key_of(const void *items, size_t index, size_t item_size)
{
	return *(const uint64_t *)((const char *)items + index * item_size);
}

/* One pass of a radix sort. An item has a uint64_t, so its size is a multiple of that. */
static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t count, size_t words,
			  unsigned int shift)
{
	size_t places[RADIX + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		places[(from[i * words] >> shift) % RADIX + 1]++;
	for (size_t digit = 1; digit < RADIX; digit++)
		places[digit] += places[digit - 1];
	for (size_t i = 0; i < count; i++, from += words) {
		uint64_t *place = to + words * places[(*from >> shift) % RADIX]++;

		if (words == 1)
			*place = *from;
		else
			memcpy(place, from, words * sizeof(*from));
	}
}

bool sort_by_key(void *items, size_t count, size_t item_size)
{
	scoped_free void *spare = NULL;
	bool is_sorted = true;
	void *from = items;
	uint64_t varying = 0;

	for (size_t i = 1; i < count; i++) {
		varying |= key_of(items, i, item_size) ^ key_of(items, i - 1, item_size);
		is_sorted &= key_of(items, i, item_size) >= key_of(items, i - 1, item_size);
	}
	if (is_sorted)
		return true;
	spare = reallocarray(NULL, count, item_size);
	if (!spare)
		return false;
	for (unsigned int shift = 0; shift < 64 && varying >> shift; shift += RADIX_BITS) {
		void *to = from == items ? spare : items;

		sort_by_digit(from, to, count, item_size / sizeof(uint64_t), shift);
		from = to;
	}
	if (from != items)
		memcpy(items, from, count * item_size);
	return true;
}

size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (key_of(items, middle, item_size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

bool strings_add(string_vec *strings, const char *text)
{
	char *copy = strdup(text);

	if (copy && vec_push(strings, copy))
		return true;
	free(copy);
	return false;
}

void strings_free(string_vec *strings)
{
	vec_each (text, strings)
		free(*text);
	vec_free(strings);
}
