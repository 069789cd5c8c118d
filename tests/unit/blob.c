/* Tests of the blob's writer and reader: round trips, damage, and the limits on sections. */
#include <xxhash.h>

#include "deltas/format.h"
#include "random.h"
#include "run.h"

#define VERSION_AT 16

/* The parameters of a random table. The seed is fixed, so the table can be made again. */
struct shape {
	const char *name;
	const struct arch *arch;
	uint64_t start;
	unsigned int ranges, max_range_bytes;
	unsigned int gap_one_in; /* 0: no gaps */
	uint64_t max_gap_bytes;
};

static const struct shape shapes[] = {
	{ "small", &arch_x86_64, 0xff80, 24, 20, 4, 20 },
	{ "no rows", &arch_x86_64, 0x1000, 0, 1 },
	{ "one byte at address 0", &arch_x86_64, 0, 1, 1 },
	{ "ends with its page", &arch_x86_64, 0xfff0, 16, 1 },
	{ "a row at every byte", &arch_x86_64, 0x10000, 70000, 1 },
	{ "one long function", &arch_x86_64, 0x1000, 5000, 300 },
	{ "rows longer than pages", &arch_x86_64, 0x1000, 200, 200000, 3, 200000 },
	{ "gaps past 4 GiB", &arch_x86_64, 0x1000, 200, 50, 3, 1ULL << 40 },
	{ "top of the address space", &arch_x86_64, 0xffffffffffff0000, 500, 50, 3, 16 },
	{ "aarch64", &arch_aarch64, 0x1000, 5000, 100, 5, 64 },
	{ "several rows sections", &arch_x86_64, 0x1000, 300000, 40, 8, 16 },
};

/* Makes the next range of a shape; `range` holds the one before. */
static struct deltac_rule next_range(const struct shape *shape, struct rng *rng,
				     struct range *range)
{
	range->start = range->end;
	if (shape->gap_one_in && !random_below(rng, shape->gap_one_in))
		range->start += 1 + random_below(rng, shape->max_gap_bytes);
	range->end = range->start + 1 + random_below(rng, shape->max_range_bytes);
	return random_rule(rng, shape->arch);
}

static byte_vec encode(const struct shape *shape)
{
	scoped(blob_free) struct blob blob = {
		.info = {
			.arch = shape->arch,
			.identity = { { "sixteen bytes..." }, { 3, "abc" }, 0x1122334455667788, 9 },
			.revision = 0x102,
			.sources = SOURCE_BIT(SOURCE_COUNT) - 2,
			.code_bytes = 1U << 30,
		},
	};
	struct range range = { .end = shape->start };
	struct rng rng = rng_seeded(1);
	byte_vec bytes = { 0 };

	table_init(&blob.table, shape->arch);
	for (unsigned int i = 0; i < shape->ranges; i++) {
		struct deltac_rule rule = next_range(shape, &rng, &range);

		table_add_rule(&blob.table, range.start, range.end, rule);
	}
	assert_ok(table_finish(&blob.table, &err) && blob_count(&blob, &err));
	assert_ok(blob_encode(&blob, 1, &bytes, &err));
	return bytes;
}

static enum deltac_code decode(const byte_vec *bytes)
{
	scoped(blob_free) struct blob blob = { 0 };
	struct deltac_error err = { 0 };
	bool ok = blob_decode(bytes, &blob, &err);

	ck_assert(ok || (err.code != DELTAC_OK && *err.cause));
	return ok ? DELTAC_OK : err.code;
}

/* Makes the size and the checksum right again. */
static void seal(byte_vec *bytes)
{
	uint32_t size = htole32(bytes->len);
	uint64_t checksum;

	memcpy(bytes->at + SIZE_AT, &size, sizeof(size));
	checksum = htole64(XXH3_64bits(bytes->at + CHECKED_FROM, bytes->len - CHECKED_FROM));
	memcpy(bytes->at + CHECKSUM_AT, &checksum, sizeof(checksum));
}

