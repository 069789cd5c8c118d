/*
 * Chooses the functions to check, has those with a contradiction traced, and lays their corrections
 * over the table.
 *
 * Decoding all code costs several builds. What costs samples is hand-written assembly, whose FDE
 * typically keeps one rule throughout, so by default only such flat FDEs are checked. Assembly
 * comes in groups, so a repair among them has all functions nearby checked too.
 *
 * Hand-written helpers may leave fp changed. Their hand-written callers, where they claim to keep
 * it, are traced as well, until no more such functions turn up.
 */
#include "repair/repair.h"

#include "deltas/combine.h"
#include "ehframe/outline.h"
#include "elf/dynamic.h"
#include "repair/check.h"
#include "repair/ocaml.h"
#include "repair/trace.h"

#define MAX_ALL_NEAR_BYTES (4U << 20) /* in so little code, all is near */
#define NEARBY_BYTES (256U << 10)
#define MAX_ROUNDS 8

/* A function that has been checked, and that may need a repair. */
struct checked {
	struct range range;
	size_t first_callee, end_callee;	 /* in repairer.callees */
	size_t first_correction, end_correction; /* in repairer.corrections */
	bool loses_fp;
};

struct repairer {
	const struct repair_request *request;
	struct function_reader reader;
	struct ocaml_code ocaml;
	VEC(struct checked) checked;
	u64_vec callees;
	correction_vec corrections;
	contradiction_vec found;
	range_vec fp_losers; /* sorted, as of the last round */
	struct deltac_error *err;
};

static void repairer_free(struct repairer *r)
{
	function_reader_free(&r->reader);
	vec_free(&r->ocaml.modules);
	vec_free(&r->checked);
	vec_free(&r->callees);
	vec_free(&r->corrections);
	vec_free(&r->found);
	vec_free(&r->fp_losers);
}

static bool list_flat(const struct repairer *r, const struct frame_section *section,
		      range_vec *ranges)
{
	scoped(outline_free) struct outline outline = { 0 };
	const bool is_screened = section == frames_first_eh(r->request->frames[0]);

	if (!is_screened && !outline_of_section(r->request->image, section, &outline, r->err))
		return false;
	vec_each (range, is_screened ? r->request->suspects : &outline.flat)
		if (!vec_push(ranges, *range))
			return fail_memory(r->err);
	return true;
}

/* Lists the FDEs of all sections. Where two describe the same code, the one that begins first
 * counts. */
static bool list_functions(const struct repairer *r, bool only_flat, range_vec *ranges)
{
	const struct repair_request *request = r->request;
	size_t sections = 0, kept = 0;

	for (size_t i = 0; i < ARRAY_LEN(request->frames); i++)
		vec_each (section, request->frames[i]) {
			sections++;
			if (!(only_flat ? list_flat(r, section, ranges)
					: records_list_ranges(request->image, section, ranges,
							      r->err)))
				return false;
		}
	if (sections < 2)
		return true;
	vec_sort(ranges, compare_u64);
	vec_each (range, ranges)
		if (!kept || range->start >= ranges->at[kept - 1].end)
			ranges->at[kept++] = *range;
	ranges->len = kept;
	return true;
}

static bool is_ocaml_runtime(const struct repairer *r, struct range range)
{
	return range.start >= r->ocaml.runtime.start && range.start < r->ocaml.runtime.end;
}

/* Traces the function that the reader holds. */
static bool trace(struct repairer *r, struct checked *checked)
{
	const struct fp_losers losers = { &r->fp_losers, is_ocaml_runtime(r, checked->range) };

	checked->first_correction = r->corrections.len;
	if (!trace_function(&r->reader.function, losers, &r->corrections, &checked->loses_fp))
		return fail_memory(r->err);
	checked->end_correction = r->corrections.len;
	return true;
}

static bool is_corrected(const struct repairer *r, const struct checked *checked, uint64_t vaddr)
{
	for (size_t i = checked->first_correction; i < checked->end_correction; i++)
		if (vaddr >= r->corrections.at[i].range.start &&
		    vaddr < r->corrections.at[i].range.end)
			return true;
	return false;
}

static bool check(struct repairer *r, struct range range)
{
	contradiction_vec *reported = r->request->contradictions;
	struct checked checked = { range, .first_callee = r->callees.len };

	r->found.len = 0;
	if (!check_function(&r->reader.function, &r->found, &r->callees))
		return fail_memory(r->err);
	/* A compiler's function with a frame relies on the ABI, so its callees do restore fp. */
	if (!r->found.len && r->reader.function.rows.len > 1)
		r->callees.len = checked.first_callee;
	checked.end_callee = r->callees.len;
	if ((r->found.len || is_ocaml_runtime(r, range)) && !trace(r, &checked))
		return false;
	vec_each (c, &r->found)
		if (reported &&
		    (!contradiction_is_doubtful(c) ||
		     (!c->may_restore && is_corrected(r, &checked, c->vaddr)) ||
		     is_corrected(r, &checked, c->next)) &&
		    !vec_push(reported, *c))
			return fail_memory(r->err);
	return (checked.first_callee == checked.end_callee &&
		checked.first_correction == checked.end_correction) ||
	       vec_push(&r->checked, checked) || fail_memory(r->err);
}

static bool check_all(struct repairer *r, const range_vec *functions)
{
	r->checked.len = r->callees.len = r->corrections.len = 0;
	for (size_t i = 0; i < functions->len; i++)
		if (!function_read(&r->reader, functions->at + i, functions->len - i, r->err) ||
		    !check(r, functions->at[i]))
			return false;
	return true;
}

