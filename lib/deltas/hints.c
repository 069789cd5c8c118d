/* Moves hints between a list of address ranges and the rules of a table. */
#include "deltas/hints.h"

static void add_hinted(struct table *to, const struct row *row, uint64_t start, uint64_t end,
		       uint8_t hint)
{
	struct deltac_rule rule = *row_rule(row);

	if (hint_suits(to->arch, hint, &rule))
		rule.hint = hint;
	table_add_rule(to, start, end, rule);
}

bool table_add_hints(struct table *table, const hint_vec *hints, struct deltac_error *err)
{
	scoped(table_free) struct table hinted = { 0 };
	size_t next = 0;

	if (!hints->len || !table->rows)
		return true;
	table_init_like(&hinted, table, table->rows);
	for (struct row row = table_rows(table); row_next(&row) && !hinted.failure;) {
		for (uint64_t at = row.start, until; row.rule_id != RULE_NONE && at < row.end;
		     at = until) {
			const struct hinted *range;

			while (next < hints->len && hints->at[next].end <= at)
				next++;
			range = next < hints->len ? &hints->at[next] : NULL;
			if (range && range->start <= at) {
				until = MIN(range->end, row.end);
				add_hinted(&hinted, &row, at, until, range->hint);
			} else {
				until = range ? MIN(range->start, row.end) : row.end;
				table_add(&hinted, at, until, row.rule_id);
			}
		}
	}
	if (!table_finish(&hinted, err))
		return false;
	table_swap(table, &hinted);
	return true;
}

bool table_has_hints(const struct table *table)
{
	for (uint32_t id = 1; id < table->rules.count; id++)
		if (table_rule(table, id)->hint)
			return true;
	return false;
}

bool table_split_hints(const struct table *table, struct table *plain, hint_vec *hints,
		       struct deltac_error *err)
{
	table_init_like(plain, table, table->rows);
	for (struct row row = table_rows(table); row_next(&row) && !plain->failure;) {
		struct deltac_rule rule = *row_rule(&row);
		struct hinted *last = hints->len ? vec_last(hints) : NULL;

		if (!rule.hint) {
			if (row.rule_id != RULE_NONE)
				table_add(plain, row.start, row.end, row.rule_id);
			continue;
		}
		if (last && last->end == row.start && last->hint == rule.hint)
			last->end = row.end;
		else if (!vec_push(hints, (struct hinted){ row.start, row.end, rule.hint }))
			return fail_memory(err);
		rule.hint = DELTAC_HINT_NONE;
		table_add_rule(plain, row.start, row.end, rule);
	}
	return table_finish(plain, err);
}
