/* Predicts the starts of functions from the rows, and applies the exceptions to that. */
#include "deltas/starts.h"

#include <wchar.h>

#include "deltas/format.h"

#define NO_START UINT64_MAX
#define FUNCTION_ALIGN 16

/* A repaired rule replaces one from CFI, which can be a debug file's only if there is such a file.
 */
static bool is_from_own_tables(const struct blob *blob, const struct deltac_rule *rule)
{
	if (rule->source == DELTAC_FROM_REPAIR)
		return !(blob->info.sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE));
	return rule->source == DELTAC_FROM_EH_FRAME || rule->source == DELTAC_FROM_DEBUG_FRAME ||
	       rule->source == DELTAC_FROM_GO;
}

/* Its source if it is the rule on entry to a function, of a source that predicts starts; else 0. */
static unsigned int entry_source(const struct arch *arch, struct deltac_rule rule)
{
	const struct deltac_rule entry = rule_at_entry(arch, rule.source);

	rule.hint = DELTAC_HINT_NONE;
	return (rule.source == DELTAC_FROM_INFERENCE || rule.source == DELTAC_FROM_DEBUG_FILE) &&
			       rule_equal(&rule, &entry)
		       ? rule.source
		       : 0;
}

/*
 * The start that is predicted in a whole run of the entry rule, or NO_START. After padding or other
 * code, a function begins with the run. Between an epilogue and a push, one function ends and the
 * next begins: at an aligned address, or just after a ret.
 */
static uint64_t predict(const struct deltac_rule *before, struct range run,
			const struct deltac_rule *entry, const struct deltac_rule *after)
{
	const uint64_t aligned = (run.start | (FUNCTION_ALIGN - 1)) + 1;

	if (before->source != entry->source)
		return run.start;
	if (after->source != entry->source || after->cfa.form != DELTAC_CFA_REGISTER ||
	    after->cfa.reg != entry->cfa.reg || after->cfa.offset != entry->cfa.offset + 8 ||
	    run.end - run.start == 1)
		return NO_START;
	return aligned > run.start && aligned < run.end ? aligned : run.start + 1;
}

/* Appends the prediction for each run that begins with a row of this rule. */
static bool predict_for_rule(const struct table *table, uint32_t rule_id, const uint8_t *sources,
			     u64_vec *starts)
{
	const wchar_t *const ids = (const wchar_t *)table->rule_ids;
	struct row row = table_rows(table);

	for (const wchar_t *at = ids; (at = wmemchr(at, (wchar_t)rule_id, ids + table->rows - at));
	     at++) {
		const uint32_t before = at == ids ? RULE_NONE : at[-1];
		struct range run;
		uint64_t start;

		/* Hints split a run into several rows. */
		if (sources[before] == sources[rule_id])
			continue;
		row_skip_to(&row, at - ids);
		run.start = row.end;
		while (sources[table->rule_ids[row.index]] == sources[rule_id])
			row_next(&row);
		run.end = row.end;
		start = predict(table_rule(table, before), run, table_rule(table, rule_id),
				table_rule(table, table->rule_ids[row.index]));
		if (start != NO_START && !vec_push(starts, start))
			return false;
	}
	return true;
}

/* Appends all predicted starts, in order. */
static bool predict_all(const struct table *table, u64_vec *starts)
{
	scoped_free uint8_t *sources = calloc(table->rules.count + 1, 1);

	if (!sources)
		return false;
	for (uint32_t id = 1; id < table->rules.count; id++)
		sources[id] = entry_source(table->arch, *table_rule(table, id));
	for (uint32_t id = 1; id < table->rules.count && table->rows; id++)
		if (sources[id] && !predict_for_rule(table, id, sources, starts))
			return false;
	return vec_sort_by_key(starts);
}

/*
 * Replaces `to` with the addresses that are either predicted or in `sorted`, but not both. That
 * turns starts into exceptions, and exceptions into starts.
 */
