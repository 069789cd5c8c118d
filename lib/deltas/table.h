/*
 * A table holds one file's rows in memory, and owns them and their rules. A row gives a rule
 * from its address up to the next row's. Neighbours have different rules, and the last row is
 * "none". Rows are grouped in 64 KiB pages, so that each stores only 16 bits of its address.
 *
 * To build a table, call table_init, table_add for each range in address order, and
 * table_finish.
 */
#ifndef DELTAS_TABLE_H
#define DELTAS_TABLE_H

#include "arch/rule.h"
#include "base/error.h"
#include "base/intern.h"

#define PAGE_BITS 16
#define PAGE_LOW_MASK 0xffffULL
#define RULE_NONE 0 /* the ID of the rule "none" in every table */

/* Only pages in which a row begins are listed. */
struct table_page {
	uint64_t base;
	size_t first_row;
};

typedef VEC(struct table_page) page_vec;

struct table {
	const struct arch *arch;
	struct intern rules; /* the distinct rules, by ID */
	page_vec pages;
	uint16_t *lows;	    /* for each row, the low 16 bits of its address */
	uint32_t *rule_ids; /* for each row, its rule */
	size_t rows, room;  /* the length and the capacity of those two arrays */
	size_t headroom;    /* the unused items before each, which spare table_fill_gaps a move */

	/* These matter only while rows are being added. */
	uint64_t end;	    /* of the last range; the row that ends it is added later */
	uint64_t last_base; /* of the last page */
	uint32_t last_rule;
	enum deltac_code failure; /* the first one, which table_finish reports */
};

/* A zeroed table may be freed, and read as an empty one. */
void table_init(struct table *table, const struct arch *arch);
/* Starts a table with room for `rows` rows, and with the model's rules under the same IDs. */
void table_init_like(struct table *table, const struct table *model, size_t rows);
void table_free(struct table *table);

static inline void table_swap(struct table *a, struct table *b)
{
	struct table old = *a;

	*a = *b;
	*b = old;
}

/* Returns the rule's ID, adding the rule if it is new. After a failure it returns RULE_NONE. */
uint32_t table_intern(struct table *table, const struct deltac_rule *rule);
/* Tries to make room for that many more rows. It only saves time, and so reports no failure. */
void table_reserve(struct table *table, size_t rows);
/* Makes room for a row at vaddr, and starts its page if need be. A failure is kept in the table. */
bool table_prepare_row(struct table *table, uint64_t vaddr);

/* Appends a row without merging it or closing a gap. Most callers want table_add. */
static inline void table_push(struct table *table, uint64_t vaddr, uint32_t rule_id)
{
	if (unlikely((vaddr & ~PAGE_LOW_MASK) != table->last_base || table->rows == table->room) &&
	    !table_prepare_row(table, vaddr))
		return;
	table->lows[table->rows] = vaddr;
	table->rule_ids[table->rows++] = rule_id;
	table->last_rule = rule_id;
}

/*
 * Gives a rule to [start, end), which must not be empty and must lie after all earlier ranges.
 * A gap before it gets the rule "none", and a neighbour with the same rule is extended.
 */
static inline void table_add(struct table *table, uint64_t start, uint64_t end, uint32_t rule_id)
{
	if (start != table->end && table->last_rule != RULE_NONE)
		table_push(table, table->end, RULE_NONE);
	if (rule_id != table->last_rule)
		table_push(table, start, rule_id);
	table->end = end;
}

static inline void table_add_rule(struct table *table, uint64_t start, uint64_t end,
				  struct deltac_rule rule)
{
	table_add(table, start, end, table_intern(table, &rule));
}

/* A position in a table. table_undo removes the rows that were added after it. */
struct table_mark {
	size_t rows;
	uint64_t end;
};

static inline struct table_mark table_mark(const struct table *table)
{
	return (struct table_mark){ table->rows, table->end };
}

void table_undo(struct table *table, struct table_mark mark);

/* Ends the last range, and reports any failure so far. Only a finished table may be read. */
bool table_finish(struct table *table, struct deltac_error *err);

/* The pointer is valid until the next rule is added. */
static inline const struct deltac_rule *table_rule(const struct table *table, uint32_t rule_id)
{
	return (const struct deltac_rule *)table->rules.items.at + rule_id;
}

/* The address of the page's first row. */
static inline uint64_t table_page_start(const struct table *table, size_t page)
{
	return table->pages.at[page].base | table->lows[table->pages.at[page].first_row];
}

/* The index just past the page's last row. */
static inline size_t table_page_end(const struct table *table, size_t page)
{
	return page + 1 < table->pages.len ? table->pages.at[page + 1].first_row : table->rows;
}

/* Returns the rule "none", and never NULL, for an address that no row covers. */
const struct deltac_rule *table_lookup(const struct table *table, uint64_t vaddr);

/*
 * An iterator over a table's ranges, including the gaps between its first and last rows:
 *
 *   for (struct row row = table_rows(table); row_next(&row);)
 */
struct row {
	uint64_t start, end;
	uint32_t rule_id;

	const struct table *table;
	size_t index, page; /* of the next row, which begins at `end` */
};

static inline struct row table_rows(const struct table *table)
{
	return (struct row){
		.table = table,
		.end = table->rows ? table->pages.at[0].base | table->lows[0] : 0,
	};
}

static inline bool row_next(struct row *row)
{
	const struct table *table = row->table;

	if (row->index + 1 >= table->rows)
		return false;
	row->start = row->end;
	row->rule_id = table->rule_ids[row->index++];
	row->page += row->index == table_page_end(table, row->page);
	row->end = table->pages.at[row->page].base | table->lows[row->index];
	return true;
}

/* Moves row->end forward to the start of the row with this index, which row_next gives next. */
static inline void row_skip_to(struct row *row, size_t index)
{
	while (index >= table_page_end(row->table, row->page))
		row->page++;
	row->index = index;
	row->end = row->table->pages.at[row->page].base | row->table->lows[index];
}

/* The row around an address. One before the first begins at 0, and the last ends at UINT64_MAX. */
struct row table_row_at(const struct table *table, uint64_t vaddr);

static inline const struct deltac_rule *row_rule(const struct row *row)
{
	return table_rule(row->table, row->rule_id);
}

#endif
