/* Judges the rules of the CFI by the abstract state, and corrects them from it. */
#include "repair/frame.h"

#include "infer/values.h"
#include "repair/blocks.h"
#include "repair/check.h"

/* A signal handler may overwrite what lies further below sp. */
#define RED_ZONE_BYTES 128

void frame_assume(struct frame *frame, const struct arch *arch, const struct deltac_rule *rule)
{
	memset(frame, 0, offsetof(struct frame, state));
	state_from_rule(arch, rule, &frame->state);
	frame->has_switched = arch->caller_saved >> rule->cfa.reg & 1 && !rule->cfa.offset;
}

static uint32_t follow_sp(const struct state *state, uint64_t from_sp, const struct insn *insn)
{
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++) {
		const bool is_from_sp =
			e->operation != OP_LOAD &&
			(is_on_stack(state->regs[e->base]) || from_sp >> e->base & 1);

		if (effect_writes(e, e->reg))
			from_sp = (from_sp & ~(1ULL << e->reg)) | (uint64_t)is_from_sp << e->reg;
	}
	return from_sp & ~insn->clobbers;
}

void frame_apply(struct frame *frame, const struct arch *arch, const struct insn *insn,
		 bool loses_fp)
{
	struct state *state = &frame->state;
	const struct value sp = state->regs[arch->sp];

	frame->from_sp = follow_sp(state, frame->from_sp, insn);
	state_apply(arch, state, insn);
	if (insn_is_call(insn))
		state_after_call(arch, state);
	if (loses_fp)
		state->regs[arch->fp] = UNKNOWN_VALUE;
	/* The child of clone pops what its parent has put on the new stack. */
	if (frame->follows_syscall && state->regs[arch->sp].number > sp.number)
		frame->is_certain = false;
	frame->follows_syscall |= insn->flow == FLOW_SYSCALL;
}

/* The CFI says that a register has its value back. That fills in for a copy that was not seen. */
static void adopt_restored(struct state *state, const struct arch *arch, unsigned int reg)
{
	struct deltac_saved saved;

	if (!state_find_saved(arch, state, reg, &saved))
		state->regs[reg] = value_of(VALUE_ENTRY, reg);
}

static void cross_saved(struct state *state, const struct arch *arch,
			const struct deltac_rule *before, const struct deltac_rule *after)
{
	if (after->fp.place == DELTAC_SAME && before->fp.place != DELTAC_SAME)
		adopt_restored(state, arch, arch->fp);
	if (arch->link != ARCH_NO_REGISTER && saved_equal(after->ra, saved_in_reg(arch->link)) &&
	    !saved_equal(before->ra, after->ra))
		adopt_restored(state, arch, arch->link);
}

void frame_restore_link(struct frame *frame, const struct arch *arch)
{
	if (frame->state.regs[arch->link].kind == VALUE_UNKNOWN)
		frame->state.regs[arch->link] = return_address(arch);
}

void frame_reach_return(struct frame *frame, const struct arch *arch)
{
	const struct deltac_rule entry = rule_at_entry(arch, 0);

	if (arch->link == ARCH_NO_REGISTER)
		return;
	frame_restore_link(frame, arch);
	if (frame->refutes_cfa && frame->state.regs[arch->sp].kind == VALUE_UNKNOWN)
		state_assume_cfa(&frame->state, &entry.cfa);
}

