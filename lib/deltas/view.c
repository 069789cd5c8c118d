/*
 * Finds the rows section that holds an address, and does to one rule what blob_decode does to the
 * whole table. The header's counts need all the rows, and so are not checked.
 */
#include "deltas/view.h"

#include "deltas/format.h"

bool view_open(struct blob_view *view, byte_vec *bytes, struct deltac_error *err)
{
	*view = (struct blob_view){ 0 };
	if (!blob_decode_outline(bytes, &view->blob, &view->parts, &view->hints, err))
		return false;
	view->bytes = *bytes;
	*bytes = (byte_vec){ 0 };
	return true;
}

void view_free(struct blob_view *view)
{
	vec_each (part, &view->parts)
		table_free(&part->table);
	vec_free(&view->parts);
	vec_free(&view->hints);
	vec_free(&view->bytes);
	blob_free(&view->blob);
	*view = (struct blob_view){ 0 };
}

static bool decode_part(const struct blob_view *view, struct view_part *part)
{
	scoped(phrase_lists_free) struct phrase_lists lists = { 0 };
	const bool is_last = part == vec_last(&view->parts);
	struct deltac_error ignored;
	bool ok;

	/* The blob's table has no rows, so a copy of it is an empty table that borrows its rules.
	 */
	part->table = view->blob.table;
	/* The rule before the section is unknown, so its first row may have any. */
	part->table.last_rule = UINT32_MAX;
	table_reserve(&part->table, MIN(part->rows, SECTION_ROWS_MAX) + PHRASE_MAX_ROWS);
	ok = rows_decode(part->section, &part->table, view->blob.info.rows, &lists, &ignored);
	part->table.rules = (struct intern){ 0 };
	return ok && (!is_last || part->table.last_rule == RULE_NONE);
}

/*
 * The part with the last row at or before the address, or else the one that must be decoded to
 * find that; NULL if there is neither. It lowers *end to where the later parts begin.
 */
static struct view_part *find_part(const struct blob_view *view, uint64_t vaddr, uint64_t *end)
{
	for (size_t i = view->parts.len; i--;) {
		struct view_part *part = &view->parts.at[i];
		uint64_t start = part->table.rows ? table_page_start(&part->table, 0) : part->base;

		if (start <= vaddr)
			return part;
		*end = MIN(*end, start);
	}
	return NULL;
}

bool view_is_ready(const struct blob_view *view, uint64_t vaddr)
{
	const struct view_part *part = find_part(view, vaddr, &(uint64_t){ 0 });

	return !part || part->table.rows || view->has_failed;
}

/* Its rule ID is one of the blob's table. */
static struct row find_row(struct blob_view *view, uint64_t vaddr)
{
	struct row row = { .end = UINT64_MAX };
	struct view_part *part = NULL;
	uint64_t end = UINT64_MAX;

	if (!view->parts.len)
		return table_row_at(&view->blob.table, vaddr);
	while (!view->has_failed && (part = find_part(view, vaddr, &end)) && !part->table.rows) {
		view->has_failed = !decode_part(view, part);
		end = UINT64_MAX;
	}
	if (part && !view->has_failed)
		row = table_row_at(&part->table, vaddr);
	row.end = MIN(row.end, end);
	return row;
}

struct deltac_rule view_lookup(struct blob_view *view, uint64_t vaddr)
{
	const struct table *table = &view->blob.table;
	const size_t before = vec_count_up_to(&view->hints, vaddr);
	const struct hinted *range = before ? &view->hints.at[before - 1] : NULL;
	const uint32_t rule_id = find_row(view, vaddr).rule_id;
	struct deltac_rule rule;

	if (rule_id == RULE_NONE)
		return (struct deltac_rule){ 0 };
	rule = rule_as_read(table_rule(table, rule_id));
	if (view->hides_inferred && rule.source == DELTAC_FROM_INFERENCE)
		return (struct deltac_rule){ 0 };
	if (range && vaddr < range->end && hint_suits(table->arch, range->hint, &rule))
		rule.hint = range->hint;
	return rule;
}

struct view_row view_row_at(struct blob_view *view, uint64_t vaddr)
{
	const struct row row = find_row(view, vaddr);
	struct view_row found = { row.start, row.end, { 0 } };

	if (row.rule_id != RULE_NONE)
		found.rule = rule_as_read(table_rule(&view->blob.table, row.rule_id));
	found.rule.hint = DELTAC_HINT_NONE;
	return found;
}
