/* Tests 16 bytes at once, with the compiler's portable vectors. Comparisons give 0xff or 0. */
#ifndef BASE_BYTES16_H
#define BASE_BYTES16_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t bytes16 __attribute__((vector_size(16)));

static inline bytes16 bytes16_at(const uint8_t *at)
{
	bytes16 bytes;

	memcpy(&bytes, at, sizeof(bytes));
	return bytes;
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

/* Like memmem, but faster in machine code, where a pattern's first and last bytes rarely match. */
static inline const uint8_t *bytes16_find(const uint8_t *at, size_t size, const char *pattern,
					  size_t pattern_size)
{
	const uint8_t *end = at + size, first = pattern[0], last = pattern[pattern_size - 1];

	while ((size_t)(end - at) >= pattern_size + sizeof(bytes16)) {
		size_t skipped = bytes16_first((bytes16_at(at) == first) &
					       (bytes16_at(at + pattern_size - 1) == last));

		at += skipped;
		if (skipped < sizeof(bytes16) && memcmp(at++, pattern, pattern_size) == 0)
			return at - 1;
	}
	return memmem(at, end - at, pattern, pattern_size);
}

#endif
