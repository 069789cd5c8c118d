/*
 * Decodes each instruction that CFI covers, and compares what it does to sp and fp with how
 * the rule changes across it. The check is local to one instruction, and follows no branches.
 */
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

/* Decodes the instruction at vaddr, and first moves the window of buffered code if need be. */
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

/* Records a range that has no rule, after skipping the padding at its start. */
static bool add_gap(struct surveyor *s, struct range gap)
{
	for (size_t size; gap.start < gap.end; gap.start += size) {
		struct insn insn;

		if (!decode_at(s, gap.start, gap.end, &insn))
			return false;
		size = skip_padding(s->image->arch, s->bytes.at + (gap.start - s->window.start),
				    MIN(gap.end, s->window.end) - gap.start);
		if (!size)
			return vec_push(&s->survey->gaps, (struct code_range){ gap, 0 }) ||
			       fail_memory(s->err);
		s->survey->padding_bytes += size;
	}
	return true;
}

static bool cfa_is_sp_based(const struct arch *arch, const struct deltac_rule *rule)
{
	return rule->kind == DELTAC_FRAME && rule->cfa.form == DELTAC_CFA_REGISTER &&
	       rule->cfa.reg == arch->sp;
}

/* Sets *growth to how far the instruction lowers sp. False if that is not a constant. */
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

/* A load from the stack does not count, since it may be the epilogue restoring the caller's fp. */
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
		return cfa_is_sp_based(arch, rule) &&
		       rule->cfa.offset != rule_at_entry(arch, 0).cfa.offset;
	/* What follows a call or padding may be another function. */
	if ((insn->flow != FLOW_NEXT && insn->flow != FLOW_BRANCH) || insn->is_padding ||
	    after->kind != DELTAC_FRAME)
		return false;
	found->kind = CONTRADICTS_SP;
	found->by_rules = (int64_t)after->cfa.offset - rule->cfa.offset;
	if (cfa_is_sp_based(arch, rule) && cfa_is_sp_based(arch, after) &&
	    frame_growth(arch, insn, &found->by_code) && found->by_code != found->by_rules)
		/*
		 * A basic block that ends in __builtin_unreachable falls through to an unrelated
		 * one. So the offset may change without sp after a branch, or to its value at
		 * function entry.
		 */
		return found->by_code || (insn->flow == FLOW_NEXT &&
					  after->cfa.offset != rule_at_entry(arch, 0).cfa.offset);
	found->kind = CONTRADICTS_FP;
	return rule->fp.place == DELTAC_SAME && after->fp.place == DELTAC_SAME &&
	       overwrites_fp(arch, insn);
}

/*
 * Checks the instructions of one row, and reports each kind of contradiction at most once. A
 * row begins at an instruction boundary, so decoding can start there. Bytes that do not decode
 * are taken for data, and end the check.
 */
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
			      (struct code_range){ { row.start, row.end }, rule->reason }))
			return fail_memory(s->err);
		/* Check only CFI. Go's rules and inferred ones come from the code itself. */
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
