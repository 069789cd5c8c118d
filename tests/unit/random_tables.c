/*
 * Random tables survive encoding and decoding, and their bytes depend neither on the number of
 * threads nor on the order in which the rules were interned. They also fill each other's gaps.
 */
#include "deltas/format.h"
#include "random.h"
#include "run.h"

#define SMALL_TABLES 40 /* for each seed */
#define LARGE_RANGES 280000
#define WINDOW 2048 /* units of address in which tables are laid over each other */

struct ruled_range {
	struct range range;
	uint32_t rule; /* an index in rules */
};

struct model {
	const struct arch *arch;
	VEC(struct deltac_rule) rules;
	VEC(struct ruled_range) ranges;
};

static void model_free(struct model *model)
{
	vec_free(&model->rules);
	vec_free(&model->ranges);
}

/* ck_assert writes to a file even when it holds, which is too slow for these loops. */
#define require(condition, seed) \
	((condition) ? (void)0 : ck_abort_msg("seed %u: not so: %s", seed, #condition))

/*
 * Ranges from address 0, mostly aligned to instructions. Few rules and short ranges make
 * sequences of rows repeat, which exercises the encoder's phrases.
 */
static struct model random_ranges(struct rng *rng, const struct arch *arch, size_t count)
{
	uint64_t unit = random_one_in(rng, 4) ? 1 : arch->instruction_align;
	unsigned int size_bits = random_below(rng, count < 1000 ? 20 : 11);
	unsigned int gap_bits = random_below(rng, 44);
	uint64_t gap_one_in = 1 + random_bits(rng, 10), rules = 6 + random_bits(rng, 12);
	struct model model = { .arch = arch };
	uint64_t at = 0;

	ck_assert(vec_reserve(&model.rules, rules) && vec_reserve(&model.ranges, count));
	while (model.rules.len < rules)
		model.rules.at[model.rules.len++] = random_rule(rng, arch);
	while (model.ranges.len < count) {
		struct ruled_range *next = &model.ranges.at[model.ranges.len++];

		if (random_one_in(rng, gap_one_in))
			at = random_one_in(rng, 2) ? (at | 15) + 1
						   : at + unit * random_bits(rng, gap_bits);
		next->range.start = at;
		next->range.end = at += unit * (1 + random_bits(rng, size_bits));
		next->rule = random_below(rng, rules);
	}
	return model;
}

static struct model random_model(struct rng *rng, const struct arch *arch, size_t count)
{
	struct model model = random_ranges(rng, arch, count);
	uint64_t highest = UINT64_MAX - vec_last(&model.ranges)->range.end;
	const uint64_t bases[] = {
		0, 0x400000, 0xfffffff0, INT64_MAX - 15, highest & ~15ULL, highest,
	};
	uint64_t base = random_among(rng, bases);

	vec_each (next, &model.ranges) {
		next->range.start += base;
		next->range.end += base;
	}
	return model;
}

static void fill(struct table *table, const struct model *model)
{
	vec_each (next, &model->ranges)
		table_add_rule(table, next->range.start, next->range.end,
			       model->rules.at[next->rule]);
	assert_ok(table_finish(table, &err));
}

/* With `reversed`, all rules are interned first, in reverse order, even those no row uses. */
static byte_vec encode(const struct model *model, unsigned int threads, bool reversed)
{
	scoped(blob_free) struct blob blob = {
		.info = { .arch = model->arch, .code_bytes = LIMIT_CODE_BYTES },
	};
	byte_vec bytes = { 0 };

	table_init(&blob.table, model->arch);
	for (size_t i = model->rules.len; reversed && i--;)
		table_intern(&blob.table, &model->rules.at[i]);
	fill(&blob.table, model);
	assert_ok(blob_count(&blob, &err) && blob_encode(&blob, threads, &bytes, &err));
	return bytes;
}

static void assert_decodes_to(const byte_vec *bytes, const struct model *model, unsigned int seed)
{
	scoped(blob_free) struct blob blob = { 0 };
	uint64_t ruled_bytes = 0;
	struct row row;

	assert_ok(blob_decode(bytes, &blob, &err));
	row = table_rows(&blob.table);
	vec_each (next, &model->ranges) {
		while (row.end <= next->range.start)
			require(row_next(&row), seed);
		require(row.start <= next->range.start && next->range.end <= row.end, seed);
		require(rule_equal(row_rule(&row), &model->rules.at[next->rule]), seed);
		require(table_lookup(&blob.table, next->range.start) == row_rule(&row), seed);
		ruled_bytes += next->range.end - next->range.start;
	}
	/* The totals match, so no byte outside the model's ranges has a rule. */
	require(blob.info.covered_bytes + blob.info.unsupported_bytes == ruled_bytes, seed);
}

static size_t count_rows_sections(const byte_vec *bytes)
{
	struct cursor c = cursor_from(cursor_over(bytes->at, bytes->len), HEADER_BYTES);
	size_t count = 0;

	while (cursor_left(&c)) {
		count += cursor_u8(&c) == SECTION_ROWS;
		cursor_take(&c, cursor_uleb(&c));
	}
	return count;
}

static const struct arch *arch_for(unsigned int seed)
{
	return seed % 2 ? &arch_aarch64 : &arch_x86_64;
}

START_TEST(small_tables_survive)
{
	for (unsigned int i = 0; i < SMALL_TABLES; i++) {
		unsigned int seed = _i * SMALL_TABLES + i;
		struct rng rng = rng_seeded(seed);
		scoped(model_free) struct model model =
			random_model(&rng, arch_for(seed), 1 + random_bits(&rng, 11));
		scoped_free byte_vec bytes = encode(&model, 1, false);
		scoped_free byte_vec again = encode(&model, 1, true);

		assert_decodes_to(&bytes, &model, seed);
		require(again.len == bytes.len && memcmp(again.at, bytes.at, bytes.len) == 0, seed);
	}
}
END_TEST

START_TEST(large_tables_survive_with_any_threads)
{
	static const unsigned int threads[] = { 0, 2, 7 };
	struct rng rng = rng_seeded(_i);
	scoped(model_free) struct model model = random_model(&rng, arch_for(_i), LARGE_RANGES);
	scoped_free byte_vec bytes = encode(&model, 1, false);

	ck_assert_uint_gt(count_rows_sections(&bytes), 1);
	assert_decodes_to(&bytes, &model, _i);
	for (size_t i = 0; i < ARRAY_LEN(threads); i++) {
		scoped_free byte_vec again = encode(&model, threads[i], i % 2);

		ck_assert_msg(again.len == bytes.len && memcmp(again.at, bytes.at, bytes.len) == 0,
			      "seed %d: %u threads give other bytes", _i, threads[i]);
	}
}
END_TEST

/* A few rules in a small window of addresses, so that ranges of two models often meet. */
static struct model crowded_model(struct rng *rng, uint64_t base, uint64_t unit)
{
	const uint64_t gap_bits = random_below(rng, 9);
	struct model model = { .arch = &arch_x86_64 };
	uint64_t at = random_bits(rng, 10);

	for (int i = 0; i < 4; i++) {
		struct deltac_rule rule = rule_at_entry(model.arch, DELTAC_FROM_EH_FRAME);

		rule.cfa.offset += 8 * (int)random_below(rng, 5);
		ck_assert(vec_push(&model.rules, rule));
	}
	for (uint64_t left = random_bits(rng, 10), end;
	     left-- && (end = at + 1 + random_bits(rng, 3)) <= WINDOW;
	     at = end + (random_one_in(rng, 3) ? random_bits(rng, gap_bits) : 0))
		require(vec_push(&model.ranges,
				 (struct ruled_range){ { base + unit * at, base + unit * end },
						       random_below(rng, 4) }),
			0U);
	return model;
}

/* Gives the model's rules to the units of the window that have none. */
static void paint(struct deltac_rule *window, const struct model *model, uint64_t base,
		  uint64_t unit)
{
	vec_each (next, &model->ranges)
		for (uint64_t at = (next->range.start - base) / unit;
		     at < (next->range.end - base) / unit; at++)
			if (window[at].kind == DELTAC_NONE)
				window[at] = model->rules.at[next->rule];
}

static void assert_shows(const struct table *table, const struct deltac_rule *window, uint64_t base,
			 uint64_t unit, unsigned int seed)
{
	scoped(table_free) struct table want = { 0 };

	table_init(&want, table->arch);
	for (uint64_t at = 0; at < WINDOW; at++)
		if (window[at].kind != DELTAC_NONE)
			table_add_rule(&want, base + unit * at, base + unit * (at + 1), window[at]);
	require(table_finish(&want, &(struct deltac_error){ 0 }), seed);
	require(table->rows == want.rows && table->pages.len == want.pages.len, seed);
	for (size_t i = 0; i < want.pages.len; i++)
		require(table->pages.at[i].base == want.pages.at[i].base &&
				table->pages.at[i].first_row == want.pages.at[i].first_row,
			seed);
	for (size_t i = 0; i < want.rows; i++)
		require(table->lows[i] == want.lows[i] &&
				rule_equal(table_rule(table, table->rule_ids[i]),
					   table_rule(&want, want.rule_ids[i])),
			seed);
}

START_TEST(earlier_tables_keep_their_rules_as_gaps_are_filled)
{
	static const uint64_t units[] = { 1, 100, 4096, 65536, 1ULL << 33 };

	for (unsigned int seed = _i * 100; seed < (_i + 1U) * 100; seed++) {
		struct rng rng = rng_seeded(seed);
		const uint64_t unit = random_among(&rng, units);
		const uint64_t bases[] = { 0, 0x3fff00, UINT64_MAX - unit * WINDOW };
		const uint64_t base = random_among(&rng, bases);
		scoped_free struct deltac_rule *window = calloc(WINDOW, sizeof(*window));
		scoped(table_free) struct table table = { 0 };

		table_init(&table, &arch_x86_64);
		for (int i = 0; i < 6; i++) {
			scoped(model_free) struct model model = crowded_model(&rng, base, unit);
			struct table filler;

			table_init(&filler, model.arch);
			table_reserve(&filler, random_bits(&rng, 14));
			fill(&filler, &model);
			assert_ok(table_fill_gaps(&table, &filler, &err));
			paint(window, &model, base, unit);
			assert_shows(&table, window, base, unit, seed);
		}
	}
}
END_TEST

UNIT_TESTS(random_tables)
{
	tcase_add_loop_test(tc, earlier_tables_keep_their_rules_as_gaps_are_filled, 0, 8);
	tcase_add_loop_test(tc, small_tables_survive, 0, 8);
	tcase_add_loop_test(tc, large_tables_survive_with_any_threads, 0, 4);
}
