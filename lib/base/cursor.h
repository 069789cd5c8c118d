/*
 * Every input byte passes through a cursor. The first failure sticks and later
 * reads yield 0, so a parser tests `failed` once a record, and always before a
 * value sizes or indexes something. Integers are little-endian.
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

static inline uint64_t cursor_fail(struct cursor *c)
{
	c->at = c->end;
	c->failed = true;
	return 0;
}

/* The next size bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *c, uint64_t size)
{
	if (unlikely(size > cursor_left(c))) {
		cursor_fail(c);
		return NULL;
	}
	c->at += size;
	return c->at - size;
}

/* A cursor over the next size bytes; it has failed if its parent has. */
static inline struct cursor cursor_cut(struct cursor *c, uint64_t size)
{
	const uint8_t *at = cursor_take(c, size);

	return (struct cursor){ .at = at ? at : c->at, .end = c->at, .failed = c->failed };
}

/* A cursor over what lies offset bytes and more ahead. */
static inline struct cursor cursor_from(struct cursor c, uint64_t offset)
{
	cursor_take(&c, offset);
	return c;
}

/* An integer of up to 8 bytes. */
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

/* LEB128 of up to 10 bytes; *bits gets 7 for each. */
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

/* A string that ends inside the cursor, or "". */
static inline const char *cursor_string(struct cursor *c)
{
	const uint8_t *text = cursor_take(c, strnlen((const char *)c->at, cursor_left(c)) + 1);

	return text ? (const char *)text : "";
}

#endif
