/*
 * Lays one table over another. The smaller becomes a list of edits to the larger, whose other rows
 * are moved in bulk. Their longest run does not move at all, since a table has room at both ends.
 */
#include "base/bounds.h"
#include "deltas/combine.h"

/* Looks up rising addresses, at a cost that is logarithmic in the rows between them. */
struct seeker {
	const struct table *table;
	size_t page;
	size_t rows; /* that begin at or before the last address */
};

/* Returns the ID of the rule at the address. An exponential search finds its row in the page. */
static uint32_t seek(struct seeker *s, uint64_t vaddr)
{
	const struct table *table = s->table;
	const struct table_page *pages = table->pages.at;
	size_t step = 1, end;
	uint64_t into;

	if (vaddr < pages->base)
		return RULE_NONE;
	while (s->page + 1 < table->pages.len && pages[s->page + 1].base <= vaddr)
		s->rows = pages[++s->page].first_row;
	end = table_page_end(table, s->page);
	into = vaddr - pages[s->page].base;
	for (; s->rows + step <= end && table->lows[s->rows + step - 1] <= into; step *= 2)
		s->rows += step;
	while (step /= 2)
		if (s->rows + step <= end && table->lows[s->rows + step - 1] <= into)
			s->rows += step;
	return s->rows ? table->rule_ids[s->rows - 1] : RULE_NONE;
}

/* Where the rule that was last sought ends. */
static uint64_t seeker_end(const struct seeker *s)
{
	const struct table *table = s->table;
	const size_t page = s->page + (s->rows == table_page_end(table, s->page));

	return s->rows < table->rows ? table->pages.at[page].base | table->lows[s->rows]
				     : UINT64_MAX;
}

struct new_row {
	uint64_t start;
	uint32_t rule_id;
};

/* The old rows [first, end) stay, and some new ones follow them. */
struct piece {
	size_t first, end;
	size_t new_end; /* an index in the editor's new_rows; they begin after the last piece's */
	size_t to;	/* the index that `first` will have */
};

struct editor {
	struct seeker old;
	VEC(struct piece) pieces;
	VEC(struct new_row) new_rows;
	size_t rows;	    /* in all the pieces */
	uint64_t end;	    /* of the last range that was set */
	uint32_t last_rule; /* before there */
	bool failed;
};

static void editor_free(struct editor *e)
{
	vec_free(&e->pieces);
	vec_free(&e->new_rows);
}

static void add_row(struct editor *e, uint64_t start, uint32_t rule_id)
{
	if (rule_id == e->last_rule || e->failed)
		return;
	e->failed = !vec_push(&e->new_rows, (struct new_row){ start, rule_id });
	e->last_rule = rule_id;
	vec_last(&e->pieces)->new_end++;
	e->rows++;
}

/* Goes back to the old rules after the last range. Returns the first old row that follows. */
static size_t end_edit(struct editor *e)
{
	if (e->pieces.len)
		add_row(e, e->end, seek(&e->old, e->end));
	return e->old.rows;
}

static void keep_rows(struct editor *e, size_t first, size_t end)
{
	e->failed |= !vec_push(&e->pieces, (struct piece){ first, end, e->new_rows.len, e->rows });
	e->rows += end - first;
}

/* Ranges must come in address order. */
static void set_range(struct editor *e, uint64_t start, uint64_t end, uint32_t rule_id)
{
	if (!e->pieces.len || start != e->end) {
		const size_t first = end_edit(e);

		e->last_rule = start ? seek(&e->old, start - 1) : RULE_NONE;
		keep_rows(e, first, e->old.rows);
	}
	add_row(e, start, rule_id);
	e->end = end;
}

/* Lists the edits that give the table the rules of `from`: all, or those in its gaps. */
static void list_edits(struct editor *e, struct table *table, const struct table *from,
		       bool only_gaps)
{
	scoped_free uint32_t *new_ids = calloc(from->rules.count, sizeof(*new_ids));
	struct seeker gaps = { .table = table };

	e->failed = !new_ids;
	for (struct row row = table_rows(from); !e->failed && row_next(&row);) {
		uint32_t *id = &new_ids[row.rule_id];

		for (uint64_t at = row.start, until; row.rule_id != RULE_NONE && at < row.end;
		     at = until) {
			const bool is_taken = only_gaps && seek(&gaps, at) != RULE_NONE;

			until = only_gaps ? MIN(seeker_end(&gaps), row.end) : row.end;
			if (is_taken)
				continue;
			*id = *id ?: table_intern(table, row_rule(&row));
			set_range(e, at, until, *id);
		}
	}
	keep_rows(e, end_edit(e), table->rows);
}

