/* Sums the counts of instructions by function, and sorts the functions for the report. */
#include "audit_run/findings.h"

static int compare_sites(const void *a, const void *b)
{
	const struct site *first = a, *second = b;
	int order = COMPARE(first->object ? first->object->number : UINT32_MAX,
			    second->object ? second->object->number : UINT32_MAX);

	if (!order)
		order = COMPARE(first->group, second->group);
	return order ? order : COMPARE(first->vaddr, second->vaddr);
}

static int compare_functions(const void *a, const void *b)
{
	static const enum finding order[] = { WAS_WRONG, HAD_NO_RULE, WAS_RIGHT };
	const struct function_findings *first = a, *second = b;

	for (size_t i = 0; i < ARRAY_LEN(order); i++)
		if (first->counts[order[i]] != second->counts[order[i]])
			return COMPARE(second->counts[order[i]], first->counts[order[i]]);
	return COMPARE(first->sites, second->sites);
}

static struct symbol *symbol_of(struct objects *objects, const struct site *site)
{
	return site->object ? symbols_at(object_symbols(objects, site->object), site->vaddr) : NULL;
}

bool findings_by_function(struct findings *findings, struct objects *objects,
			  function_vec *functions, struct deltac_error *err)
{
	vec_each (site, &findings->sites) {
		const struct symbol *symbol = symbol_of(objects, site);

		site->group = symbol ? symbol->start : 0;
	}
	vec_sort(&findings->sites, compare_sites);
	vec_each (site, &findings->sites) {
		struct function_findings *function;

		if ((site == findings->sites.at || site[-1].object != site->object ||
		     site[-1].group != site->group) &&
		    !vec_push(functions,
			      (struct function_findings){ site->object, symbol_of(objects, site),
							  .sites = site }))
			return fail_memory(err);
		function = vec_last(functions);
		function->site_count++;
		for (size_t i = 0; i < FINDING_COUNT; i++)
			function->counts[i] += site->counts[i];
	}
	vec_sort(functions, compare_functions);
	return true;
}

void findings_free(struct findings *findings)
{
	intern_free(&findings->known);
	vec_free(&findings->sites);
}
