/*
 * Applies instructions to the abstract state. Only what rules and jump tables need is tracked:
 * stack addresses, values from function entry, constants and bounds. All else becomes unknown.
 */
#include <stddef.h>

#include "infer/values.h"

void state_add_slot(struct state *state, struct value address, struct value value)
{
	state->slots[state->slot_count++] = (struct slot){ address, value };
	state->slots_from = MIN(state->slots_from, (int64_t)address.number);
	state->slots_to = MAX(state->slots_to, (int64_t)address.number + 8);
}

void state_clear(struct state *state)
{
	memset(state, 0, offsetof(struct state, slots));
	state->regs[REG_ZERO] = value_of(VALUE_CONSTANT, 0);
	state->slots_from = INT64_MAX;
	state->slots_to = INT64_MIN;
}

void state_at_entry(const struct arch *arch, struct state *state)
{
	bool pushed = arch->link == ARCH_NO_REGISTER;

	state_clear(state);
	for (int reg = 0; reg < ARCH_REGISTERS; reg++)
		state->regs[reg] = value_of(VALUE_ENTRY, reg);
	state->regs[arch->sp] = value_of(VALUE_STACK, pushed ? -8 : 0);
	if (pushed)
		state_add_slot(state, state->regs[arch->sp],
			       value_of(VALUE_ENTRY, ENTRY_RETURN_ADDRESS));
}

static bool overlaps(const struct slot *slot, struct value from, int64_t size)
{
	return slot->address.kind == from.kind && slot->address.number + 8 > from.number &&
	       slot->address.number < from.number + size;
}

/* Forgets the slots that overlap the `size` bytes at `from`. True if there were any. */
static NOINLINE bool drop_slots(struct state *state, struct value from, int64_t size)
{
	size_t kept = 0, count = state->slot_count;

	while (kept < count && !overlaps(&state->slots[kept], from, size))
		kept++;
	for (size_t i = kept + 1; i < count; i++)
		if (!overlaps(&state->slots[i], from, size))
			state->slots[kept++] = state->slots[i];
	state->slot_count = kept;
	return kept < count;
}

static ALWAYS_INLINE unsigned int store(const struct arch *arch, struct state *state,
					const struct effect *e)
{
	struct value address = sum_of(state, e);
	unsigned int events = 0;

	if (!is_on_stack(address))
		return 0;
	if (may_hit_slot(state, address, e->size) && drop_slots(state, address, e->size))
		events = STATE_CHANGED;
	if (!deserves_slot(arch, state, e, address) || state->slot_count == MAX_SLOTS)
		return events;
	state_add_slot(state, address, state->regs[e->reg]);
	return STATE_CHANGED;
}

/* Names a new place on the stack. Addresses relative to an earlier such place are lost. */
static struct value realign(struct state *state)
{
	drop_slots(state, value_of(VALUE_ALIGNED, INT32_MIN), UINT32_MAX);
	for (int reg = 0; reg < ARCH_REGISTERS; reg++)
		if (state->regs[reg].kind == VALUE_ALIGNED)
			state->regs[reg] = UNKNOWN_VALUE;
	return value_of(VALUE_ALIGNED, 0);
}

static NOINLINE unsigned int set_sp(const struct arch *arch, struct state *state,
				    const struct effect *e, struct value value)
{
	struct value old = state->regs[arch->sp];

	if (e && e->operation == OP_AND && old.kind == VALUE_STACK && e->base == arch->sp) {
		value = realign(state);
	}
	if (value.kind == old.kind && is_on_stack(old) && value.number > old.number &&
	    may_hit_slot(state, old, value.number - old.number))
		drop_slots(state, old, value.number - old.number);
	/* sp is back from an unknown depth. A slot below it is free for a signal handler to use. */
	if (value.kind == VALUE_STACK && old.kind != VALUE_STACK)
		drop_slots(state, value_of(VALUE_STACK, value.number - INT32_MAX), INT32_MAX);
	state->had_frame = true;
	state->regs[arch->sp] = is_on_stack(value) ? value : UNKNOWN_VALUE;
	if (value.kind == VALUE_STACK)
		return STATE_CHANGED;
	return STATE_CHANGED | STATE_SP_VARIES |
	       (value.kind != VALUE_UNKNOWN && value.kind != VALUE_ALIGNED ? STATE_STACK_SWITCHED
									   : 0);
}

static ALWAYS_INLINE unsigned int set_register(const struct arch *arch, struct state *state,
					       uint8_t reg, const struct effect *e,
					       struct value value)
{
	struct value old = state->regs[reg];

	forget_comparisons(state, reg);
	if (reg == arch->sp)
		return set_sp(arch, state, e, value);
	state->regs[reg] = value;
	/* After push %rbp; mov %rsp, %rbp, compilers base the CFA on fp. */
	if (reg == arch->fp && arch->link == ARCH_NO_REGISTER)
		state->uses_fp =
			value_equal(value, value_of(VALUE_STACK, -16)) && state->slot_count >= 2 &&
			value_equal(state->slots[1].address, value) &&
			value_equal(state->slots[1].value, value_of(VALUE_ENTRY, arch->fp));
	return reg == arch->fp || reg == arch->link || state->regs[arch->sp].kind != VALUE_STACK ||
			       value_equal(old, value_of(VALUE_ENTRY, ENTRY_RETURN_ADDRESS))
		       ? STATE_CHANGED
		       : 0;
}

