/*
 * A bounds-checked reader over bytes that the caller owns. All parsers read their input
 * through it. Integers are little-endian.
 *
 * A read past the end sets `failed`, which stays set, and every later read yields 0. A parser
 * therefore need only test `failed` once for each record, and before it uses a value as a size
 * or an index.
 */
#ifndef BASE_CURSOR_H
#define BASE_CURSOR_H

#include <endian.h>
#include <string.h>

#include "base/util.h"

struct cursor {
	const uint8_t *at;
	const uint8_t *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	const uint8_t *at = data ? data : "";

	return (struct cursor){ .at = at, .end = at + size };
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->end - c->at;
}

/* Marks the cursor as failed and empties it. Returns 0, the value of a failed read. */
static inline uint64_t cursor_fail(struct cursor *c)
{
	c->at = c->end;
	c->failed = true;
	return 0;
}

/* Consumes size bytes and returns their address. If fewer are left, fails and returns NULL. */
static inline const uint8_t *cursor_take(struct cursor *c, uint64_t size)
{
	if (unlikely(size > cursor_left(c))) {
		cursor_fail(c);
		return NULL;
	}
	c->at += size;
	return c->at - size;
}

/* Consumes size bytes, and returns a cursor over just those. It inherits the parent's failure. */
static inline struct cursor cursor_cut(struct cursor *c, uint64_t size)
{
	const uint8_t *at = cursor_take(c, size);

	return (struct cursor){ .at = at ? at : c->at, .end = c->at, .failed = c->failed };
}

/* Returns a copy of the cursor that is advanced by offset bytes. */
static inline struct cursor cursor_from(struct cursor c, uint64_t offset)
{
	cursor_take(&c, offset);
	return c;
}

/* Reads an unsigned integer of size bytes, which must be at most 8. */
static inline uint64_t cursor_uint(struct cursor *c, size_t size)
{
	const uint8_t *at = cursor_take(c, size);
	uint64_t value = 0;

	if (likely(at))
		memcpy(&value, at, size);
	return le64toh(value);
}

static inline uint8_t cursor_u8(struct cursor *c)
{
	return likely(c->at < c->end) ? *c->at++ : cursor_fail(c);
}

static inline uint16_t cursor_u16(struct cursor *c)
{
	return cursor_uint(c, 2);
}

static inline uint32_t cursor_u32(struct cursor *c)
{
	return cursor_uint(c, 4);
}

static inline uint64_t cursor_u64(struct cursor *c)
{
	return cursor_uint(c, 8);
}

/* Reads a LEB128 number of at most 10 bytes. Sets *bits to its width, for sign extension. */
static inline uint64_t cursor_leb(struct cursor *c, unsigned int *bits)
{
	uint64_t value = 0;

	for (*bits = 7; *bits <= 70; *bits += 7) {
		uint8_t byte = cursor_u8(c);

		value |= (uint64_t)(byte & 0x7f) << (*bits - 7);
		if (byte < 0x80)
			return c->failed ? 0 : value;
	}
	return cursor_fail(c);
}

static inline uint64_t cursor_uleb(struct cursor *c)
{
	unsigned int bits;

	if (likely(c->at < c->end && *c->at < 0x80))
		return *c->at++;
	return cursor_leb(c, &bits);
}

static inline int64_t cursor_sleb(struct cursor *c)
{
	unsigned int bits;
	uint64_t value = cursor_leb(c, &bits);

	if (bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}

/* Reads a NUL-terminated string in place. If no NUL is left, fails and returns "". */
static inline const char *cursor_string(struct cursor *c)
{
	const uint8_t *text = cursor_take(c, strnlen((const char *)c->at, cursor_left(c)) + 1);

	return text ? (const char *)text : "";
}

#endif
