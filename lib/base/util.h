/* Small macros, and clean-up at the end of a scope. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

/* Calls release(&variable) when the variable leaves its scope. */
#define scoped(release) __attribute__((cleanup(release)))

static inline void drop_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline void drop_memory(void *pointer)
{
	free(*(void **)pointer);
}

static inline void drop_stream(FILE **stream)
{
	if (*stream)
		fclose(*stream);
}

#define scoped_stream scoped(drop_stream)
#define scoped_fd scoped(drop_fd)
#define scoped_free scoped(drop_memory)

/* Returns the descriptor and leaves -1 in its place, so that scoped_fd does not close it. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* Three-way comparison for qsort: -1, 0 or 1. Unlike a subtraction, it cannot overflow. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline bool fits_s32(int64_t value)
{
	return value == (int32_t)value;
}

/* Fibonacci hashing: a number's index in a table of 2^bits entries. */
static inline size_t hash_to_bits(uint64_t number, unsigned int bits)
{
	return number * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

/* True if [offset, offset + size) lies inside [0, total). Safe against overflow. */
static inline bool lies_within(uint64_t offset, uint64_t size, uint64_t total)
{
	return offset <= total && size <= total - offset;
}

#endif
