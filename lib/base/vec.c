/* The parts of vec.h that are not macros: growth, binary search and lists of strings. */
#include "base/vec.h"

#include <string.h>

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

size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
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
