/* Tests 16 bytes at once, with the compiler's portable vectors. Comparisons give 0xff or 0. */
#ifndef BASE_BYTES16_H
#define BASE_BYTES16_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t bytes16 __attribute__((vector_size(16)));

static inline bytes16 bytes16_at(const uint8_t *at)
{
	bytes16 bytes;

	memcpy(&bytes, at, sizeof(bytes));
	return bytes;
}

static inline bool bytes16_are_zero(bytes16 bytes)
{
	uint64_t halves[2];

	memcpy(halves, &bytes, sizeof(halves));
	return !(halves[0] | halves[1]);
}

/* The index of the first byte that is not 0, or 16. */
static inline size_t bytes16_first(bytes16 bytes)
{
	uint64_t halves[2];

	memcpy(halves, &bytes, sizeof(halves));
	if (!(halves[0] | halves[1]))
		return sizeof(bytes);
	return halves[0] ? __builtin_ctzll(le64toh(halves[0])) / 8
			 : 8 + __builtin_ctzll(le64toh(halves[1])) / 8;
}

/* For each of 16 places: are the pattern's first and last bytes there? */
static inline bytes16 bytes16_may_match(const uint8_t *at, const char *pattern, size_t size)
{
	return (bytes16_at(at) == (uint8_t)pattern[0]) &
	       (bytes16_at(at + size - 1) == (uint8_t)pattern[size - 1]);
}

/* Like memmem, but faster in machine code, where a pattern's first and last bytes rarely match. */
static inline const uint8_t *bytes16_find(const uint8_t *at, size_t size, const char *pattern,
					  size_t pattern_size)
{
	const size_t group = 4 * sizeof(bytes16);
	const uint8_t *end = at + size;

	for (; (size_t)(end - at) >= pattern_size + group; at += group) {
		bytes16 any = { 0 };

#pragma GCC unroll 4
		for (size_t i = 0; i < group; i += sizeof(bytes16))
			any |= bytes16_may_match(at + i, pattern, pattern_size);
		if (bytes16_are_zero(any))
			continue;
		for (size_t i = 0; i < group; i++)
			if (at[i] == (uint8_t)*pattern &&
			    memcmp(at + i, pattern, pattern_size) == 0)
				return at + i;
	}
	return memmem(at, end - at, pattern, pattern_size);
}

#endif