START_TEST(round_trip)
{
	const struct shape *shape = &shapes[_i];
	scoped_free byte_vec bytes = encode(shape);
	scoped_free byte_vec again = { 0 };
	scoped(blob_free) struct blob blob = { 0 };
	struct range range = { .end = shape->start };
	struct rng rng = rng_seeded(1);

	assert_ok(blob_decode(&bytes, &blob, &err));
	for (unsigned int i = 0; i < shape->ranges; i++) {
		uint64_t gap = range.end;
		struct deltac_rule rule = next_range(shape, &rng, &range);

		/* Not ck_assert, which is slow: it writes to a file even when it passes. */
		if (!rule_equal(table_lookup(&blob.table, range.start), &rule) ||
		    !rule_equal(table_lookup(&blob.table, range.end - 1), &rule) ||
		    (gap < range.start && (table_lookup(&blob.table, gap)->kind ||
					   table_lookup(&blob.table, range.start - 1)->kind)))
			ck_abort_msg("%s: range %u differs", shape->name, i);
	}
	ck_assert_uint_eq(table_lookup(&blob.table, shape->start - 1)->kind, DELTAC_NONE);
	ck_assert_uint_eq(table_lookup(&blob.table, range.end)->kind, DELTAC_NONE);

	/* Equal bytes show that the header survives, whatever the threads and rule IDs. */
	assert_ok(blob_encode(&blob, 4, &again, &err));
	ck_assert_msg(again.len == bytes.len && memcmp(again.at, bytes.at, bytes.len) == 0,
		      "%s: the second encoding differs", shape->name);
}
END_TEST

START_TEST(every_flipped_bit_is_refused)
{
	scoped_free byte_vec bytes = encode(&shapes[0]);

	for (size_t bit = 0; bit < 8 * bytes.len; bit++) {
		bytes.at[bit / 8] ^= 1U << bit % 8;
		ck_assert_msg(decode(&bytes) != DELTAC_OK, "bit %zu", bit);
		bytes.at[bit / 8] ^= 1U << bit % 8;
	}
	ck_assert_int_eq(decode(&bytes), DELTAC_OK);
}
END_TEST

/* Each copy has its exact size, so that ASan sees a read past the end. */
START_TEST(every_truncation_is_refused)
{
	scoped_free byte_vec bytes = encode(&shapes[0]);

	for (size_t size = 1; size < bytes.len; size++) {
		scoped_free byte_vec part = { malloc(size), size, size };

		memcpy(part.at, bytes.at, size);
		ck_assert_msg(decode(&part) == DELTAC_TRUNCATED, "%zu bytes", size);
		if (size < HEADER_BYTES)
			continue;
		seal(&part);
		ck_assert_msg(decode(&part) == DELTAC_CORRUPT, "%zu bytes, sealed", size);
	}
}
END_TEST

/* A faulty writer gives a right checksum, so the reader's other checks must suffice. */
START_TEST(whatever_is_accepted_is_well_formed)
{
	scoped_free byte_vec bytes = encode(&shapes[0]);

	for (size_t bit = 8 * CHECKED_FROM; bit < 8 * bytes.len; bit++) {
		scoped(blob_free) struct blob blob = { 0 };
		struct deltac_error err;

		bytes.at[bit / 8] ^= 1U << bit % 8;
		seal(&bytes);
		if (blob_decode(&bytes, &blob, &err))
			for (struct row row = table_rows(&blob.table); row_next(&row);)
				ck_assert_msg(row.start < row.end &&
						      rule_is_valid(blob.info.arch, row_rule(&row)),
					      "bit %zu", bit);
		bytes.at[bit / 8] ^= 1U << bit % 8;
	}
}
END_TEST

START_TEST(newer_version_is_told_from_damage)
{
	scoped_free byte_vec bytes = encode(&shapes[0]);

	bytes.at[VERSION_AT] = BLOB_VERSION + 1;
	seal(&bytes);
	ck_assert_int_eq(decode(&bytes), DELTAC_TOO_NEW);
}
END_TEST

