/* Tests of lazy decoding and of functions' starts, on random tables, against plain lists. */
#include "deltas/starts.h"
#include "random.h"
#include "run.h"

#define SMALL_TABLES 300
#define LARGE_RANGES 500000
#define QUESTIONS 3000

#define require(condition, seed) \
	((condition) ? (void)0 : ck_abort_msg("seed %u: %s", seed, #condition))

struct model {
	struct blob blob;
	u64_vec starts; /* sorted; those that the blob must keep */
	struct range all;
};

static void model_free(struct model *model)
{
	blob_free(&model->blob);
	vec_free(&model->starts);
}

static bool is_own(const struct model *model, const struct deltac_rule *rule)
{
	return rule->kind && rule->source != DELTAC_FROM_INFERENCE &&
	       rule->source != DELTAC_FROM_DEBUG_FILE &&
	       !(rule->source == DELTAC_FROM_REPAIR && model->blob.info.sources);
}

/* Mostly the rules by which starts are predicted. */
static struct deltac_rule likely_rule(struct rng *rng, const struct arch *arch)
{
	struct deltac_rule rule = rule_at_entry(
		arch, random_one_in(rng, 8) ? DELTAC_FROM_DEBUG_FILE : DELTAC_FROM_INFERENCE);

	if (random_one_in(rng, 5))
		return random_rule(rng, arch);
	rule.cfa.offset += 8 * (int32_t)random_below(rng, 3);
	return rule;
}

static struct model random_model(struct rng *rng, const struct arch *arch, size_t ranges)
{
	struct model model = { .blob.info = { .arch = arch, .code_bytes = LIMIT_CODE_BYTES } };
	struct table *table = &model.blob.table;
	scoped_free hint_vec hints = { 0 };
	scoped_free u64_vec given = { 0 };
	uint64_t at = model.all.start = random_one_in(rng, 4) ? 0 : random_bits(rng, 40);

	model.blob.info.sources = random_one_in(rng, 2) ? SOURCE_BIT(DELTAC_FROM_DEBUG_FILE) : 0;
	table_init(table, arch);
	for (uint64_t end; ranges--; at = end) {
		const struct deltac_rule rule = likely_rule(rng, arch);
		const bool is_gap = random_one_in(rng, 5);

		end = at + 1 + random_bits(rng, random_one_in(rng, 2000) ? 18 : 5);
		if (!is_gap)
			table_add_rule(table, at, end, rule);
		if (random_one_in(rng, 3)) {
			uint64_t start = at + random_below(rng, 2) * random_below(rng, end - at);

			require(vec_push(&given, start) && vec_push(&given, start), 0);
			require(is_gap || is_own(&model, &rule) || vec_push(&model.starts, start),
				0);
		}
		if (random_one_in(rng, 20))
			require(vec_push(&hints, (struct hinted){ at + random_below(rng, end - at),
								  end, DELTAC_HINT_COROUTINE }),
				0);
	}
	model.all.end = at + 2;
	for (size_t i = given.len; i > 1; i--) {
		uint64_t *other = &given.at[random_below(rng, i)], held = *other;

		*other = given.at[i - 1];
		given.at[i - 1] = held;
	}
	assert_ok(table_finish(table, &err) && table_add_hints(table, &hints, &err) &&
		  blob_count(&model.blob, &err) && blob_set_starts(&model.blob, &given, &err));
	return model;
}

/* Byte by byte: back to the start, and on to the next rule. UINT64_MAX if there is none. */
static uint64_t start_in_model(const struct model *model, uint64_t vaddr)
{
	const struct table *table = &model->blob.table;
	const size_t before = vec_count_up_to(&model->starts, vaddr);
	const uint64_t next =
		before < model->starts.len ? model->starts.at[before] : model->all.end;

	for (uint64_t at = before ? model->starts.at[before - 1] : next; at < next; at++) {
		const struct deltac_rule *rule = table_lookup(table, at);

		if (is_own(model, rule))
			break;
		if (at >= vaddr && rule->kind)
			return model->starts.at[before - 1];
	}
	return UINT64_MAX;
}

static void assert_answers(struct blob_view *view, const struct model *model, uint64_t vaddr,
			   unsigned int seed)
{
	const struct deltac_rule rule = view_lookup(view, vaddr);
	uint64_t start = UINT64_MAX;

	require(view_is_ready(view, vaddr), seed);
	require(rule_equal(&rule, table_lookup(&model->blob.table, vaddr)), seed);
	view_find_start(view, vaddr, &start);
	require(start == start_in_model(model, vaddr), seed);
}

static void open_view(struct blob_view *view, struct model *model, unsigned int seed)
{
	scoped(blob_free) struct blob whole = { 0 };
	scoped_free byte_vec bytes = { 0 };
	scoped_free u64_vec listed = { 0 };

	assert_ok(blob_encode(&model->blob, 1, &bytes, &err) && blob_decode(&bytes, &whole, &err) &&
		  blob_list_starts(&whole, &listed, &err) && view_open(view, &bytes, &err));
	require(listed.len == model->starts.len, seed);
	for (size_t i = 0; i < listed.len; i++)
		require(listed.at[i] == model->starts.at[i], seed);
}

START_TEST(small_views_answer_as_the_model)
{
	for (unsigned int seed = 0; seed < SMALL_TABLES; seed++) {
		struct rng rng = rng_seeded(seed);
		scoped(model_free) struct model model =
			random_model(&rng, _i ? &arch_aarch64 : &arch_x86_64, random_bits(&rng, 7));
		struct blob_view whole = { .blob = model.blob };
		scoped(view_free) struct blob_view view = { 0 };

		open_view(&view, &model, seed);
		for (uint64_t i = 0; i < MIN(model.all.end - model.all.start, 400); i++) {
			assert_answers(&view, &model, model.all.start + i, seed);
			assert_answers(&whole, &model, model.all.end - i, seed);
		}
	}
}
END_TEST

START_TEST(only_the_sections_asked_for_are_decoded)
{
	struct rng rng = rng_seeded(_i);
	scoped(model_free) struct model model = random_model(&rng, &arch_x86_64, LARGE_RANGES);
	scoped(view_free) struct blob_view view = { 0 };

	open_view(&view, &model, _i);
	ck_assert_uint_ge(view.parts.len, 3);
	ck_assert(!view_is_ready(&view, model.all.end));
	view_lookup(&view, model.all.end);
	vec_each (part, &view.parts)
		ck_assert_int_eq(part->table.rows != 0, part == vec_last(&view.parts));
	/* Backwards, so that a section's first bytes need one that is not decoded yet. */
	for (size_t i = view.parts.len; i--;)
		for (uint64_t back = 0; back < 128; back++)
			assert_answers(&view, &model, view.parts.at[i].base + 64 - back, _i);
	for (int i = 0; i < QUESTIONS / 10; i++)
		assert_answers(
			&view, &model,
			model.all.start + random_below(&rng, model.all.end - model.all.start), _i);
	ck_assert(!view.has_failed);
}
END_TEST

START_TEST(radix_sort_is_stable)
{
	struct rng rng = rng_seeded(_i);
	scoped_free range_vec items = { 0 };

	for (uint64_t i = 0; i < QUESTIONS; i++)
		require(vec_push(&items, (struct range){ random_bits(&rng, 9 * _i) << _i % 2, i }),
			_i);
	ck_assert(vec_sort_by_key(&items));
	for (const struct range *item = items.at; item < vec_last(&items); item++)
		require(item->start < item[1].start ||
				(item->start == item[1].start && item->end < item[1].end),
			_i);
}
END_TEST

UNIT_TESTS(views)
{
	tcase_add_loop_test(tc, small_views_answer_as_the_model, 0, 2);
	tcase_add_loop_test(tc, only_the_sections_asked_for_are_decoded, 0, 2);
	tcase_add_loop_test(tc, radix_sort_is_stable, 1, 8);
}
