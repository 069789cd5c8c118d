/* Sums the bytes under each rule, and then sorts the sums by source and reason. */
#include "deltas/coverage.h"

#include "base/clones.h"

/* Are the two rules' bytes counted under the same heads? */
static bool count_alike(const struct deltac_rule *a, const struct deltac_rule *b)
{
	return a->source == b->source && a->kind != DELTAC_UNSUPPORTED &&
	       b->kind != DELTAC_UNSUPPORTED;
}

/* The rules from 1 to the result all count alike. They are nearly all of a file with CFI. */
static uint32_t last_usual_rule(const struct table *table)
{
	uint32_t id = 1;

	while (id < table->rules.count && count_alike(table_rule(table, id), table_rule(table, 1)))
		id++;
	return id - 1;
}

/*
 * Adds the bytes of some rows of one page, where another row follows. If all have usual rules, it
 * credits those to rule 1. The compiler vectorises that loop.
 */
static CPU_CLONES void add_rows(const uint32_t *rule_ids, const uint16_t *lows, size_t count,
				int32_t last_usual, uint64_t *bytes)
{
	int32_t is_mixed = 0;
	uint16_t sum = 0;

	for (size_t i = 0; i < count; i++) {
		sum += (uint16_t)(lows[i + 1] - lows[i]) & -(uint16_t)(rule_ids[i] != RULE_NONE);
		is_mixed |= last_usual - (int32_t)rule_ids[i];
	}
	if (is_mixed >= 0) {
		bytes[1] += sum;
		return;
	}
	for (size_t i = 0; i < count; i++)
		bytes[rule_ids[i]] += lows[i + 1] - lows[i];
}

bool table_coverage(const struct table *table, struct coverage *coverage, struct deltac_error *err)
{
	scoped_free uint64_t *bytes = calloc(table->rules.count + 2, sizeof(*bytes));
	const uint32_t last_usual = last_usual_rule(table);

	*coverage = (struct coverage){ 0 };
	if (!bytes)
		return fail_memory(err);
	for (size_t page = 0; page < table->pages.len; page++) {
		const struct table_page *this = &table->pages.at[page];
		const size_t first = this->first_row, last = table_page_end(table, page) - 1;

		add_rows(table->rule_ids + first, table->lows + first, last - first,
			 (int32_t)last_usual, bytes);
		if (last + 1 < table->rows)
			bytes[table->rule_ids[last]] += table_page_start(table, page + 1) -
							(this->base | table->lows[last]);
	}
	for (uint32_t id = 1; id < table->rules.count; id++) {
		const struct deltac_rule *rule = table_rule(table, id);

		if (rule->kind == DELTAC_UNSUPPORTED) {
			coverage->unsupported += bytes[id];
			coverage->by_reason[rule->reason < REASON_COUNT ? rule->reason : 0] +=
				bytes[id];
		} else {
			coverage->covered += bytes[id];
			coverage->by_source[MIN(rule->source, SOURCE_OTHER)] += bytes[id];
		}
	}
	coverage->inferred = coverage->by_source[DELTAC_FROM_INFERENCE];
	return true;
}
