/* Walks a blob's rows and the kernel's side by side, over all addresses. */
#include "validate/against_maps.h"

/* The kernel's table, walked beside the blob's. */
struct comparison {
	const struct arch *arch;
	struct row theirs;
	bool has_row;
	struct verdict *verdict;
};

/* Bytes on which the maps say `expected` are added to *agreed. */
static void compare_range(struct comparison *c, uint64_t start, uint64_t end,
			  const struct deltac_rule *expected, uint64_t *agreed)
{
	const struct deltac_rule none = { 0 };

	while (start < end) {
		const struct deltac_rule *found = &none;
		uint64_t until = end;

		while (c->has_row && c->theirs.end <= start)
			c->has_row = row_next(&c->theirs);
		if (c->has_row && c->theirs.start <= start)
			found = row_rule(&c->theirs);
		if (c->has_row)
			until = MIN(end,
				    c->theirs.start <= start ? c->theirs.end : c->theirs.start);
		if (rule_equal(found, expected))
			*agreed += until - start;
		else
			verdict_differs(c->verdict, start, until - start,
					rule_format(c->arch, expected),
					rule_format(c->arch, found));
		start = until;
	}
}

bool verify_loaded(const struct registry *registry, const struct blob *blob,
		   struct verdict *verdict, struct deltac_error *err)
{
	const struct layout *layout = registry->pins.layout;
	const struct table *ours = &blob->table;
	scoped_free struct deltac_rule *expressed = calloc(ours->rules.count, sizeof(*expressed));
	scoped(table_free) struct table table = { 0 };
	struct comparison c = { .arch = ours->arch, .verdict = verdict };
	struct row row = table_rows(ours);
	const struct deltac_rule *before = expressed;
	struct loaded_file file;
	uint64_t outside = 0;

	*verdict = (struct verdict){ 0 };
	if (!expressed)
		return fail_memory(err);
	if (!find_loaded(registry, &blob->info.identity, &file, err) ||
	    !read_back(registry, &file, &table, err))
		return false;
	for (uint32_t id = 0; id < ours->rules.count; id++)
		expressed[id] = layout->express(layout, ours->arch, table_rule(ours, id));
	c.theirs = table_rows(&table);
	c.has_row = row_next(&c.theirs);

	compare_range(&c, 0, row.end, &expressed[RULE_NONE], &outside);
	while (row_next(&row)) {
		const struct deltac_rule *expected = &expressed[row.rule_id];
		uint64_t *agreed = &verdict->gaps;

		if (row.rule_id != RULE_NONE)
			agreed = expected->kind == DELTAC_NONE ||
						 expected->kind == DELTAC_UNSUPPORTED
					 ? &verdict->unsupported
					 : &verdict->exact;
		else if (before->kind == DELTAC_FRAME && row.end - row.start < layout->short_gap)
			expected = before;
		compare_range(&c, row.start, row.end, expected, agreed);
		before = expected;
	}
	compare_range(&c, row.end, UINT64_MAX, &expressed[RULE_NONE], &outside);
	return true;
}