static bool enter_page(page_vec *pages, uint64_t base, size_t row)
{
	return (pages->len && vec_last(pages)->base == base) ||
	       vec_push(pages, (struct table_page){ base, row });
}

/* The pages as they will be after the edits. */
static bool list_pages(const struct editor *e, page_vec *pages)
{
	const struct table *table = e->old.table;
	size_t page = 0, added = 0;
	bool ok = true;

	vec_each (piece, &e->pieces) {
		size_t to = piece->to + piece->end - piece->first;

		for (size_t row = piece->first; row < piece->end;
		     row = table_page_end(table, page)) {
			while (table_page_end(table, page) <= row)
				page++;
			ok &= enter_page(pages, table->pages.at[page].base,
					 piece->to + row - piece->first);
		}
		for (; added < piece->new_end; added++)
			ok &= enter_page(pages, e->new_rows.at[added].start & ~PAGE_LOW_MASK, to++);
	}
	return ok;
}

/* By how many rows to move the table's start, so that the longest piece can stay where it is. */
static ptrdiff_t choose_origin(const struct editor *e)
{
	const struct piece *longest = e->pieces.at;
	ptrdiff_t origin;

	vec_each (piece, &e->pieces)
		if (piece->end - piece->first > longest->end - longest->first)
			longest = piece;
	origin = (ptrdiff_t)longest->first - (ptrdiff_t)longest->to;
	return origin >= -(ptrdiff_t)e->old.table->headroom &&
			       origin + e->rows <= e->old.table->room
		       ? origin
		       : 0;
}

static void move_piece(struct table *table, const struct piece *piece, ptrdiff_t to)
{
	const size_t count = piece->end - piece->first;

	memmove(table->lows + to, table->lows + piece->first, count * sizeof(*table->lows));
	memmove(table->rule_ids + to, table->rule_ids + piece->first,
		count * sizeof(*table->rule_ids));
}

static void move_rows(const struct editor *e, struct table *table)
{
	const ptrdiff_t origin = choose_origin(e);
	size_t added = 0;

	/* In these orders, no piece is written over one that has yet to move. */
	vec_each (piece, &e->pieces)
		if (origin + (ptrdiff_t)piece->to < (ptrdiff_t)piece->first)
			move_piece(table, piece, origin + (ptrdiff_t)piece->to);
	for (size_t i = e->pieces.len; i--;) {
		const struct piece *piece = &e->pieces.at[i];

		if (origin + (ptrdiff_t)piece->to > (ptrdiff_t)piece->first)
			move_piece(table, piece, origin + (ptrdiff_t)piece->to);
	}
	table->lows += origin;
	table->rule_ids += origin;
	table->headroom += origin;
	table->room = MIN(table->room - origin, LIMIT_ROWS);
	table->rows = e->rows;
	vec_each (piece, &e->pieces) {
		for (size_t to = piece->to + piece->end - piece->first; added < piece->new_end;
		     added++, to++) {
			table->lows[to] = e->new_rows.at[added].start;
			table->rule_ids[to] = e->new_rows.at[added].rule_id;
		}
	}
}

/* Both tables have rows. */
static bool overlay(struct table *table, const struct table *from, bool only_gaps,
		    struct deltac_error *err)
{
	scoped(editor_free) struct editor e = { .old.table = table };
	scoped_free page_vec pages = { 0 };

	list_edits(&e, table, from, only_gaps);
	if (e.rows > table->room)
		table_reserve(table, e.rows - table->rows);
	if (!table->failure && (e.failed || e.rows > table->room || !list_pages(&e, &pages)))
		table->failure = e.rows > LIMIT_ROWS ? DELTAC_TOO_LARGE : DELTAC_SYSTEM;
	if (table->failure)
		return table_finish(table, err);
	move_rows(&e, table);
	free(table->pages.at);
	table->pages = pages;
	pages.at = NULL;
	table->last_base = vec_last(&table->pages)->base;
	table->end = table->last_base | table->lows[table->rows - 1];
	return true;
}

bool table_fill_gaps(struct table *table, struct table *filler, struct deltac_error *err)
{
	scoped(table_free) struct table spent = { 0 };
	const bool is_filler_larger = filler->rows > table->rows;

	table_swap(&spent, filler);
	if (is_filler_larger)
		table_swap(table, &spent);
	return !spent.rows || overlay(table, &spent, !is_filler_larger, err);
}
