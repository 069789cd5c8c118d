#include "audit_files/survey.h"

#include "arch/decode.h"

#define WINDOW_BYTES (256U << 10)
#define INSTRUCTION_MAX_BYTES 16

struct surveyor {
	struct survey *survey;
	const struct image *image;
	const struct table *table;
	struct range window;
	byte_vec bytes;
	struct deltac_error *err;
};

static bool decode_at(struct surveyor *s, uint64_t vaddr, uint64_t end, struct insn *insn)
{
	const struct range *code;

	if (vaddr < s->window.start ||
	    vaddr + MIN(end - vaddr, INSTRUCTION_MAX_BYTES) > s->window.end) {
		code = image_code_at(s->image, vaddr);
		s->window =
			(struct range){ vaddr,
					vaddr + (code ? MIN(code->end - vaddr, WINDOW_BYTES) : 0) };
		if (!image_read(s->image, s->window, &s->bytes, s->err))
			return false;
	}
	decode(s->image->arch, s->bytes.at + (vaddr - s->window.start),
	       MIN(end, s->window.end) - vaddr, vaddr, insn);
	return true;
}

static bool add_gap(struct surveyor *s, struct range gap)
{
	for (size_t size; gap.start < gap.end; gap.start += size) {
		struct insn insn;

		if (!decode_at(s, gap.start, gap.end, &insn))
			return false;
		size = skip_padding(s->image->arch, s->bytes.at + (gap.start - s->window.start),
				    MIN(gap.end, s->window.end) - gap.start);
		if (!size)
			return vec_push(&s->survey->gaps, (struct stretch){ gap, 0 }) ||
			       fail_memory(s->err);
		s->survey->padding_bytes += size;
	}
	return true;
}

static bool is_by_sp(const struct arch *arch, const struct deltac_rule *rule)
{
	return rule->kind == DELTAC_FRAME && rule->cfa.form == DELTAC_CFA_REGISTER &&
	       rule->cfa.reg == arch->sp;
}

/* False if the instruction changes sp by what only a run can tell. */
static bool frame_growth(const struct arch *arch, const struct insn *insn, int64_t *growth)
{
	*growth = 0;
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++) {
		if (!effect_writes(e, arch->sp))
			continue;
		if (e->operation != OP_SET || !effect_is_based_on(e, arch->sp))
			return false;
		*growth -= e->number;
	}
	return !(insn->clobbers >> arch->sp & 1);
}

/* Loading it from the stack may be putting it back. */
static bool overwrites_fp(const struct arch *arch, const struct insn *insn)
{
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++)
		if (effect_writes(e, arch->fp) && !(e->operation == OP_LOAD && e->base == arch->sp))
			return true;
	return insn->clobbers >> arch->fp & 1;
}

static bool contradicts(const struct arch *arch, const struct insn *insn,
			const struct deltac_rule *after, struct contradiction *found)
{
	const struct deltac_rule *rule = &found->rule;

	found->kind = CONTRADICTS_RETURN;
	if (insn->flow == FLOW_RETURN)
		return is_by_sp(arch, rule) &&
		       rule->cfa.offset != rule_at_entry(arch, 0).cfa.offset;
	/* What follows a call or padding may be another function. */
	if ((insn->flow != FLOW_NEXT && insn->flow != FLOW_BRANCH) || insn->is_padding ||
	    after->kind != DELTAC_FRAME)
		return false;
	found->kind = CONTRADICTS_SP;
	found->by_rules = (int64_t)after->cfa.offset - rule->cfa.offset;
	if (is_by_sp(arch, rule) && is_by_sp(arch, after) &&
	    frame_growth(arch, insn, &found->by_code) && found->by_code != found->by_rules)
		/* Code that ends in __builtin_unreachable runs straight into the next block. */
		return found->by_code || (insn->flow == FLOW_NEXT &&
					  after->cfa.offset != rule_at_entry(arch, 0).cfa.offset);
	found->kind = CONTRADICTS_FP;
	return rule->fp.place == DELTAC_SAME && after->fp.place == DELTAC_SAME &&
	       overwrites_fp(arch, insn);
}

/* Rows begin at instructions, so each is decoded by itself. Data in it ends the check. */
static bool check_row(struct surveyor *s, const struct row *row)
{
	const struct arch *arch = s->image->arch;
	bool is_reported[CONTRADICTS_FP + 1] = { false };
	struct insn insn;

	for (uint64_t at = row->start; at < row->end; at += insn.size) {
		struct contradiction found = { .vaddr = at, .rule = *row_rule(row) };
		const struct deltac_rule *after = row_rule(row);

		if (!decode_at(s, at, row->end, &insn))
			return false;
		if (insn.flow == FLOW_INVALID)
			break;
		if (at + insn.size == row->end)
			after = table_lookup(s->table, row->end);
		if (contradicts(arch, &insn, after, &found) && !is_reported[found.kind]) {
			is_reported[found.kind] = true;
			if (!vec_push(&s->survey->contradictions, found))
				return fail_memory(s->err);
		}
	}
	return true;
}

static int largest_first(const void *a, const void *b)
{
	const struct range *first = a, *second = b;
	int order = COMPARE(second->end - second->start, first->end - first->start);

	return order ? order : compare_u64(a, b);
}

static bool survey_rows(struct surveyor *s)
{
	for (struct gap_walk walk = table_gaps(s->table, &s->image->code); gap_next(&walk);)
		if (!add_gap(s, walk.gap))
			return false;
	for (struct row row = table_rows(s->table); row_next(&row);) {
		const struct deltac_rule *rule = row_rule(&row);

		if (rule->kind == DELTAC_UNSUPPORTED &&
		    !vec_push(&s->survey->unsupported,
			      (struct stretch){ { row.start, row.end }, rule->reason }))
			return fail_memory(s->err);
		/* The other sources' rules were made from the code. */
		if (rule->kind == DELTAC_FRAME && rule->source <= DELTAC_FROM_DEBUG_FILE &&
		    !check_row(s, &row))
			return false;
	}
	return true;
}

bool survey_file(struct survey *survey, const struct image *image, const struct table *table,
		 struct deltac_error *err)
{
	struct surveyor s = { .survey = survey, .image = image, .table = table, .err = err };
	bool ok = survey_rows(&s);

	vec_free(&s.bytes);
	vec_sort(&survey->gaps, largest_first);
	vec_sort(&survey->unsupported, largest_first);
	return ok;
}

void survey_free(struct survey *survey)
{
	vec_free(&survey->gaps);
	vec_free(&survey->unsupported);
	vec_free(&survey->contradictions);
}