static const struct {
	uint8_t tag;
	enum deltac_code code;
} added_sections[] = {
	{ 0x7f, DELTAC_TOO_NEW },
	{ 0x7f | SECTION_IGNORABLE, DELTAC_OK },
	{ SECTION_RULES, DELTAC_CORRUPT },
};

START_TEST(added_section)
{
	scoped_free byte_vec bytes = encode(&shapes[0]);

	ck_assert(vec_push(&bytes, added_sections[_i].tag) && vec_push(&bytes, 1) &&
		  vec_push(&bytes, 0xff));
	seal(&bytes);
	ck_assert_int_eq(decode(&bytes), added_sections[_i].code);
}
END_TEST

/* Tables whose rows alternate between two rules, in sections that test the reader's limits. */
static const struct cutting {
	const char *name;
	size_t rows, row_bytes, pages_per_section;
	const char *refusal;
} cuttings[] = {
	{ "most sections", 4 * ROWS_SECTIONS_MAX, 0x4000, 1 },
	{ "too many sections", 4 * ROWS_SECTIONS_MAX + 1, 0x4000, 1, "too many rows sections" },
	{ "largest section", SECTION_ROWS_MAX, 1, 100 },
	{ "too large a section", SECTION_ROWS_MAX + 1, 1, 100, "rows section has a bad header" },
	{ "too many pages", PAGES_MAX + 1, 0x10000, 0x10000, "too many pages" },
};

static void add_section(struct output *out, enum section_tag tag, struct output *contents)
{
	put_u8(out, tag);
	put_uleb(out, contents->bytes.len);
	put_bytes(out, contents->bytes.at, contents->bytes.len);
	vec_free(&contents->bytes);
}

static byte_vec encode_cut(const struct cutting *cutting)
{
	scoped(blob_free) struct blob blob = {
		.info = { .arch = &arch_x86_64, .code_bytes = LIMIT_CODE_BYTES },
	};
	struct output out = { 0 }, contents = { 0 };
	struct table *table = &blob.table;
	uint32_t numbers[3] = { 0 };

	table_init(table, &arch_x86_64);
	for (uint64_t row = 0; row + 1 < cutting->rows; row++)
		table_add_rule(table, row * cutting->row_bytes, (row + 1) * cutting->row_bytes,
			       rule_of_kind(DELTAC_STOP + row % 2, DELTAC_FROM_GO));
	assert_ok(table_finish(table, &err) && blob_count(&blob, &err));
	blob.info.covered_bytes = MIN(blob.info.covered_bytes, LIMIT_CODE_BYTES);
	assert_ok(blob_encode(&blob, 1, &out.bytes, &err));

	out.bytes.len = HEADER_BYTES;
	rules_encode(table, numbers, &contents);
	add_section(&out, SECTION_RULES, &contents);
	for (size_t page = 0; page < table->pages.len; page += cutting->pages_per_section) {
		rows_encode(table, numbers, page,
			    MIN(page + cutting->pages_per_section, table->pages.len), &contents);
		add_section(&out, SECTION_ROWS, &contents);
	}
	seal(&out.bytes);
	return out.bytes;
}

START_TEST(sections_have_limits)
{
	const struct cutting *cutting = &cuttings[_i];
	scoped_free byte_vec bytes = encode_cut(cutting);
	scoped(blob_free) struct blob blob = { 0 };
	struct deltac_error err = { 0 };
	bool ok = blob_decode(&bytes, &blob, &err);

	ck_assert_msg(cutting->refusal ? !ok && strstr(err.cause, cutting->refusal)
				       : ok && blob.table.rows == cutting->rows,
		      "%s: %s", cutting->name, ok ? "accepted" : err.cause);
}
END_TEST

/*
 * Phrases that the format allows and our writer never makes. Each is the section's first, and is
 * used three times. A reference of 4 is the next rule, and 0 is "none".
 */
