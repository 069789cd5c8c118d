/*
 * The rules section. It stores one field of all the rules and then the next, each value as its
 * difference from the rule before. Sorted rules make most of those differences 0.
 */
#include <stddef.h>

#include "base/clones.h"
#include "deltas/format.h"

#define FIELD(name)                                                                        \
	{                                                                                  \
		offsetof(struct deltac_rule, name), sizeof((struct deltac_rule){ 0 }.name) \
	}

/*
 * The fields, in the order of their bits in the section's mask. Rules are sorted in this order
 * too. The CFA's offset is last so that a push or a pop leads to a rule with a nearby number.
 */
static const struct field {
	size_t offset, size;
} fields[] = {
	FIELD(source),	    FIELD(kind),       FIELD(reason),	    FIELD(cfa.form),
	FIELD(cfa.reg),	    FIELD(cfa.index),  FIELD(cfa.scale),    FIELD(cfa.addend),
	FIELD(ra.place),    FIELD(ra.reg),     FIELD(fp.place),	    FIELD(fp.reg),
	FIELD(extra.place), FIELD(extra.reg),  FIELD(extra.offset), FIELD(ra.offset),
	FIELD(fp.offset),   FIELD(cfa.offset),
};

#define MAX_BYTES_PER_RULE 51 /* 2 for each field of one byte, and 5 for each of four */

#define GROUP_ROWS 128

/* Later releases may add fields of up to four bytes, until the mask has this many bits. */
#define FIELDS_MAX 32
#define MAX_BYTES_PER_NEW_FIELD 5

/* Marks a placeholder in `hint`, which is free for this: the rules section stores no hints. */
#define PLACEHOLDER 0xff

static int64_t get_field(const struct deltac_rule *rule, const struct field *field)
{
	const uint8_t *at = (const uint8_t *)rule + field->offset;

	return field->size == 1 ? *at : *(const int32_t *)at;
}

/* Returns false if the value does not fit the field. */
static bool set_field(struct deltac_rule *rule, const struct field *field, int64_t value)
{
	uint8_t *at = (uint8_t *)rule + field->offset;

	if (field->size == 1)
		*at = value;
	else
		*(int32_t *)at = (int32_t)value;
	return get_field(rule, field) == value;
}

/* A rule's fields as one big-endian number, which sorts as they do. */
#define KEY_WORDS 5
struct sort_key {
	uint64_t words[KEY_WORDS];
	uint32_t rule_id;
};

static struct sort_key sort_key_of(const struct table *table, uint32_t rule_id)
{
	struct sort_key key = { .rule_id = rule_id };
	size_t word = 0, bits = 0;

#pragma GCC unroll 32
	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		const size_t width = 8 * fields[i].size;
		const int64_t value = get_field(table_rule(table, rule_id), &fields[i]);

		if (bits + width > 64) {
			word++;
			bits = 0;
		}
		key.words[word] = key.words[word] << width |
				  (fields[i].size == 1 ? value : value - INT32_MIN);
		bits += width;
	}
	return key;
}

static int compare_keys(const void *a, const void *b)
{
	const struct sort_key *first = a, *second = b;
	size_t i = 0;

#pragma GCC unroll 8
	for (; i < KEY_WORDS - 1; i++)
		if (first->words[i] != second->words[i])
			break;
	return COMPARE(first->words[i], second->words[i]);
}

/*
 * Sets the entry of each rule that a row has. IDs are mostly given in the order of first use, so
 * most groups of rows have no ID as high as the lowest that is still unmarked.
 */
static CPU_CLONES void mark_used(const struct table *table, uint32_t *is_used)
{
	uint32_t unmarked = 1;

	for (size_t first = 0; first < table->rows; first += GROUP_ROWS) {
		const size_t count = MIN(table->rows - first, GROUP_ROWS);
		const uint32_t *rule_ids = table->rule_ids + first;
		int32_t is_known = -1;

		for (size_t i = 0; i < count; i++)
			is_known &= (int32_t)(rule_ids[i] - unmarked);
		if (is_known < 0)
			continue;
		for (size_t i = 0; i < count; i++)
			is_used[rule_ids[i]] = 1;
		while (unmarked < table->rules.count && is_used[unmarked])
			unmarked++;
	}
}

/* Sets each bit of `all` that is set in the rule. */
static void add_bits(struct deltac_rule *all, const struct deltac_rule *rule)
{
	for (size_t i = 0; i < sizeof(*rule); i++)
		((uint8_t *)all)[i] |= ((const uint8_t *)rule)[i];
}

