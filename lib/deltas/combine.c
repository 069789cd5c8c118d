/* Merges and filters tables, and finds their gaps, each in one pass in address order. */
#include "deltas/combine.h"

#include "base/clones.h"

/* Copies rows of one table to another, which numbers its rules differently. */
struct copier {
	struct row row;
	bool has_row;
	uint32_t *new_ids; /* by the rule's old ID; 0 until it is first copied */
};

static bool copier_start(struct copier *copier, const struct table *from)
{
	copier->row = table_rows(from);
	copier->has_row = row_next(&copier->row);
	copier->new_ids = calloc(from->rules.count + 1, sizeof(*copier->new_ids));
	return copier->new_ids;
}

static void copier_free(struct copier *copier)
{
	free(copier->new_ids);
}

/* Copies the rules in [start, end). Successive calls must go up in address. */
static void copy_range(struct copier *copier, uint64_t start, uint64_t end, struct table *to)
{
	struct row *row = &copier->row;

	for (; copier->has_row && row->start < end; copier->has_row = row_next(row)) {
		uint32_t *id = &copier->new_ids[row->rule_id];

		if (row->end > start && row->rule_id != RULE_NONE) {
			if (!*id)
				*id = table_intern(to, row_rule(row));
			table_add(to, MAX(row->start, start), MIN(row->end, end), *id);
		}
		if (row->end > end)
			break;
	}
}

/* Appends the rows [first, end) of one page in bulk. new_ids, if not NULL, renumbers the rules. */
static void push_rows(struct table *table, const struct table *from, size_t page, size_t first,
		      size_t end, const uint32_t *new_ids)
{
	size_t count = end - first;
	uint32_t *rule_ids;

	if (first >= end || !table_prepare_row(table, from->pages.at[page].base))
		return;
	if (table->room - table->rows < count)
		table_reserve(table, count + table->rows / 2);
	if (table->room - table->rows < count) {
		table->failure = table->room == LIMIT_ROWS ? DELTAC_TOO_LARGE : DELTAC_SYSTEM;
		return;
	}
	memmove(table->lows + table->rows, from->lows + first, count * sizeof(*from->lows));
	rule_ids = memmove(table->rule_ids + table->rows, from->rule_ids + first,
			   count * sizeof(*rule_ids));
	for (size_t i = 0; new_ids && i < count; i++)
		rule_ids[i] = new_ids[rule_ids[i]];
	table->rows += count;
	table->last_rule = rule_ids[count - 1];
}

/*
 * Moves the rows up by `slack` places, and leaves them in `old` to be read while the table is
 * written anew from its start. That spares a large table a copy in fresh memory. `old` owns only
 * its pages.
 */
static bool set_rows_aside(struct table *table, size_t slack, struct table *old,
			   struct deltac_error *err)
{
	table_reserve(table, slack);
	if (table->room - table->rows < slack) {
		table->failure =
			table->rows + slack > LIMIT_ROWS ? DELTAC_TOO_LARGE : DELTAC_SYSTEM;
		return table_finish(table, err);
	}
	*old = *table;
	old->lows = memmove(table->lows + slack, table->lows, table->rows * sizeof(*table->lows));
	old->rule_ids = memmove(table->rule_ids + slack, table->rule_ids,
				table->rows * sizeof(*table->rule_ids));
	table->pages.at = NULL;
	table->pages.len = table->pages.room = 0;
	table_undo(table, (struct table_mark){ 0 });
	return true;
}

static void drop_pages(struct table *table)
{
	vec_free(&table->pages);
}

bool table_fill_gaps(struct table *table, struct table *filler, struct deltac_error *err)
{
	scoped(table_free) struct table spent = { 0 };
	scoped(drop_pages) struct table old = { 0 };
	scoped(copier_free) struct copier copier = { 0 };
	uint64_t covered_to = 0;

	table_swap(&spent, filler);
	if (!spent.rows)
		return true;
	if (!table->rows) {
		table_swap(table, &spent);
		return true;
	}
	if (!copier_start(&copier, &spent))
		return fail_memory(err);
	/* A new row begins where one of either table does, so writing never overtakes reading. */
	if (!set_rows_aside(table, spent.rows, &old, err))
		return false;
	for (struct row row = table_rows(&old); row_next(&row);) {
		if (row.rule_id == RULE_NONE)
			continue;
		if (covered_to < row.start)
			copy_range(&copier, covered_to, row.start, table);
		table_add(table, row.start, row.end, row.rule_id);
		while (copier.has_row && copier.row.rule_id == RULE_NONE)
			copier.has_row = row_next(&copier.row);
		/* Fillers are sparse. If it has no more in this page, copy the rest at once. */
		if (!copier.has_row || copier.row.start > (row.end | PAGE_LOW_MASK)) {
			size_t last = table_page_end(&old, row.page) - 1;

			/* Leave a trailing gap to table_add, which writes a gap's row itself. */
			last -= last > row.index && old.rule_ids[last - 1] == RULE_NONE;
			push_rows(table, &old, row.page, row.index, last, NULL);
			row_skip_to(&row, last);
			table->end = row.end;
		}
		covered_to = row.end;
	}
	if (covered_to < UINT64_MAX)
		copy_range(&copier, covered_to, UINT64_MAX, table);
	return table_finish(table, err);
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
	return (struct gap_walk){ .code = code->at,
				  .code_end = code->len ? code->at + code->len : code->at,
				  .none = { 0,
					    table->rows ? table_page_start(table, 0) : UINT64_MAX },
				  .table = table };
}

/* Lists the "none" ranges of the next group of rows. The last row of all is one, without an end. */
static CPU_CLONES void list_nones(struct gap_walk *walk)
{
	const struct table *table = walk->table;
	const size_t first = walk->row,
		     count = MIN(table_page_end(table, walk->page) - first, FLAG_GROUP);
	const uint64_t base = table->pages.at[walk->page].base;
	const uint32_t *rule_ids = table->rule_ids + first;
	const uint16_t *lows = table->lows + first;
	struct range *none = walk->listed;
	uint8_t is_none[FLAG_GROUP] = { 0 };

	for (size_t i = 0; i < count; i++)
		is_none[i] = rule_ids[i] == RULE_NONE;
	/* The group's last row may end in another page. */
	is_none[count - 1] = false;
	for (uint64_t bits = flags_to_bits(is_none); bits; bits &= bits - 1)
		*none++ = (struct range){ base | lows[__builtin_ctzll(bits)],
					  base | lows[__builtin_ctzll(bits) + 1] };
	walk->row += count;
	walk->page += walk->row == table_page_end(table, walk->page);
	if (rule_ids[count - 1] == RULE_NONE)
		*none++ = (struct range){ base | lows[count - 1],
					  walk->row < table->rows
						  ? table->pages.at[walk->page].base | lows[count]
						  : UINT64_MAX };
	walk->taken = 0;
	walk->count = none - walk->listed;
}

static inline void next_none(struct gap_walk *walk)
{
	while (walk->taken == walk->count)
		list_nones(walk);
	walk->none = walk->listed[walk->taken++];
}

bool gap_next(struct gap_walk *walk)
{
	while (walk->code != walk->code_end) {
		const uint64_t start = MAX(MAX(walk->none.start, walk->code->start), walk->gap.end);
		const uint64_t end = MIN(walk->none.end, walk->code->end);

		if (start < end) {
			walk->gap = (struct range){ start, end };
			return true;
		}
		if (walk->none.end < walk->code->end)
			next_none(walk);
		else
			walk->code++;
	}
	return false;
}
