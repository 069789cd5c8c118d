/* The constants of format-spec/blob.md, and the parts that the writer and reader are made of. */
#ifndef DELTAS_FORMAT_H
#define DELTAS_FORMAT_H

#include "base/cursor.h"
#include "deltas/blob.h"
#include "deltas/hints.h"

#define BLOB_MAGIC "\177deltac\n"
#define MAGIC_BYTES 8
#define CHECKSUM_AT 8
#define CHECKED_FROM 16
#define SIZE_AT 20
#define HEADER_BYTES 100 /* the build ID follows */

enum section_tag {
	SECTION_RULES = 1,
	SECTION_ROWS = 2,
	SECTION_IGNORABLE = 0x80, /* a bit: a reader that does not know the tag may skip it */
	SECTION_PATH = 0x81,
	SECTION_HINTS = 0x82,
};

/* Bytes being written. The first failure to grow sticks. */
struct output {
	byte_vec bytes;
	bool failed;
};

void put_bytes(struct output *out, const void *data, size_t size);
void put_uint(struct output *out, uint64_t value, size_t size);

static inline void put_u8(struct output *out, uint8_t value)
{
	if (unlikely(!vec_push(&out->bytes, value)))
		out->failed = true;
}

static inline void put_uleb(struct output *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		put_u8(out, value | 0x80);
	put_u8(out, value);
}

/* 0, -1, 1, -2, ... as 0, 1, 2, 3, ... */
static inline uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t unzigzag(uint64_t value)
{
	return (int64_t)(value >> 1 ^ -(value & 1));
}

/* Appends the columns' sizes and one zstd frame that holds them all, and frees them. */
void columns_pack(struct output *columns, size_t count, struct output *out);
/* The reverse, from all that is left of c. The cursors point into storage. */
bool columns_unpack(struct cursor c, uint64_t max_bytes, byte_vec *storage, struct cursor *columns,
		    size_t count, struct deltac_error *err);

/*
 * The rules section holds the rules that rows use, sorted, so that its bytes do
 * not depend on how the table came about. numbers[id] gets each one's place.
 */
void rules_encode(const struct table *table, uint32_t *numbers, struct output *out);
/*
 * Adds the section's rules to an empty table, with their stored numbers as IDs. A rule that this
 * release does not understand gets a placeholder, which keeps its number, kind and source so that
 * the rows and the header's counts can be checked as they were written.
 */
bool rules_decode(struct cursor c, struct table *table, struct deltac_error *err);
/* Turns placeholders into "unsupported other", and joins the rows that have become equal. */
bool rules_replace_placeholders(struct table *table, struct deltac_error *err);
bool rules_have_placeholders(const struct table *table);

#define HINTS_MAX (1U << 20)

void hints_encode(const hint_vec *hints, struct output *out);
/* Appends to the list. */
bool hints_decode(struct cursor c, hint_vec *hints, struct deltac_error *err);

/* A rows section holds the rows of some pages, as phrases. */
enum rows_column {
	ROWS_CHOICES,
	ROWS_JUMP_LOWS,
	ROWS_JUMP_HIGHS,
	ROWS_PHRASES,
	ROWS_COLUMNS,
};

/* How a phrase gets from one row's address to the next. Larger values are distances plus 1. */
enum step {
	STEP_JUMP,
	STEP_ALIGN,
};

/* How a phrase names a row's rule. Larger values give it relative to the row before. */
enum reference {
	REFERENCE_NONE,
	REFERENCE_CONTEXT,
	REFERENCE_RELATIVE,
};

#define PHRASE_MAX_ROWS 64
#define ROWS_SECTIONS_MAX 512
/* Far more than any file gives. They bound what a few bytes of zstd can ask a reader to hold. */
#define SECTION_ROWS_MAX (1U << 20)
#define PAGES_MAX (1U << 20)

/* A row of a phrase in memory. */
#define TOKEN(rule_id, step) ((uint32_t)(rule_id) << 8 | (step))
#define TOKEN_RULE(token) ((token) >> 8)
#define TOKEN_STEP(token) ((token)&0xff)

static inline uint64_t next_multiple_of_16(uint64_t vaddr)
{
	return (vaddr | 15) + 1;
}

void rows_encode(const struct table *table, const uint32_t *numbers, size_t first_page,
		 size_t end_page, struct output *out);

/* Kept from one section to the next, so that each costs only what it holds. Zero it first. */
struct followers {
	u32_vec *by_rule; /* where the phrases that have followed each rule are */
	u32_vec rules;	  /* those that have any */
};

void followers_free(struct followers *followers);

/* Appends to the table, whose end is the address of its last row; at most max_rows. */
bool rows_decode(struct cursor c, struct table *table, size_t max_rows, struct followers *followers,
		 struct deltac_error *err);

#define fail_damaged(err, what) fail(err, DELTAC_CORRUPT, "damaged blob: %s", what)

#endif
