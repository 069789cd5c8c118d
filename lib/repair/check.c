/* Decodes each instruction of a function, and compares its effects with the rules around it. */
#include "repair/check.h"

#include "arch/rule.h"
#include "arch/skim.h"

#define MIN_SKIMMED_BYTES 8
#define MAX_FRAME_AT_ENTRY 256

/* Sets *growth to how far the instruction lowers a register. False if that is not a constant. */
static bool constant_growth(const struct insn *insn, unsigned int reg, int64_t *growth)
{
	*growth = 0;
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++) {
		if (!effect_writes(e, reg))
			continue;
		if (e->operation != OP_SET || !effect_is_based_on(e, reg))
			return false;
		*growth -= e->number;
	}
	return !(insn->clobbers >> reg & 1);
}

bool insn_moves_cfa(const struct arch *arch, const struct insn *insn, const struct deltac_cfa *cfa)
{
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++)
		if (effect_writes(e, cfa->reg) &&
		    (cfa->reg != arch->sp || (e->operation != OP_LOAD && e->base == arch->sp)))
			return true;
	return insn->clobbers >> cfa->reg & 1;
}

/* It may be the epilogue, restoring a register. */
static bool loads_from_stack(const struct arch *arch, const struct insn *insn)
{
	return insn->effect_count && insn->effects->operation == OP_LOAD &&
	       insn->effects->base == arch->sp;
}

/* A return after this is a jump, as in a retpoline. */
static bool writes_top_of_stack(const struct arch *arch, const struct insn *insn)
{
	const struct effect *e = insn->effects;

	return insn->effect_count && e->operation == OP_STORE && effect_is_based_on(e, arch->sp) &&
	       e->number <= 0 && e->number >= -8;
}

bool find_frame_at_entry(const struct cfi_function *f, struct deltac_rule *whole)
{
	const struct function_row *row = f->rows.at;
	const struct deltac_rule entry = rule_at_entry(f->arch, 0);

	/* A landing pad, or the nop in its place, may come before the CFI says so. */
	if (f->rows.len > 1 && row[1].start - row->start == 4 &&
	    row->rule->ra.place == DELTAC_IN_REG)
		row++;
	*whole = *row->rule;
	if (!rule_is_plain_cfi(whole) || !cfas_equal(&whole->cfa, &entry.cfa) ||
	    whole->fp.place != DELTAC_SAME || whole->ra.place != DELTAC_AT_CFA ||
	    whole->ra.offset < 0 || whole->ra.offset > MAX_FRAME_AT_ENTRY)
		return false;
	whole->cfa.offset += whole->ra.offset + 8;
	whole->ra.offset = -8;
	return true;
}

struct checker {
	const struct cfi_function *f;
	const struct deltac_rule *rule; /* of the row that is being checked */
	unsigned int reported;		/* a bit for each kind that this row has had */
	contradiction_vec *found;
	u64_vec *callees;
	bool lacked_memory;
};

static NOINLINE void report(struct checker *c, struct contradiction found)
{
	found.rule = *c->rule;
	if (!(c->reported >> found.kind & 1))
		c->lacked_memory |= !vec_push(c->found, found);
	c->reported |= 1U << found.kind;
}

static void check_cfa(struct checker *c, uint64_t at, const struct insn *insn,
		      const struct deltac_cfa *after)
{
	const struct deltac_cfa *before = &c->rule->cfa;
	const int64_t by_rules = (int64_t)after->offset - before->offset;
	int64_t by_code;

	if (!cfas_share_base(before, after) || !constant_growth(insn, before->reg, &by_code)) {
		if (cfas_equal(before, after) && insn_writes(insn, before->reg))
			report(c, (struct contradiction){ at, at + insn->size,
							  .kind = CONTRADICTS_BASE });
	} else if (by_code != by_rules) {
		report(c, (struct contradiction){ at, at + insn->size, .kind = CONTRADICTS_SP,
						  by_code, by_rules });
	}
}

/* For an instruction that goes on to the next, whose rule is `after`. */
static void check_step(struct checker *c, uint64_t at, const struct insn *insn,
		       const struct deltac_rule *after)
{
	const struct arch *arch = c->f->arch;
	const struct deltac_rule *rule = c->rule;

	if (!rule_is_plain_cfi(after))
		return;
	check_cfa(c, at, insn, &after->cfa);
	if (rule->fp.place == DELTAC_SAME && after->fp.place == DELTAC_SAME &&
	    insn_writes(insn, arch->fp))
		report(c, (struct contradiction){ at, at + insn->size, .kind = CONTRADICTS_FP,
						  .may_restore = loads_from_stack(arch, insn) });
	if (arch->link != ARCH_NO_REGISTER && saved_equal(rule->ra, saved_in_reg(arch->link)) &&
	    saved_equal(after->ra, rule->ra) && insn_writes(insn, arch->link))
		report(c, (struct contradiction){ at, at + insn->size, .kind = CONTRADICTS_LINK,
						  .may_restore = true });
}

