/* Joins and filters tables, and finds their gaps, each in one pass in address order. */
#include "deltas/combine.h"

#include "base/bounds.h"

/* Appends the rows [first, end) of one page in bulk. new_ids renumbers the rules. */
static void push_rows(struct table *table, const struct table *from, size_t page, size_t first,
		      size_t end, const uint32_t *new_ids)
{
	size_t count = end - first;

	if (first >= end || !table_prepare_row(table, from->pages.at[page].base))
		return;
	if (table->room - table->rows < count)
		table_reserve(table, count + table->rows / 2);
	if (table->room - table->rows < count) {
		table->failure = table->room == LIMIT_ROWS ? DELTAC_TOO_LARGE : DELTAC_SYSTEM;
		return;
	}
	memcpy(table->lows + table->rows, from->lows + first, count * sizeof(*from->lows));
	for (size_t i = 0; i < count; i++)
		table->rule_ids[table->rows + i] = new_ids[from->rule_ids[first + i]];
	table->rows += count;
	table->last_rule = table->rule_ids[table->rows - 1];
}

bool table_append(struct table *table, const struct table *later, struct deltac_error *err)
{
	scoped_free uint32_t *new_ids = calloc(later->rules.count, sizeof(*new_ids));
	struct row row = table_rows(later);

	if (!new_ids)
		return fail_memory(err);
	if (!row_next(&row))
		return true;
	for (uint32_t id = 1; id < later->rules.count; id++)
		new_ids[id] = table_intern(table, table_rule(later, id));
	table_reserve(table, later->rows + 1);
	/*
	 * Only the first row can merge with the table's last. The rest are copied in bulk, but
	 * for the final "none", which table_add or table_finish will write.
	 */
	table_add(table, row.start, row.end, new_ids[row.rule_id]);
	for (size_t page = 0; page < later->pages.len; page++)
		push_rows(table, later, page, MAX(later->pages.at[page].first_row, 1),
			  MIN(table_page_end(later, page), later->rows - 1), new_ids);
	table->end = vec_last(&later->pages)->base | later->lows[later->rows - 1];
	return true;
}

bool table_keep_sources(struct table *table, unsigned int sources, struct deltac_error *err)
{
	scoped(table_free) struct table kept = { 0 };

	table_init_like(&kept, table, table->rows);
	for (struct row row = table_rows(table); row_next(&row);)
		if (sources & SOURCE_BIT(row_rule(&row)->source))
			table_add(&kept, row.start, row.end, row.rule_id);
	table_swap(table, &kept);
	return table_finish(table, err);
}

struct gap_walk table_gaps(const struct table *table, const range_vec *code)
{
	return (struct gap_walk){ .code = code, .row.table = table };
}

bool gap_next(struct gap_walk *walk)
{
	struct row *row = &walk->row;

	for (; walk->index < walk->code->len; walk->index++) {
		const struct range code = walk->code->at[walk->index];

		for (uint64_t at = MAX(code.start, walk->gap.end); at < code.end; at = row->end) {
			if (at > row->end || (at == row->end && !(row->index && row_next(row))))
				*row = table_row_at(row->table, at);
			if (row->rule_id == RULE_NONE) {
				walk->gap = (struct range){ at, MIN(row->end, code.end) };
				return true;
			}
		}
	}
	return false;
}
