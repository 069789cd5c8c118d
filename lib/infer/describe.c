/* Derives from a state the rule that a compiler would emit, and checks rules against states. */
#include "infer/state.h"

#define KEY_IN_PLACE UINT16_MAX

static bool cfa_from_register(const struct state *state, uint32_t reg, struct deltac_cfa *cfa)
{
	*cfa = (struct deltac_cfa){ .reg = reg, .offset = (int32_t)-state->regs[reg].number };
	return state->regs[reg].kind == VALUE_STACK && fits_s32(-state->regs[reg].number);
}

/* Expresses a slot's address from the CFA or, in a realigned frame, from fp or sp. */
static bool name_slot(const struct arch *arch, const struct state *state, struct value address,
		      struct deltac_saved *saved)
{
	uint32_t reg = state->regs[arch->fp].kind == VALUE_ALIGNED ? arch->fp : arch->sp;
	int64_t offset =
		address.number - (address.kind == VALUE_STACK ? 0 : state->regs[reg].number);

	*saved = saved_at_cfa((int32_t)offset);
	if (address.kind != VALUE_STACK)
		*saved = (struct deltac_saved){ .place = DELTAC_AT_REG,
						.reg = reg,
						.offset = (int32_t)offset };
	return fits_s32(offset) &&
	       (address.kind == VALUE_STACK || state->regs[reg].kind == VALUE_ALIGNED);
}

/* Prefers sp or fp, then a stack slot that points at the frame, then any other register. */
static bool find_cfa(const struct arch *arch, const struct state *state, struct deltac_cfa *cfa)
{
	struct deltac_saved saved;

	if ((state->uses_fp && cfa_from_register(state, arch->fp, cfa)) ||
	    cfa_from_register(state, arch->sp, cfa) || cfa_from_register(state, arch->fp, cfa))
		return true;
	for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count;
	     slot++) {
		if (slot->value.kind != VALUE_STACK ||
		    !name_slot(arch, state, slot->address, &saved) ||
		    !fits_s32(-slot->value.number))
			continue;
		*cfa = (struct deltac_cfa){
			DELTAC_CFA_LOADED,	     saved.reg, 0, 0, saved.offset,
			(int32_t)-slot->value.number
		};
		return true;
	}
	/* Try callee-saved registers first, since they survive calls. */
	for (int preserved = 1; preserved >= 0; preserved--)
		for (uint32_t reg = ARCH_REGISTERS; reg--;)
			if ((int)(arch->callee_saved >> reg & 1) == preserved &&
			    cfa_from_register(state, reg, cfa))
				return true;
	return false;
}

/*
 * Locates a value from function entry: in the oldest slot that still holds it, else in its own
 * register, else in any other.
 */
static bool find_saved(const struct arch *arch, const struct state *state, struct value wanted,
		       struct deltac_saved *saved)
{
	for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count;
	     slot++)
		if (value_equal(slot->value, wanted) &&
		    name_slot(arch, state, slot->address, saved))
			return true;
	for (uint32_t i = 0; i < ARCH_REGISTERS; i++) {
		const uint32_t reg = ((uint32_t)wanted.number + i) % ARCH_REGISTERS;

		if (value_equal(state->regs[reg], wanted)) {
			*saved = saved_in_reg(reg);
			return true;
		}
	}
	return false;
}

bool state_find_saved(const struct arch *arch, const struct state *state, unsigned int reg,
		      struct deltac_saved *saved)
{
	return find_saved(arch, state, value_of(VALUE_ENTRY, reg), saved);
}

bool state_rule(const struct arch *arch, const struct state *state, struct deltac_rule *rule)
{
	struct value sp = state->regs[arch->sp];

	*rule = rule_of_kind(DELTAC_FRAME, DELTAC_FROM_INFERENCE);
	if (!find_saved(arch, state, value_of(VALUE_ENTRY, arch->fp), &rule->fp))
		rule->fp = saved_as(DELTAC_UNDEFINED);
	else if (saved_equal(rule->fp, saved_in_reg(arch->fp)))
		rule->fp = saved_as(DELTAC_SAME);
	return (sp.kind != VALUE_STACK || sp.number <= 0) && find_cfa(arch, state, &rule->cfa) &&
	       find_saved(arch, state, return_address(arch), &rule->ra);
}