void frame_cross(struct frame *frame, const struct arch *arch, const struct insn *insn,
		 const struct deltac_rule *before, const struct deltac_rule *after)
{
	struct state *state = &frame->state;
	const struct deltac_cfa *was = &before->cfa, *cfa = &after->cfa;
	const bool is_same = cfas_equal(was, cfa);
	enum truth truth;

	if (!rule_is_plain_cfi(after)) {
		frame->refutes_cfa = false;
		return;
	}
	truth = state_judge_cfa(state, cfa);
	if (!rule_is_plain_cfi(before) && truth != IS_TRUE) {
		frame_assume(frame, arch, after);
		return;
	}
	cross_saved(state, arch, before, after);
	if (truth != IS_UNKNOWN)
		frame->refutes_cfa = truth == IS_FALSE;
	else if (is_same)
		frame->refutes_cfa |= insn_moves_cfa(arch, insn, cfa) ||
				      (cfa->reg == arch->sp && insn_replaces_sp(arch, insn) &&
				       frame->from_sp >> arch->sp & 1);
	else
		frame->refutes_cfa &= cfas_share_base(was, cfa);
	/* longjmp describes its target by the buffer, and then needs that register. */
	if (frame->has_switched && cfa->reg != arch->sp)
		frame->refutes_cfa = false;
	if (truth != IS_UNKNOWN || frame->refutes_cfa)
		return;
	if (is_same ? cfa->reg == arch->sp && insn_replaces_sp(arch, insn)
		    : state->regs[cfa->reg].kind == VALUE_ENTRY) {
		/* Nothing that was known of the old stack holds on the new. */
		frame_assume(frame, arch, after);
		frame->has_switched = true;
	} else {
		state_assume_cfa(state, cfa);
	}
}

bool frames_conflict(const struct arch *arch, const struct frame *a, const struct frame *b)
{
	struct deltac_rule rule;
	struct state met = a->state;

	state_meet(&met, &b->state);
	return state_rule(arch, &a->state, &rule) && state_rule(arch, &b->state, &rule) &&
	       !state_rule(arch, &met, &rule);
}

bool frame_meet(struct frame *frame, const struct frame *other)
{
	const bool has_changed = (other->refutes_cfa && !frame->refutes_cfa) ||
				 (frame->is_certain && !other->is_certain) ||
				 (other->follows_syscall && !frame->follows_syscall) ||
				 (other->has_switched && !frame->has_switched);

	frame->refutes_cfa |= other->refutes_cfa;
	frame->is_certain &= other->is_certain;
	frame->follows_syscall |= other->follows_syscall;
	frame->has_switched |= other->has_switched;
	frame->from_sp &= other->from_sp;
	return state_meet(&frame->state, &other->state) || has_changed;
}

/* Where the CFI says that a register has its value from entry, and it has not, finds that value. */
static void correct_saved(const struct state *state, const struct arch *arch, unsigned int reg,
			  struct deltac_saved *saved)
{
	if (!value_equal(state->regs[reg], value_of(VALUE_ENTRY, reg)) &&
	    !state_find_saved(arch, state, reg, saved))
		*saved = saved_as(DELTAC_UNDEFINED);
}

struct deltac_rule frame_rule(const struct frame *frame, const struct arch *arch,
			      const struct deltac_rule *cfi, bool may_derive)
{
	const struct state *state = &frame->state;
	struct deltac_rule rule = *cfi;

	if (!rule_is_plain_cfi(cfi))
		return rule;
	if (frame->refutes_cfa) {
		if (frame->has_switched)
			return rule_unsupported(DELTAC_WHY_SP, DELTAC_FROM_REPAIR);
		if (!may_derive || !state_rule(arch, state, &rule) ||
		    (rule.cfa.form == DELTAC_CFA_LOADED && rule.cfa.reg == arch->sp &&
		     rule.cfa.offset < -RED_ZONE_BYTES))
			return rule_unsupported(DELTAC_WHY_FALSE_CFI, DELTAC_FROM_REPAIR);
		/* Some code keeps fp from its callers on purpose, and the CFI knows that. */
		if (cfi->fp.place == DELTAC_UNDEFINED && rule.fp.place == DELTAC_SAME)
			rule.fp = cfi->fp;
	} else if (!frame->has_switched) {
		if (cfi->fp.place == DELTAC_SAME)
			correct_saved(state, arch, arch->fp, &rule.fp);
		if (arch->link != ARCH_NO_REGISTER &&
		    saved_equal(cfi->ra, saved_in_reg(arch->link)))
			correct_saved(state, arch, arch->link, &rule.ra);
		if (rule.ra.place == DELTAC_UNDEFINED)
			return rule_unsupported(DELTAC_WHY_FALSE_CFI, DELTAC_FROM_REPAIR);
	}
	if (!rule_equal(&rule, cfi))
		rule.source = DELTAC_FROM_REPAIR;
	return rule;
}