void rules_encode(const struct table *table, uint32_t *numbers, struct output *out)
{
	scoped_free VEC(struct sort_key) used = { 0 };
	struct deltac_rule all = { 0 };
	struct output column = { 0 };
	uint32_t present = 0;

	if (!vec_reserve(&used, table->rules.count) ||
	    !vec_reserve(&column.bytes, ARRAY_LEN(fields) * table->rules.count)) {
		out->failed = true;
		return;
	}
	mark_used(table, numbers);
	numbers[RULE_NONE] = 0;
	for (uint32_t id = 1; id < table->rules.count; id++) {
		if (!numbers[id])
			continue;
		used.at[used.len++] = sort_key_of(table, id);
		add_bits(&all, table_rule(table, id));
	}
	vec_sort(&used, compare_keys);
	for (size_t i = 0; i < used.len; i++)
		numbers[used.at[i].rule_id] = i + 1;

	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		int64_t before = 0;

		/* A field that is 0 in every rule is not stored. */
		if (!get_field(&all, &fields[i]))
			continue;
		present |= 1U << i;
		vec_each (key, &used) {
			int64_t value = get_field(table_rule(table, key->rule_id), &fields[i]);

			put_uleb(&column, zigzag(value - before));
			before = value;
		}
	}
	put_uleb(out, used.len);
	put_uleb(out, present);
	columns_pack(&column, 1, out);
}

/* Reads the values of the field with this bit in the mask, for all the rules. */
static bool read_field(struct cursor *column, size_t bit, struct deltac_rule *rules, size_t count)
{
	uint64_t value = 0;

	for (size_t n = 0; n < count; n++) {
		value += unzigzag(cursor_uleb(column));
		if (bit < ARRAY_LEN(fields) && !set_field(&rules[n], &fields[bit], (int64_t)value))
			return false;
		if (bit >= ARRAY_LEN(fields) && value)
			rules[n].hint = PLACEHOLDER;
	}
	return true;
}

/* Does the rule use only fields and values that this release defines? Any source will do. */
static bool is_understood(const struct deltac_rule *rule)
{
	return rule->hint != PLACEHOLDER && rule->kind <= DELTAC_UNSUPPORTED &&
	       rule->reason < REASON_COUNT && rule->cfa.form <= DELTAC_CFA_LOADED &&
	       rule->ra.place <= DELTAC_IN_REG && rule->fp.place <= DELTAC_IN_REG &&
	       rule->extra.place <= DELTAC_IN_REG;
}

/* Returns false if the rule is invalid or repeats an earlier one. */
static bool add_rule(struct table *table, struct deltac_rule rule, uint32_t number)
{
	if (rule.kind == DELTAC_NONE || rule.source == DELTAC_FROM_NOWHERE)
		return false;
	if (!is_understood(&rule)) {
		rule = rule_of_kind(rule.kind, rule.source);
		rule.hint = PLACEHOLDER;
		/* The table would give equal placeholders one ID. */
		rule.cfa.offset = (int32_t)number;
	} else if (!rule_is_valid(table->arch, &rule)) {
		return false;
	}
	return table_intern(table, &rule) == number || table->failure;
}

bool rules_decode(struct cursor c, struct table *table, struct deltac_error *err)
{
	uint64_t count = cursor_uleb(&c);
	uint64_t present = cursor_uleb(&c);
	size_t new_fields = __builtin_popcountll(present >> ARRAY_LEN(fields));
	size_t max_rule_bytes = MAX_BYTES_PER_RULE + new_fields * MAX_BYTES_PER_NEW_FIELD;
	scoped_free byte_vec storage = { 0 };
	scoped_free struct deltac_rule *rules = NULL;
	struct cursor column;

	if (c.failed || count >= LIMIT_RULES || present >> FIELDS_MAX)
		return fail_damaged(err, "its rules section has a bad header");
	if (!columns_unpack(c, count * max_rule_bytes, &storage, &column, 1, err))
		return false;
	/* Every rule stores its source, so a false count is caught before memory is taken. */
	if (cursor_left(&column) < count)
		return fail_damaged(err, "its rules section has the wrong size");
	rules = calloc(count + 1, sizeof(*rules));
	if (!rules)
		return fail_memory(err);
	for (size_t bit = 0; bit < FIELDS_MAX; bit++)
		if (present >> bit & 1 && !read_field(&column, bit, rules, count))
			return fail_damaged(err, "a rule's field is out of range");
	if (column.failed || cursor_left(&column))
		return fail_damaged(err, "its rules section has the wrong size");
	for (size_t n = 0; n < count; n++)
		if (!add_rule(table, rules[n], n + 1))
			return fail_damaged(err, "a rule is impossible or repeated");
	return !table->failure || fail_memory(err);
}

bool rules_have_placeholders(const struct table *table)
{
	for (uint32_t id = 1; id < table->rules.count; id++)
		if (table_rule(table, id)->hint == PLACEHOLDER)
			return true;
	return false;
}

struct deltac_rule rule_as_read(const struct deltac_rule *rule)
{
	return rule->hint == PLACEHOLDER ? rule_unsupported(DELTAC_WHY_OTHER, rule->source) : *rule;
}

bool rules_replace_placeholders(struct table *table, struct deltac_error *err)
{
	scoped(table_free) struct table replaced = { 0 };

	if (!rules_have_placeholders(table))
		return true;
	table_init(&replaced, table->arch);
	table_reserve(&replaced, table->rows);
	for (struct row row = table_rows(table); row_next(&row);)
		if (row.rule_id != RULE_NONE)
			table_add_rule(&replaced, row.start, row.end, rule_as_read(row_rule(&row)));
	table_swap(table, &replaced);
	return table_finish(table, err);
}
