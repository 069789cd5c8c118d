/* Growing a table, and looking up an address in it by binary search of pages and then rows. */
#include "deltas/table.h"

#include "base/bounds.h"

#define NO_PAGE 1 /* a value of last_base that matches no page, since bases are aligned */
#define ROWS_PER_HEADROOM 64

static const struct deltac_rule no_rule;

void table_init(struct table *table, const struct arch *arch)
{
	*table = (struct table){
		.arch = arch,
		.rules = INTERN_OF(struct deltac_rule),
		.last_base = NO_PAGE,
	};
	table_intern(table, &no_rule);
}

void table_init_like(struct table *table, const struct table *model, size_t rows)
{
	table_init(table, model->arch);
	for (uint32_t id = 1; id < model->rules.count; id++)
		table_intern(table, table_rule(model, id));
	table_reserve(table, rows);
}

static void *allocation_of(void *array, size_t headroom_bytes)
{
	return array ? (char *)array - headroom_bytes : NULL;
}

/* Resizes one of the table's arrays, given the address of its pointer. */
static bool resize(const struct table *table, void *array, size_t room, size_t item_size)
{
	const size_t headroom_bytes = table->headroom * item_size;
	char *grown = reallocarray(allocation_of(*(void **)array, headroom_bytes),
				   table->headroom + room, item_size);

	if (grown)
		*(void **)array = grown + headroom_bytes;
	return grown;
}

void table_free(struct table *table)
{
	intern_free(&table->rules);
	free(table->pages.at);
	free(allocation_of(table->lows, table->headroom * sizeof(*table->lows)));
	free(allocation_of(table->rule_ids, table->headroom * sizeof(*table->rule_ids)));
	*table = (struct table){ 0 };
}

uint32_t table_intern(struct table *table, const struct deltac_rule *rule)
{
	uint32_t id = table->failure ? RULE_NONE : intern_add(&table->rules, rule);

	if (id < LIMIT_RULES)
		return id;
	table->failure = id == INTERN_NONE ? DELTAC_SYSTEM : DELTAC_TOO_LARGE;
	return RULE_NONE;
}

void table_reserve(struct table *table, size_t rows)
{
	size_t room = MIN(table->rows + rows, LIMIT_ROWS);

	if (room <= table->room)
		return;
	if (!table->lows)
		table->headroom = room / ROWS_PER_HEADROOM;
	if (resize(table, &table->lows, room, sizeof(*table->lows)) &&
	    resize(table, &table->rule_ids, room, sizeof(*table->rule_ids)))
		table->room = room;
}

bool table_prepare_row(struct table *table, uint64_t vaddr)
{
	struct table_page page = { vaddr & ~PAGE_LOW_MASK, table->rows };

	if (table->failure)
		return false;
	if (table->rows == table->room)
		table_reserve(table, MAX(table->rows / 2, 256));
	if (table->rows == table->room ||
	    (page.base != table->last_base && !vec_push(&table->pages, page))) {
		table->failure = table->rows == LIMIT_ROWS ? DELTAC_TOO_LARGE : DELTAC_SYSTEM;
		return false;
	}
	table->last_base = page.base;
	return true;
}

void table_undo(struct table *table, struct table_mark mark)
{
	table->rows = mark.rows;
	table->end = mark.end;
	while (table->pages.len && vec_last(&table->pages)->first_row >= mark.rows)
		table->pages.len--;
	table->last_base = mark.rows ? vec_last(&table->pages)->base : NO_PAGE;
	table->last_rule = mark.rows ? table->rule_ids[mark.rows - 1] : RULE_NONE;
}

bool table_finish(struct table *table, struct deltac_error *err)
{
	if (table->last_rule != RULE_NONE)
		table_push(table, table->end, RULE_NONE);
	if (table->failure == DELTAC_TOO_LARGE)
		return fail(err, DELTAC_TOO_LARGE, "past the limit of %u rows or %u distinct rules",
			    LIMIT_ROWS, LIMIT_RULES);
	return !table->failure || fail_memory(err);
}

/* How many rows begin at or before an address, given how many pages do, which is not 0. */
static size_t count_rows_up_to(const struct table *table, size_t pages, uint64_t vaddr)
{
	const uint64_t into = vaddr - table->pages.at[pages - 1].base;
	size_t low = table->pages.at[pages - 1].first_row, high = table_page_end(table, pages - 1);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (table->lows[middle] <= into)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct deltac_rule *table_lookup(const struct table *table, uint64_t vaddr)
{
	const size_t pages = vec_count_up_to(&table->pages, vaddr);
	const size_t rows = pages ? count_rows_up_to(table, pages, vaddr) : 0;

	return rows ? table_rule(table, table->rule_ids[rows - 1]) : &no_rule;
}

struct row table_row_at(const struct table *table, uint64_t vaddr)
{
	const size_t pages = vec_count_up_to(&table->pages, vaddr);
	const size_t rows = pages ? count_rows_up_to(table, pages, vaddr) : 0;
	struct row row = table_rows(table);

	if (rows) {
		row.page = pages - 1 - (rows == table->pages.at[pages - 1].first_row);
		row_skip_to(&row, rows - 1);
		if (!row_next(&row)) {
			row.start = row.end;
			row.rule_id = table->rule_ids[rows - 1];
		}
	}
	if (rows == table->rows)
		row.end = UINT64_MAX;
	return row;
}