/*
 * Where find_saved finds a value: in a slot that many bytes below the CFA, or KEY_IN_PLACE in its
 * own register. 0 for all else.
 */
static ALWAYS_INLINE uint16_t key_of_saved(const struct state *state, struct value wanted)
{
	for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count;
	     slot++)
		if (value_equal(slot->value, wanted)) {
			uint64_t depth = -slot->address.number;

			return slot->address.kind == VALUE_STACK && depth < KEY_IN_PLACE ? depth
											 : 0;
		}
	return wanted.number < ARCH_REGISTERS && value_equal(state->regs[wanted.number], wanted)
		       ? KEY_IN_PLACE
		       : 0;
}

uint64_t state_rule_key(const struct arch *arch, const struct state *state)
{
	struct value sp = state->regs[arch->sp], fp = state->regs[arch->fp];
	bool from_fp = (state->uses_fp || sp.kind != VALUE_STACK) && fp.kind == VALUE_STACK;
	uint64_t offset = -(from_fp ? fp : sp).number;
	uint64_t ra_key = key_of_saved(state, return_address(arch));
	uint64_t fp_key = key_of_saved(state, value_of(VALUE_ENTRY, arch->fp));

	if ((sp.kind == VALUE_STACK ? sp.number > 0 : !from_fp) || offset > INT32_MAX || !ra_key ||
	    !fp_key)
		return 0;
	return (uint64_t)from_fp << 63 | offset << 32 | ra_key << 16 | fp_key;
}

static struct value offset_by(struct value value, int64_t offset)
{
	return value.kind == VALUE_STACK || value.kind == VALUE_ALIGNED
		       ? value_of(value.kind, value.number + offset)
		       : UNKNOWN_VALUE;
}

static struct value slot_at(const struct state *state, struct value address)
{
	for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count;
	     slot++)
		if (value_equal(slot->address, address))
			return slot->value;
	return UNKNOWN_VALUE;
}

static bool holds(const struct state *state, struct deltac_saved saved, struct value wanted)
{
	switch (saved.place) {
	case DELTAC_SAME:
		return value_equal(state->regs[wanted.number], wanted);
	case DELTAC_IN_REG:
		return value_equal(state->regs[saved.reg], wanted);
	case DELTAC_AT_CFA:
		return value_equal(slot_at(state, value_of(VALUE_STACK, saved.offset)), wanted);
	case DELTAC_AT_REG:
		return value_equal(slot_at(state, offset_by(state->regs[saved.reg], saved.offset)),
				   wanted);
	default:
		return true;
	}
}

enum truth state_judge_cfa(const struct state *state, const struct deltac_cfa *cfa)
{
	struct value value = offset_by(state->regs[cfa->reg], cfa->offset);

	if (cfa->form == DELTAC_CFA_LOADED)
		value = offset_by(slot_at(state, value), cfa->addend);
	if (cfa->scale || value.kind == VALUE_UNKNOWN)
		return IS_UNKNOWN;
	return value_equal(value, value_of(VALUE_STACK, 0)) ? IS_TRUE : IS_FALSE;
}

bool state_satisfies(const struct arch *arch, const struct state *state,
		     const struct deltac_rule *rule)
{
	return rule->kind == DELTAC_FRAME && state_judge_cfa(state, &rule->cfa) == IS_TRUE &&
	       holds(state, rule->ra, return_address(arch)) &&
	       holds(state, rule->fp, value_of(VALUE_ENTRY, arch->fp));
}

bool state_is_balanced(const struct arch *arch, const struct state *state)
{
	struct deltac_rule entry = rule_at_entry(arch, DELTAC_FROM_INFERENCE);

	entry.fp = saved_as(DELTAC_UNDEFINED);
	return state_satisfies(arch, state, &entry);
}

bool state_keeps_convention(const struct arch *arch, const struct state *state)
{
	for (uint32_t left = arch->callee_saved; left; left &= left - 1)
		if (!value_equal(state->regs[__builtin_ctz(left)],
				 value_of(VALUE_ENTRY, __builtin_ctz(left))))
			return false;
	return true;
}