static bool toggle_predicted(const struct table *table, const u64_vec *sorted, u64_vec *to)
{
	scoped_free u64_vec predicted = { 0 };

	to->len = 0;
	if (!predict_all(table, &predicted))
		return false;
	for (size_t i = 0, j = 0; i < sorted->len || j < predicted.len;) {
		const uint64_t given = i < sorted->len ? sorted->at[i] : NO_START;
		const uint64_t guess = j < predicted.len ? predicted.at[j] : NO_START;
		const uint64_t next = MIN(given, guess);

		while (i < sorted->len && sorted->at[i] == next)
			i++;
		j += j < predicted.len && guess == next;
		if (given != guess && !vec_push(to, next))
			return false;
	}
	return true;
}

bool blob_set_starts(struct blob *blob, u64_vec *starts, struct deltac_error *err)
{
	u64_vec *exceptions = &blob->start_exceptions;
	size_t kept = 0;

	if (!vec_sort_by_key(starts) || !toggle_predicted(&blob->table, starts, exceptions))
		return fail_memory(err);
	vec_each (vaddr, exceptions) {
		const struct deltac_rule *rule = table_lookup(&blob->table, *vaddr);

		if (rule->kind != DELTAC_NONE && !is_from_own_tables(blob, rule))
			exceptions->at[kept++] = *vaddr;
	}
	exceptions->len = kept;
	blob->has_starts = kept <= START_EXCEPTIONS_MAX;
	return true;
}

bool blob_list_starts(const struct blob *blob, u64_vec *starts, struct deltac_error *err)
{
	return toggle_predicted(&blob->table, &blob->start_exceptions, starts) || fail_memory(err);
}

/* Widens a row of the entry rule to its whole run, and gives the start that is predicted there. */
static uint64_t predict_around(struct blob_view *view, struct view_row *row)
{
	struct view_row before = { 0 }, after = { 0 };

	while (row->start &&
	       (before = view_row_at(view, row->start - 1), rule_equal(&before.rule, &row->rule)))
		row->start = before.start;
	while (row->end != UINT64_MAX &&
	       (after = view_row_at(view, row->end), rule_equal(&after.rule, &row->rule)))
		row->end = after.end;
	return row->start ? predict(&before.rule, (struct range){ row->start, row->end },
				    &row->rule, &after.rule)
			  : 0;
}

/* The last start at or before an address, unless code of the file's own tables lies between. */
static uint64_t last_start(struct blob_view *view, uint64_t vaddr)
{
	const u64_vec *exceptions = &view->blob.start_exceptions;
	size_t left = vec_count_up_to(exceptions, vaddr);

	for (uint64_t at = vaddr;;) {
		struct view_row row = view_row_at(view, at);
		uint64_t predicted = NO_START;

		if (is_from_own_tables(&view->blob, &row.rule))
			return NO_START;
		if (entry_source(view->blob.info.arch, row.rule))
			predicted = predict_around(view, &row);
		if (predicted > vaddr)
			predicted = NO_START;
		if (predicted != NO_START && left && exceptions->at[left - 1] == predicted) {
			predicted = NO_START;
			left--;
		}
		if (left && exceptions->at[left - 1] >= row.start &&
		    (predicted == NO_START || exceptions->at[left - 1] > predicted))
			return exceptions->at[left - 1];
		if (predicted != NO_START || !row.start)
			return predicted;
		at = row.start - 1;
	}
}

bool view_find_start(struct blob_view *view, uint64_t vaddr, uint64_t *start)
{
	uint64_t at = vaddr, found;

	/* Bytes without a rule belong to a function only if it goes on after them. */
	for (struct view_row row; (row = view_row_at(view, at)).rule.kind == DELTAC_NONE;) {
		if (row.end == UINT64_MAX)
			return false;
		at = row.end;
	}
	found = last_start(view, at);
	if (found == NO_START || found > vaddr || view->has_failed)
		return false;
	*start = found;
	return true;
}