static const struct {
	const char *name;
	struct bytes phrase, lows, highs;
	uint64_t addresses[9]; /* all 0: it is refused */
} phrases[] = {
	{ "a jump inside",
	  BYTES("\3\0\4\0\4\3\0"),
	  BYTES("\1\5\1\x80\1\7"),
	  BYTES("\1"),
	  { 1, 6, 8, 9, 137, 139, 140, 147, 149 } },
	{ "an alignment inside",
	  BYTES("\3\2\4\1\4\2\0"),
	  BYTES(""),
	  BYTES(""),
	  { 1, 16, 17, 18, 32, 33, 34, 48, 49 } },
	{ "long steps across a page",
	  BYTES("\3\0\4\xff\4\xff\0"),
	  BYTES("\1\x80\1"),
	  BYTES("\xfa\3"),
	  { 1, 255, 509, 65277, 65531, 65785, 65786, 66040, 66294 } },
	{ "a rule after itself", BYTES("\3\2\4\2\2\2\0"), BYTES(""), BYTES("") },
	{ "a later jump of 0", BYTES("\3\0\4\2\4\2\0"), BYTES("\1\1\0"), BYTES("") },
	{ "too few jumps", BYTES("\3\0\4\2\4\2\0"), BYTES("\1\1"), BYTES("") },
};

START_TEST(unusual_phrases)
{
	const uint64_t *want = phrases[_i].addresses;
	const size_t rows = ARRAY_LEN(phrases[_i].addresses);
	scoped(phrase_lists_free) struct phrase_lists lists = { 0 };
	scoped(table_free) struct table table = { 0 };
	struct output columns[ROWS_COLUMNS] = { 0 }, section = { 0 };
	struct deltac_error err = { 0 };
	size_t index = 0;
	bool ok;

	table_init(&table, &arch_x86_64);
	table_reserve(&table, 100);
	for (int kind = DELTAC_STOP; kind < DELTAC_STOP + 2; kind++) {
		struct deltac_rule rule = rule_of_kind(kind, DELTAC_FROM_GO);

		table_intern(&table, &rule);
	}
	put_bytes(&columns[ROWS_CHOICES], "\0\1\1", 3);
	put_bytes(&columns[ROWS_JUMP_LOWS], phrases[_i].lows.at, phrases[_i].lows.size);
	put_bytes(&columns[ROWS_JUMP_HIGHS], phrases[_i].highs.at, phrases[_i].highs.size);
	put_bytes(&columns[ROWS_PHRASES], phrases[_i].phrase.at, phrases[_i].phrase.size);
	put_bytes(&section, (uint8_t[]){ 0, rows, 0 }, 3);
	columns_pack(columns, ROWS_COLUMNS, &section);
	ok = rows_decode(cursor_over(section.bytes.at, section.bytes.len), &table, rows, &lists,
			 &err);
	vec_free(&section.bytes);

	ck_assert_msg(ok == !!*want, "%s: %s", phrases[_i].name, ok ? "accepted" : err.cause);
	for (struct row row = table_rows(&table); ok && row_next(&row); index++)
		ck_assert_msg(row.start == want[index] && row.end == want[index + 1] &&
				      row.rule_id == (index + 1) % 3,
			      "%s: row %zu", phrases[_i].name, index);
	ck_assert_uint_eq(index, ok ? rows - 1 : 0);
}
END_TEST

UNIT_TESTS(blob)
{
	add_table_test(tc, sections_have_limits, cuttings);
	add_table_test(tc, round_trip, shapes);
	add_table_test(tc, unusual_phrases, phrases);
	tcase_add_test(tc, every_flipped_bit_is_refused);
	tcase_add_test(tc, every_truncation_is_refused);
	tcase_add_test(tc, whatever_is_accepted_is_well_formed);
	tcase_add_test(tc, newer_version_is_told_from_damage);
	add_table_test(tc, added_section, added_sections);
}
