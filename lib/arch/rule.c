/* Which rules are valid on an architecture, and their notation as text. */
#include "arch/rule.h"

#include <stdio.h>

struct deltac_rule rule_at_entry(const struct arch *arch, enum deltac_source source)
{
	bool pushed = arch->link == ARCH_NO_REGISTER;

	return (struct deltac_rule){
		.kind = DELTAC_FRAME,
		.source = source,
		.cfa = { .reg = arch->sp, .offset = pushed ? 8 : 0 },
		.ra = pushed ? saved_at_cfa(-8) : saved_in_reg(arch->link),
		.fp = saved_as(DELTAC_SAME),
	};
}

/* `lowest` is the first enum deltac_place that is allowed for this register. */
static bool saved_is_valid(const struct arch *arch, struct deltac_saved saved,
			   enum deltac_place lowest)
{
	bool has_reg = saved.place == DELTAC_AT_REG || saved.place == DELTAC_IN_REG;
	bool has_offset = saved.place == DELTAC_AT_REG || saved.place == DELTAC_AT_CFA;

	return saved.place >= lowest && saved.place <= DELTAC_IN_REG && !saved.zero &&
	       (has_reg ? arch_has_register(arch, saved.reg) : !saved.reg) &&
	       (has_offset || !saved.offset);
}

static bool cfa_is_valid(const struct arch *arch, const struct deltac_cfa *cfa)
{
	if (!arch_has_register(arch, cfa->reg))
		return false;
	if (cfa->form == DELTAC_CFA_REGISTER)
		return !cfa->index && !cfa->scale && !cfa->addend;
	return cfa->form == DELTAC_CFA_LOADED &&
	       (cfa->scale ? arch_has_register(arch, cfa->index) : !cfa->index);
}

bool hint_suits(const struct arch *arch, unsigned int hint, const struct deltac_rule *rule)
{
	switch (hint) {
	case DELTAC_HINT_OTHER_STACK:
		/* A CFA at a fixed distance from sp is on the same stack. */
		return rule->kind == DELTAC_FRAME &&
		       (rule->cfa.form == DELTAC_CFA_LOADED || rule->cfa.reg != arch->sp);
	case DELTAC_HINT_COROUTINE:
		return rule->kind == DELTAC_FRAME;
	case DELTAC_HINT_GO_SYSTEMSTACK:
	case DELTAC_HINT_GO_MORESTACK:
	case DELTAC_HINT_GO_CGOCALL:
		return rule->kind == DELTAC_UNSUPPORTED && rule->reason == DELTAC_WHY_STACK_SWITCH;
	default:
		return false;
	}
}

bool rule_is_valid(const struct arch *arch, const struct deltac_rule *rule)
{
	struct deltac_rule bare = rule_of_kind(rule->kind, rule->source);

	if (rule->kind > DELTAC_UNSUPPORTED ||
	    (rule->kind == DELTAC_NONE) != (rule->source == DELTAC_FROM_NOWHERE) ||
	    (rule->kind == DELTAC_PLT && !arch->has_plt_rule))
		return false;
	if (rule->hint && !hint_suits(arch, rule->hint, rule))
		return false;
	if (rule->kind == DELTAC_FRAME)
		return !rule->reason && cfa_is_valid(arch, &rule->cfa) &&
		       saved_is_valid(arch, rule->ra, DELTAC_AT_CFA) &&
		       saved_is_valid(arch, rule->fp, DELTAC_SAME) &&
		       saved_is_valid(arch, rule->extra, DELTAC_UNTRACKED) &&
		       (arch->extra != ARCH_NO_REGISTER || rule->extra.place == DELTAC_UNTRACKED);
	if (rule->kind == DELTAC_UNSUPPORTED)
		bare.reason = rule->reason;
	bare.hint = rule->hint;
	return rule_equal(rule, &bare);
}

const char *source_name(unsigned int source)
{
	static const char *const names[SOURCE_COUNT] = {
		"none", "eh_frame", "debug_frame", "debug_file", "go", "inferred", "repaired",
	};

	return source < SOURCE_COUNT ? names[source] : "other";
}

const char *reason_name(unsigned int reason)
{
	static const char *const names[REASON_COUNT] = {
		"other", "cfa", "ra", "fp", "sp", "sve", "opcode", "nesting", "switch", "false-cfi",
	};

	return names[reason < REASON_COUNT ? reason : DELTAC_WHY_OTHER];
}

struct rule_text saved_format(const struct arch *arch, struct deltac_saved saved)
{
	static const char *const words[] = { "untracked", "same", "undefined" };
	const char *reg = saved.place == DELTAC_AT_CFA ? "cfa" : arch->registers[saved.reg];
	struct rule_text out;

	if (saved.place == DELTAC_AT_CFA || saved.place == DELTAC_AT_REG)
		snprintf(out.text, sizeof(out.text), "[%s%+d]", reg, saved.offset);
	else
		snprintf(out.text, sizeof(out.text), "%s",
			 saved.place < ARRAY_LEN(words) ? words[saved.place] : reg);
	return out;
}

static struct rule_text cfa_format(const struct arch *arch, const struct deltac_cfa *cfa)
{
	const char *reg = arch->registers[cfa->reg];
	struct rule_text out;

	if (cfa->form == DELTAC_CFA_REGISTER)
		snprintf(out.text, sizeof(out.text), "%s%+d", reg, cfa->offset);
	else if (!cfa->scale)
		snprintf(out.text, sizeof(out.text), "[%s%+d]%+d", reg, cfa->offset, cfa->addend);
	else
		snprintf(out.text, sizeof(out.text), "[%s%+d+%s*%u]%+d", reg, cfa->offset,
			 arch->registers[cfa->index], cfa->scale, cfa->addend);
	return out;
}

struct rule_text rule_format(const struct arch *arch, const struct deltac_rule *rule)
{
	static const char *const words[] = {
		[DELTAC_NONE] = "none",
		[DELTAC_STOP] = "stop",
		[DELTAC_SIGNAL] = "signal",
		[DELTAC_PLT] = "plt",
	};
	struct rule_text out;

	if (rule->kind == DELTAC_FRAME)
		snprintf(out.text, sizeof(out.text), "cfa=%.48s ra=%.24s fp=%.24s",
			 cfa_format(arch, &rule->cfa).text, saved_format(arch, rule->ra).text,
			 saved_format(arch, rule->fp).text);
	else if (rule->kind == DELTAC_UNSUPPORTED)
		snprintf(out.text, sizeof(out.text), "unsupported %s", reason_name(rule->reason));
	else
		snprintf(out.text, sizeof(out.text), "%s", words[rule->kind]);
	return out;
}