unsigned int state_apply_writes(const struct arch *arch, struct state *state,
				const struct insn *insn)
{
	const struct effect *end = insn->effects + insn->effect_count;
	unsigned int events = 0;

	for (const struct effect *e = insn->effects; e < end; e++) {
		events |= use_base(arch, state, e);
		if (e->operation == OP_COMPARE) {
			note_comparison(state, e);
		} else if (e->operation != OP_STORE) {
			if (e->reg < ARCH_REGISTERS)
				events |= set_register(arch, state, e->reg, e, compute(state, e));
		} else {
			if (e->reg == arch->link && e > insn->effects && e[-1].reg == arch->fp &&
			    e->base == arch->sp && state->regs[arch->link].kind != VALUE_ENTRY &&
			    state->regs[arch->fp].kind == VALUE_STACK)
				events |= STATE_SAVED_CLOBBERED_LINK;
			events |= store(arch, state, e);
		}
	}
	for (uint32_t left = insn->clobbers; left; left &= left - 1)
		events |= set_register(arch, state, __builtin_ctz(left), NULL, UNKNOWN_VALUE);
	return events;
}

bool state_after_call(const struct arch *arch, struct state *state)
{
	struct value sp = state->regs[arch->sp];
	bool may_change_rule = call_may_change_rule(arch, state);

	forget_caller_saved(arch, state);
	if (may_change_rule && is_on_stack(sp))
		drop_slots(state, value_of(sp.kind, sp.number - INT32_MAX), INT32_MAX);
	return may_change_rule;
}

bool state_after_branch(const struct arch *arch, struct state *state, enum condition condition,
			bool taken)
{
	const struct effect *c = &state->compared;
	bool is_memory = c->reg == REG_UNKNOWN;
	int64_t most = is_memory ? c->number2 : c->number;

	if (!state->has_compared)
		return false;
	/* A stack probe loop ends when sp equals the register that holds its limit. */
	if (condition == (taken ? IF_EQUAL : IF_NOT_EQUAL) && !is_memory && c->base == arch->sp &&
	    state->regs[c->index].kind == VALUE_STACK) {
		state->regs[arch->sp] = state->regs[c->index];
		state->is_probing = false;
		return true;
	}
	/* An unsigned upper bound on a value may be a switch's range check. */
	if (condition == (taken ? IF_BELOW : IF_ABOVE_OR_EQUAL) && most > 0)
		most--;
	else if (condition != (taken ? IF_BELOW_OR_EQUAL : IF_ABOVE) || most < 0)
		return false;
	if (is_memory) {
		state->bounded = *c;
		state->bounded.number2 = (int32_t)most;
		state->has_bounded = true;
	} else if (c->index == REG_ZERO && c->base < ARCH_REGISTERS && c->base != arch->sp &&
		   !is_on_stack(state->regs[c->base]) &&
		   !is_callee_saved_value(arch, state->regs[c->base]) && c->base != arch->link) {
		state->regs[c->base] = value_of(VALUE_BOUNDED, most);
	}
	return false;
}

struct value state_destination(struct state *state, const struct insn *insn)
{
	return insn->effect_count ? load(state, insn->effects) : state->regs[insn->via];
}

void state_assume_cfa(struct state *state, const struct deltac_cfa *cfa)
{
	struct value *base = &state->regs[cfa->reg], address;

	if (cfa->form == DELTAC_CFA_REGISTER)
		*base = value_of(VALUE_STACK, -(int64_t)cfa->offset);
	if (cfa->form == DELTAC_CFA_REGISTER || cfa->scale)
		return;
	if (!is_on_stack(*base))
		*base = realign(state);
	address = add_offset(*base, cfa->offset);
	drop_slots(state, address, 8);
	if (state->slot_count < MAX_SLOTS)
		state_add_slot(state, address, value_of(VALUE_STACK, -(int64_t)cfa->addend));
}

/* Puts a value from function entry where a rule says that it is. */
static void place_saved(const struct arch *arch, struct state *state, struct deltac_saved saved,
			struct value value)
{
	if (saved.place == DELTAC_SAME)
		state->regs[value.number] = value;
	else if (saved.place == DELTAC_IN_REG && saved.reg != arch->sp)
		state->regs[saved.reg] = value;
	else if (saved.place == DELTAC_AT_CFA)
		state_add_slot(state, value_of(VALUE_STACK, saved.offset), value);
}

void state_from_rule(const struct arch *arch, const struct deltac_rule *rule, struct state *state)
{
	state_at_entry(arch, state);
	state->slot_count = 0;
	state->regs[arch->sp] = state->regs[arch->fp] = UNKNOWN_VALUE;
	if (arch->link != ARCH_NO_REGISTER)
		state->regs[arch->link] = UNKNOWN_VALUE;
	place_saved(arch, state, rule->ra, return_address(arch));
	place_saved(arch, state, rule->fp, value_of(VALUE_ENTRY, arch->fp));
	state_assume_cfa(state, &rule->cfa);
}

static bool has_slot(const struct state *state, const struct slot *wanted)
{
	for (const struct slot *slot = state->slots; slot < state->slots + state->slot_count;
	     slot++)
		if (value_equal(slot->address, wanted->address))
			return value_equal(slot->value, wanted->value);
	return false;
}

bool state_meet(struct state *state, const struct state *other)
{
	const size_t slot_count = state->slot_count;
	bool has_changed = false;

	for (int reg = 0; reg < ARCH_REGISTERS; reg++)
		if (state->regs[reg].kind != VALUE_UNKNOWN &&
		    !value_equal(state->regs[reg], other->regs[reg])) {
			state->regs[reg] = UNKNOWN_VALUE;
			has_changed = true;
		}
	state->slot_count = 0;
	for (size_t i = 0; i < slot_count; i++)
		if (has_slot(other, &state->slots[i]))
			state->slots[state->slot_count++] = state->slots[i];
	state->has_compared = state->has_bounded = false;
	return has_changed || state->slot_count < slot_count;
}
