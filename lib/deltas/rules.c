/* The rules section: field by field, each as its change from the rule before. */
#include <stddef.h>

#include "deltas/format.h"

#define FIELD(name)                                                                        \
	{                                                                                  \
		offsetof(struct deltac_rule, name), sizeof((struct deltac_rule){ 0 }.name) \
	}

/*
 * Also the order of sorting. With the CFA's offset last, a push or a pop leads
 * to a rule that is near in the list.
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

static int64_t get_field(const struct deltac_rule *rule, const struct field *field)
{
	const uint8_t *at = (const uint8_t *)rule + field->offset;

	return field->size == 1 ? *at : *(const int32_t *)at;
}

static bool set_field(struct deltac_rule *rule, const struct field *field, int64_t value)
{
	uint8_t *at = (uint8_t *)rule + field->offset;

	if (field->size == 1)
		*at = value;
	else
		*(int32_t *)at = (int32_t)value;
	return get_field(rule, field) == value;
}

static int compare_rules(const void *a, const void *b)
{
#pragma GCC unroll 32
	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		int64_t first = get_field(*(const struct deltac_rule *const *)a, &fields[i]);
		int64_t second = get_field(*(const struct deltac_rule *const *)b, &fields[i]);

		if (first != second)
			return COMPARE(first, second);
	}
	return 0;
}

void rules_encode(const struct table *table, uint32_t *numbers, struct output *out)
{
	scoped_free VEC(const struct deltac_rule *) used = { 0 };
	struct output column = { 0 };
	uint32_t present = 0;

	for (size_t row = 0; row < table->rows; row++)
		numbers[table->rule_ids[row]] = 1;
	numbers[RULE_NONE] = 0;
	for (uint32_t id = 1; id < table->rules.count; id++)
		if (numbers[id] && !vec_push(&used, table_rule(table, id)))
			out->failed = true;
	vec_sort(&used, compare_rules);
	for (size_t i = 0; i < used.len; i++)
		numbers[used.at[i] - table_rule(table, 0)] = i + 1;

	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		size_t start = column.bytes.len;
		int64_t before = 0;

		vec_each (rule, &used) {
			int64_t value = get_field(*rule, &fields[i]);

			put_uleb(&column, zigzag(value - before));
			present |= (value != 0) << i;
			before = value;
		}
		if (!(present >> i))
			column.bytes.len = start;
	}
	put_uleb(out, used.len);
	put_uleb(out, present);
	columns_pack(&column, 1, out);
}

bool rules_decode(struct cursor c, struct table *table, struct deltac_error *err)
{
	uint64_t count = cursor_uleb(&c);
	uint64_t present = cursor_uleb(&c);
	scoped_free byte_vec storage = { 0 };
	scoped_free struct deltac_rule *rules = NULL;
	struct cursor column;

	if (c.failed || count >= LIMIT_RULES || present >> ARRAY_LEN(fields))
		return fail_damaged(err, "its rules section has a bad header");
	if (!columns_unpack(c, count * MAX_BYTES_PER_RULE, &storage, &column, 1, err))
		return false;
	/* Each rule has a source at least, so the count alone buys no memory. */
	if (cursor_left(&column) < count)
		return fail_damaged(err, "its rules section has the wrong size");
	rules = calloc(count + 1, sizeof(*rules));
	if (!rules)
		return fail_memory(err);
	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		uint64_t value = 0;

		for (size_t n = 0; n < count && present & 1U << i; n++) {
			value += unzigzag(cursor_uleb(&column));
			if (!set_field(&rules[n], &fields[i], (int64_t)value))
				return fail_damaged(err, "a rule's field is out of range");
		}
	}
	if (column.failed || cursor_left(&column))
		return fail_damaged(err, "its rules section has the wrong size");
	for (size_t n = 0; n < count; n++)
		if (!rule_is_valid(table->arch, &rules[n]) ||
		    (table_intern(table, &rules[n]) != n + 1 && !table->failure))
			return fail_damaged(err, "a rule is impossible or repeated");
	return !table->failure || fail_memory(err);
}