static bool calls_any(const struct repairer *r, const struct checked *checked,
		      const range_vec *functions)
{
	for (size_t i = checked->first_callee; i < checked->end_callee; i++)
		if (ranges_find(functions, r->callees.at[i]))
			return true;
	return false;
}

static bool trace_callers_of_fp_losers(struct repairer *r)
{
	scoped_free range_vec fresh = { 0 };

	for (int round = 0; round < MAX_ROUNDS; round++) {
		fresh.len = 0;
		vec_each (checked, &r->checked)
			if (checked->loses_fp &&
			    !ranges_find(&r->fp_losers, checked->range.start) &&
			    !vec_push(&fresh, checked->range))
				return fail_memory(r->err);
		vec_each (range, &fresh)
			if (!vec_push(&r->fp_losers, *range))
				return fail_memory(r->err);
		vec_sort(&r->fp_losers, compare_u64);
		vec_each (checked, &r->checked)
			if (fresh.len && calls_any(r, checked, &fresh) &&
			    !(function_read(&r->reader, &checked->range, 1, r->err) &&
			      trace(r, checked)))
				return false;
	}
	return true;
}

/* Lists the functions that are flat or in OCaml's runtime, or lie near one that was corrected. */
static bool list_nearby(const struct repairer *r, const range_vec *flat, range_vec *functions)
{
	const uint64_t near =
		r->request->image->code_bytes <= MAX_ALL_NEAR_BYTES ? UINT32_MAX : NEARBY_BYTES;
	size_t kept = 0;

	if (!list_functions(r, false, functions))
		return false;
	vec_each (range, functions) {
		const size_t before = vec_count_up_to(&r->corrections, range->start + near);

		if ((before && r->corrections.at[before - 1].range.end + near > range->start &&
		     !ranges_find(&r->ocaml.modules, range->start)) ||
		    is_ocaml_runtime(r, *range) || ranges_find(flat, range->start))
			functions->at[kept++] = *range;
	}
	functions->len = kept;
	return true;
}

static bool find_corrections(struct repairer *r)
{
	const struct image *image = r->request->image;
	/* The dynamic loader is small, has much assembly, and runs in every process. */
	const bool checks_all = r->request->is_thorough || (!dynamic_value(image, DT_NEEDED) &&
							    dynamic_soname_begins(image, "ld-"));
	scoped_free range_vec first = { 0 }, nearby = { 0 };

	if (!list_functions(r, !checks_all, &first) || !check_all(r, &first))
		return false;
	if (!checks_all && (r->corrections.len || r->ocaml.runtime.end) &&
	    !(list_nearby(r, &first, &nearby) && check_all(r, &nearby)))
		return false;
	return trace_callers_of_fp_losers(r);
}

/* Lays the rows of `patch` over the table's, and frees it. */
static bool apply(struct table *table, struct table *patch, bool *has_repaired,
		  struct deltac_error *err)
{
	if (!table_finish(patch, err))
		return false;
	if (!patch->rows)
		return true;
	*has_repaired = true;
	table_swap(table, patch);
	return table_fill_gaps(table, patch, err);
}

/* RULE_NONE if the rule stays. */
static uint32_t id_without_fp(struct table *patch, struct deltac_rule rule)
{
	if (!rule_is_plain_cfi(&rule) || rule.fp.place != DELTAC_SAME)
		return RULE_NONE;
	rule.fp = saved_as(DELTAC_UNDEFINED);
	rule.source = DELTAC_FROM_REPAIR;
	return table_intern(patch, &rule);
}

static bool drop_ocaml_fp(const struct repairer *r, struct table *table, bool *has_repaired)
{
	/* By a rule's ID in the table: 1 more than that in the patch, once it has been met. */
	scoped_free uint32_t *new_ids = calloc(table->rules.count, sizeof(*new_ids));
	scoped(table_free) struct table patch = { 0 };

	if (!new_ids)
		return fail_memory(r->err);
	table_init(&patch, table->arch);
	vec_each (module, &r->ocaml.modules) {
		uint64_t at = MAX(module->start, patch.end);

		for (struct row row = table_row_at(table, at); at < module->end; at = row.end) {
			if (at == row.end && !row_next(&row))
				break;
			if (!new_ids[row.rule_id])
				new_ids[row.rule_id] = 1 + id_without_fp(&patch, *row_rule(&row));
			if (new_ids[row.rule_id] - 1 != RULE_NONE)
				table_add(&patch, at, MIN(row.end, module->end),
					  new_ids[row.rule_id] - 1);
		}
	}
	return apply(table, &patch, has_repaired, r->err);
}

bool repair_table(const struct repair_request *request, struct table *table, bool *has_repaired,
		  struct deltac_error *err)
{
	scoped(repairer_free) struct repairer r = { request,
						    function_reader_for(request->image, table),
						    .err = err };
	scoped(table_free) struct table patch = { 0 };

	*has_repaired = false;
	if (!table->rows)
		return true;
	/* Contradictions are those of the CFI as it is written. */
	if (!ocaml_find(request->image, &r.ocaml, err) ||
	    (!request->contradictions && r.ocaml.modules.len &&
	     !drop_ocaml_fp(&r, table, has_repaired)) ||
	    !find_corrections(&r))
		return false;
	table_init(&patch, table->arch);
	vec_each (checked, &r.checked)
		for (size_t i = checked->first_correction; i < checked->end_correction; i++)
			table_add_rule(&patch, r.corrections.at[i].range.start,
				       r.corrections.at[i].range.end, r.corrections.at[i].rule);
	return apply(table, &patch, has_repaired, err);
}
