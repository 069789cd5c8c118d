/*
 * Private to lib/deltas and its tests: the constants of format-spec/blob.md, and the encoder
 * and decoder of each section. write.c explains how they fit together.
 */
#ifndef DELTAS_FORMAT_H
#define DELTAS_FORMAT_H

#include "base/cursor.h"
#include "deltas/view.h"

#define BLOB_MAGIC "\177deltac\n"
#define MAGIC_BYTES 8
#define CHECKSUM_AT 8
#define CHECKED_FROM 16 /* the checksum covers the bytes from here on */
#define SIZE_AT 20
#define HEADER_BYTES 100 /* the build ID follows */

enum section_tag {
	SECTION_RULES = 1,
	SECTION_ROWS = 2,
	SECTION_IGNORABLE = 0x80, /* a bit: a reader that does not know the tag may skip it */
	SECTION_PATH = 0x81,
	SECTION_HINTS = 0x82,
	SECTION_STARTS = 0x83,
	SECTION_EXCERPT = 0x84,
};

/* A buffer being written. Running out of memory sets `failed`, which is checked once at the end. */
struct output {
	byte_vec bytes;
	bool failed;
};

void put_bytes(struct output *out, const void *data, size_t size);
/* Appends the low `size` bytes of the value, little-endian. */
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

/* Maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ..., so that small values have short LEB128s. */
static inline uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t unzigzag(uint64_t value)
{
	return (int64_t)(value >> 1 ^ -(value & 1));
}

/* Appends the columns' sizes and one zstd frame that holds them all. Frees the columns. */
void columns_pack(struct output *columns, size_t count, struct output *out);
/*
 * Decompresses the rest of `c` into `storage`, which the caller frees, and points a cursor at
 * each column. Fails if the columns claim more than max_bytes in all.
 */
bool columns_unpack(struct cursor c, uint64_t max_bytes, byte_vec *storage, struct cursor *columns,
		    size_t count, struct deltac_error *err);

/*
 * Writes the rules that some row uses. They are sorted, so that the bytes do not depend on the
 * order in which the table got them. `numbers` has a zeroed entry for each rule ID, and
 * receives the rule's number in the section.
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
/* The rule itself, or for a placeholder "unsupported other". */
struct deltac_rule rule_as_read(const struct deltac_rule *rule);

#define HINTS_MAX (1U << 20)

void hints_encode(const hint_vec *hints, struct output *out);
/* Appends the section's ranges to `hints`. */
bool hints_decode(struct cursor c, hint_vec *hints, struct deltac_error *err);

#define START_EXCEPTIONS_MAX (1U << 23)

void starts_encode(const struct blob *blob, struct output *out);
bool starts_decode(struct cursor c, struct blob *blob, struct deltac_error *err);

/*
 * Reads all of a blob but its rows, and lists their sections, which point into the bytes. The
 * caller frees the blob and both lists, even after a failure.
 */
bool blob_decode_outline(const byte_vec *bytes, struct blob *blob, part_vec *parts, hint_vec *hints,
			 struct deltac_error *err);

/*
 * A rows section holds the rows of some whole pages as phrases. A phrase is a short run of
 * rows, each a step and a rule, and its context is the rule of the row before it.
 */
enum rows_column {
	ROWS_CHOICES,	 /* for each phrase, its index in its context's list, or 0 for a new one */
	ROWS_JUMP_LOWS,	 /* each jump's low 7 bits, and a bit that says if it has more */
	ROWS_JUMP_HIGHS, /* the remaining bits of those that do */
	ROWS_PHRASES,	 /* the new phrases, written out */
	ROWS_COLUMNS,
};

/* How a row's address follows from the one before. A larger value is the distance plus 1. */
enum step {
	STEP_JUMP,  /* by the next distance in the jump columns */
	STEP_ALIGN, /* to the next multiple of 16, where functions usually start */
};

/*
 * How a new phrase names a row's rule. From REFERENCE_RELATIVE up, the value is that constant
 * plus the zigzag of the difference from the number of the rule before.
 */
enum reference {
	REFERENCE_NONE,
	REFERENCE_CONTEXT,
	REFERENCE_RELATIVE,
};

#define PHRASE_MAX_ROWS 64
#define ROWS_SECTIONS_MAX 512
/*
 * Real files stay far below these. They limit the memory that a tiny blob can make a reader
 * take.
 */
#define SECTION_ROWS_MAX (1U << 20)
#define PAGES_MAX (1U << 20)

/* In memory, a row of a phrase is one word, called a token. */
#define TOKEN(rule_id, step) ((uint32_t)(rule_id) << 8 | (step))
#define TOKEN_RULE(token) ((token) >> 8)
#define TOKEN_STEP(token) ((token)&0xff)

/* Writes a section for the pages [first_page, end_page). `numbers` comes from rules_encode. */
void rows_encode(const struct table *table, const uint32_t *numbers, size_t first_page,
		 size_t end_page, struct output *out);

/*
 * For each context, the phrases that have followed it. The lists are emptied after each
 * section, but the array is kept: allocating one entry per rule for each section would let a
 * small blob cost much time. Start with a zeroed value.
 */
struct phrase_lists {
	u32_vec *by_rule; /* for each rule, where its phrases start in the decoder's tokens */
	u32_vec rules;	  /* the rules whose lists are not empty */
};

void phrase_lists_free(struct phrase_lists *lists);

/*
 * Appends a section's rows to the table, and fails if it has more than max_rows. Between calls,
 * table->end holds the address of the last row.
 */
bool rows_decode(struct cursor c, struct table *table, size_t max_rows, struct phrase_lists *lists,
		 struct deltac_error *err);

#define fail_damaged(err, what) fail(err, DELTAC_CORRUPT, "damaged blob: %s", what)

#endif
