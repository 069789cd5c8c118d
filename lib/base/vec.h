/*
 * Growable arrays of any type. A zeroed VEC is empty. It owns its array until vec_free, but
 * not what the items point to. Growing may move the array, which invalidates pointers into it.
 */
#ifndef BASE_VEC_H
#define BASE_VEC_H

#include "base/util.h"

#define VEC(type)            \
	struct {             \
		type *at;    \
		size_t len;  \
		size_t room; \
	}

/* Only for vec_reserve. `at` is the address of the array pointer. */
bool vec_grow(void *at, size_t *room, size_t want, size_t item_size);

/* These two return false if memory runs out, and then leave the array as it was. */
#define vec_reserve(vec, more)                         \
	(likely((vec)->room - (vec)->len >= (more)) || \
	 vec_grow(&(vec)->at, &(vec)->room, (vec)->len + (more), sizeof(*(vec)->at)))
#define vec_push(vec, ...) (vec_reserve(vec, 1) && ((vec)->at[(vec)->len++] = (__VA_ARGS__), true))

#define vec_last(vec) (&(vec)->at[(vec)->len - 1])
#define vec_each(item, vec)                            \
	for (__typeof__(*(vec)->at) *item = (vec)->at; \
	     (vec)->len && item < (vec)->at + (vec)->len; item++)
#define vec_sort(vec, compare) \
	((vec)->len > 1 ? qsort((vec)->at, (vec)->len, sizeof(*(vec)->at), compare) : (void)0)
/* A stable radix sort of items whose first member is a uint64_t. False if memory runs out. */
bool sort_by_key(void *items, size_t count, size_t item_size);
#define vec_sort_by_key(vec) sort_by_key((vec)->at, (vec)->len, sizeof(*(vec)->at))
#define vec_find(vec, key, compare) \
	((vec)->len ? bsearch(key, (vec)->at, (vec)->len, sizeof(*(vec)->at), compare) : NULL)

/* The array pointer comes first, so scoped_free also releases a VEC. */
#define vec_free(vec) (free((vec)->at), (vec)->at = NULL, (vec)->len = (vec)->room = 0)

typedef VEC(uint8_t) byte_vec;
typedef VEC(uint32_t) u32_vec;
typedef VEC(uint64_t) u64_vec;
typedef VEC(pid_t) pid_vec;

/* False if memory runs out. */
bool bytes_append(byte_vec *bytes, const void *data, size_t size);

/* A qsort and bsearch comparator for items whose first member is a uint64_t. */
int compare_u64(const void *a, const void *b);

/*
 * Upper-bound binary search in items that are sorted by a first member of type uint64_t.
 * Returns how many have a value <= key, so the last such item is at that count minus 1.
 */
size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key);
#define vec_count_up_to(vec, key) count_up_to((vec)->at, (vec)->len, sizeof(*(vec)->at), key)

/* A VEC that owns its strings. Release it with strings_free. */
typedef VEC(char *) string_vec;

/* Appends a copy of the text. False if memory runs out. */
bool strings_add(string_vec *strings, const char *text);
void strings_free(string_vec *strings);

#endif
