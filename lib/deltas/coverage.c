/* Sums the bytes under each rule, and then sorts the sums by source and reason. */
#include "deltas/coverage.h"

bool table_coverage(const struct table *table, struct coverage *coverage, struct deltac_error *err)
{
	scoped_free uint64_t *bytes = calloc(table->rules.count + 1, sizeof(*bytes));

	*coverage = (struct coverage){ 0 };
	if (!bytes)
		return fail_memory(err);
	for (size_t page = 0; page < table->pages.len; page++) {
		const struct table_page *this = &table->pages.at[page];
		const uint32_t *rule_ids = table->rule_ids;
		const uint16_t *lows = table->lows;
		size_t last = table_page_end(table, page) - 1;

		for (size_t row = this->first_row; row < last; row++)
			bytes[rule_ids[row]] += lows[row + 1] - lows[row];
		if (last + 1 < table->rows)
			bytes[rule_ids[last]] +=
				(this[1].base | lows[last + 1]) - (this->base | lows[last]);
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