static void check_jump(struct checker *c, uint64_t at, uint64_t target)
{
	const struct deltac_rule *after = function_rule_at(c->f, target);

	if (rule_is_plain_cfi(after) && cfas_share_base(&c->rule->cfa, &after->cfa) &&
	    after->cfa.offset != c->rule->cfa.offset)
		report(c,
		       (struct contradiction){ at, target, .kind = CONTRADICTS_JUMP, 0,
					       (int64_t)after->cfa.offset - c->rule->cfa.offset });
}

static void check_call(struct checker *c, uint64_t at, uint64_t target)
{
	const struct deltac_rule entry = rule_at_entry(c->f->arch, 0);

	if (function_rule_at(c->f, target) == c->rule && !cfas_equal(&c->rule->cfa, &entry.cfa))
		report(c, (struct contradiction){ at, target, .kind = CONTRADICTS_CALL });
}

static inline void check_target(struct checker *c, struct range row, uint64_t at, uint64_t target,
				bool is_call)
{
	if (!function_holds(c->f, target))
		c->lacked_memory |=
			c->rule->fp.place == DELTAC_SAME && !vec_push(c->callees, target);
	else if (is_call)
		check_call(c, at, target);
	else if (target < row.start || target >= row.end)
		check_jump(c, at, target);
}

/* Skims from `at`, and returns where that has stopped: at the row's last instruction at the latest.
 */
static uint64_t skim_row(struct checker *c, struct range row, uint64_t at,
			 struct skim_filter filter)
{
	const struct cfi_function *f = c->f;
	struct skim found;
	size_t size;

	do {
		const size_t offset = at - f->range.start;

		if (offset + SKIM_MAX_BYTES + SKIM_MARGIN_BYTES > f->readable)
			break;
		size = skim(f->arch, f->code + offset, MIN(row.end - 1 - at, SKIM_MAX_BYTES),
			    filter, &found);
		for (const struct skimmed_transfer *t = found.transfers;
		     t < found.transfers + found.count; t++) {
			const uint64_t target = skimmed_target(t, at);
			const uint64_t before = found.starts & UINT64_MAX >> (64 - t->end);

			/* Leave a call that only pushes the pc to the decoder. */
			if (t->kind == SKIMMED_CALL && target == at + t->end)
				return at + 63 - __builtin_clzll(before);
			check_target(c, row, at + 63 - __builtin_clzll(before), target,
				     t->kind == SKIMMED_CALL);
		}
		at += size;
	} while (size + f->arch->max_instruction_bytes > SKIM_MAX_BYTES);
	return at;
}

/*
 * A row begins at an instruction boundary, so decoding can start there. Bytes that do not decode
 * are taken for data, and end the row's check.
 */
static void check_row(struct checker *c, struct range row)
{
	const struct cfi_function *f = c->f;
	const struct arch *arch = f->arch;
	const struct deltac_rule *rule = c->rule, entry = rule_at_entry(arch, 0);
	const struct skim_filter filter = skim_filter_for(
		arch,
		1U << rule->cfa.reg | 1U << arch->sp | (rule->fp.place == DELTAC_SAME) << arch->fp,
		0);
	/* A skimmer does not see the registers that an instruction only implies. */
	const bool may_skim = rule->cfa.reg == arch->sp || rule->cfa.reg == arch->fp;
	bool is_jump_by_return = false;
	struct insn insn;

	for (uint64_t at = row.start; at < row.end; at += insn.size) {
		if (may_skim && !is_jump_by_return && row.end - at > MIN_SKIMMED_BYTES)
			at = skim_row(c, row, at, filter);
		function_decode(f, at, row.end, &insn);
		if (insn.flow == FLOW_INVALID)
			return;
		if (insn.flow == FLOW_RETURN && !is_jump_by_return &&
		    cfas_share_base(&rule->cfa, &entry.cfa) && rule->cfa.offset != entry.cfa.offset)
			report(c, (struct contradiction){ at, at, .kind = CONTRADICTS_RETURN });
		if (insn_is_call(&insn) && arch->link != ARCH_NO_REGISTER &&
		    saved_equal(rule->ra, entry.ra))
			report(c, (struct contradiction){ at, at, .kind = CONTRADICTS_LINK });
		if (insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH || insn.flow == FLOW_CALL)
			check_target(c, row, at, insn.target, insn.flow == FLOW_CALL);
		/* What follows a call or padding may be reached only from elsewhere. */
		if ((insn.flow == FLOW_NEXT || insn.flow == FLOW_BRANCH) && !insn.is_padding &&
		    at + insn.size < f->range.end)
			check_step(c, at, &insn,
				   at + insn.size < row.end ? rule : function_rule_at(f, row.end));
		is_jump_by_return = writes_top_of_stack(arch, &insn);
	}
}

bool check_function(const struct cfi_function *f, contradiction_vec *found, u64_vec *callees)
{
	struct checker c = { f, .found = found, .callees = callees };

	c.rule = f->rows.at->rule;
	if (find_frame_at_entry(f, &(struct deltac_rule){ 0 }))
		report(&c, (struct contradiction){ f->range.start, f->range.start,
						   .kind = CONTRADICTS_ENTRY });
	vec_each (row, &f->rows) {
		c.rule = row->rule;
		c.reported = 0;
		if (rule_is_plain_cfi(row->rule))
			check_row(&c, (struct range){ row->start, function_row_end(f, row) });
	}
	return !c.lacked_memory;
}
