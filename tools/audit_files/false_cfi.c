/* Has all of a file's CFI checked and repaired, and compares that with the table in use. */
#include "audit_files/false_cfi.h"

/* The false rule may be that before the instruction or that after it. NULL if both stay. */
static const struct deltac_rule *repair_of(const struct table *table, const struct contradiction *c)
{
	const struct deltac_rule *after = table_lookup(table, c->next),
				 *before = table_lookup(table, c->vaddr);

	if (after->source == DELTAC_FROM_REPAIR)
		return after;
	return before->source == DELTAC_FROM_REPAIR ? before : NULL;
}

bool false_cfi_find(false_cfi_vec *list, const struct file *file,
		    const struct compile_options *options, const struct table *served,
		    struct deltac_error *err)
{
	scoped_free contradiction_vec contradictions = { 0 };
	scoped(input_close) struct input input = { 0 };
	scoped(blob_free) struct blob checked = { 0 };
	struct compile_options how = *options;

	/* The caller has had the file's warnings already. */
	how.warn = NULL;
	if (!input_open(&input, file, err) ||
	    !compile_check(&input, &how, &checked, &contradictions, err))
		return false;
	vec_each (c, &contradictions) {
		const struct deltac_rule *made = repair_of(served, c);
		const struct deltac_rule *rule = made ?: repair_of(&checked.table, c);
		struct false_cfi found = { *c, .status = REPAIR_NONE };

		if (made || (rule && !options->no_infer))
			found = (struct false_cfi){ *c, made ? REPAIR_MADE : REPAIR_THOROUGH,
						    *rule };
		if (!vec_push(list, found))
			return fail_memory(err);
	}
	return true;
}
