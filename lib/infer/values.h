/*
 * What an instruction's effect computes in a state, and the inline path by which most instructions
 * are applied. values.c has the sums with an index register.
 */
#ifndef INFER_VALUES_H
#define INFER_VALUES_H

#include "infer/state.h"

static inline bool is_on_stack(struct value value)
{
	return value.kind == VALUE_STACK || value.kind == VALUE_ALIGNED;
}

static ALWAYS_INLINE bool may_hit_slot(const struct state *state, struct value address,
				       int64_t size)
{
	return address.number + size > state->slots_from && address.number < state->slots_to;
}

/* Truncates a value to `size` bytes and extends it again. Sizes 0 and 8 leave it alone. */
static inline struct value narrow(struct value value, unsigned int size, bool is_signed)
{
	int64_t limit = size && size < 8 ? 1LL << 8 * size : 0;

	if (!limit)
		return value;
	if (value.kind == VALUE_CONSTANT) {
		int64_t low = value.number & (limit - 1);

		return value_of(VALUE_CONSTANT, is_signed && low >= limit / 2 ? low - limit : low);
	}
	return value.kind == VALUE_BOUNDED && value.number < limit >> is_signed ? value
										: UNKNOWN_VALUE;
}

static ALWAYS_INLINE struct value add_offset(struct value base, uint64_t offset)
{
	if (!offset)
		return base;
	if (is_on_stack(base) || base.kind == VALUE_CONSTANT || base.kind == VALUE_TABLE)
		return value_of(base.kind, (int64_t)(base.number + offset));
	return UNKNOWN_VALUE;
}

struct value indexed_sum_of(struct state *state, const struct effect *e);
/* For a load with an index. If it reads a jump table, the state then describes that table. */
struct value load_entry(struct state *state, const struct effect *e);

/* base + index * scale + number */
static ALWAYS_INLINE struct value sum_of(struct state *state, const struct effect *e)
{
	return e->index == REG_ZERO ? add_offset(state->regs[e->base], e->number)
				    : indexed_sum_of(state, e);
}

static inline bool same_place(const struct effect *a, const struct effect *b)
{
	return a->base == b->base && a->index == b->index && a->number == b->number &&
	       a->size == b->size;
}

static ALWAYS_INLINE struct value load(struct state *state, const struct effect *e)
{
	struct value address = sum_of(state, e);

	if (state->has_bounded && same_place(&state->bounded, e))
		return value_of(VALUE_BOUNDED, state->bounded.number2);
	if (address.kind == VALUE_CONSTANT && e->size == 8)
		return value_of(VALUE_FETCHED, address.number);
	if (is_on_stack(address) && e->size == 8 && may_hit_slot(state, address, 8))
		for (size_t i = 0; i < state->slot_count; i++)
			if (value_equal(state->slots[i].address, address))
				return state->slots[i].value;
	return e->index == REG_ZERO ? UNKNOWN_VALUE : load_entry(state, e);
}

/* Is it what the caller had in a callee-saved register? */
static inline bool is_callee_saved_value(const struct arch *arch, struct value value)
{
	return value.kind == VALUE_ENTRY && value.number < ARCH_REGISTERS &&
	       arch->callee_saved >> value.number & 1;
}

/*
 * Slots are kept for the return address, for callee-saved registers, and for a pointer near the CFA
 * that is saved in a realigned frame, where sp does not lead to the CFA.
 */
static ALWAYS_INLINE bool deserves_slot(const struct arch *arch, const struct state *state,
					const struct effect *e, struct value address)
{
	struct value value = state->regs[e->reg];

	if (value.kind == VALUE_ENTRY)
		return e->size == 8 &&
		       (value.number == ENTRY_RETURN_ADDRESS ||
			value.number == (int64_t)arch->link || is_callee_saved_value(arch, value));
	return address.kind == VALUE_ALIGNED && value.kind == VALUE_STACK && e->size == 8 &&
	       value.number >= -128;
}

static ALWAYS_INLINE struct value compute(struct state *state, const struct effect *e)
{
	struct value old = state->regs[e->base];

	switch (e->operation) {
	case OP_LOAD:
		return load(state, e);
	case OP_SET:
		return e->size == 8 ? sum_of(state, e) : narrow(sum_of(state, e), e->size, false);
	case OP_INSERT:
		return old.kind != VALUE_CONSTANT
			       ? UNKNOWN_VALUE
			       : value_of(VALUE_CONSTANT,
					  (int64_t)((old.number & ~(0xffffULL << e->scale)) |
						    (uint64_t)e->number << e->scale));
	default:
		if (old.kind == VALUE_BOUNDED && old.number < e->number)
			return old;
		return e->number >= 0 ? value_of(VALUE_BOUNDED, e->number) : UNKNOWN_VALUE;
	}
}

/* What it shows that an effect uses the value of its base register. */
static ALWAYS_INLINE unsigned int use_base(const struct arch *arch, const struct state *state,
					   const struct effect *e)
{
	struct value base = state->regs[e->base];

	if (base.kind == VALUE_STACK)
		return e->operation != OP_SET && e->number >= -base.number ? STATE_TOUCHED_CALLER
									   : 0;
	if (likely(!is_callee_saved_value(arch, base)) || e->operation == OP_INSERT)
		return 0;
	return e->operation == OP_SET && e->index == REG_ZERO && !e->number
		       ? STATE_TOUCHED_CALLER
		       : STATE_USED_CALLEE_SAVED;
}

/* The registers that only state_apply may write, since a rule with a key may depend on them. */
static inline uint64_t watched_registers(const struct arch *arch)
{
	return 1ULL << arch->sp | 1ULL << arch->fp | UINT64_MAX << ARCH_REGISTERS |
	       (arch->link == ARCH_NO_REGISTER ? 0 : 1ULL << arch->link);
}

static inline void note_comparison(struct state *state, const struct effect *e)
{
	state->compared = *e;
	state->has_compared = true;
	state->compared_regs |= 1ULL << e->base | 1ULL << e->index;
}

static inline void forget_comparisons(struct state *state, unsigned int reg)
{
	state->has_compared &= reg != state->compared.base && reg != state->compared.index;
	state->has_bounded &= reg != state->bounded.base && reg != state->bounded.index;
	state->compared_regs &= ~(1ULL << reg);
}

/* Writes a register, and forgets the comparisons that it took part in. */
static ALWAYS_INLINE void write_register(struct state *state, unsigned int reg, struct value value)
{
	state->regs[reg] = value;
	if (state->compared_regs >> reg & 1)
		forget_comparisons(state, reg);
}

/*
 * Applies an instruction that is quiet, as most are: it causes no event, and does not change the
 * state's rule, which must have a key. For any other it returns false, and state_apply must follow.
 */
static ALWAYS_INLINE bool state_apply_quietly(const struct arch *arch, struct state *state,
					      const struct insn *insn, uint64_t watched)
{
	const struct effect *e = insn->effects;

	if (!insn->effect_count) {
		if (insn->clobbers & watched)
			return false;
		for (uint32_t left = insn->clobbers; left; left &= left - 1)
			write_register(state, __builtin_ctz(left), UNKNOWN_VALUE);
	} else if (insn->effect_count > 1 || insn->clobbers || use_base(arch, state, e)) {
		return false;
	} else if (e->operation == OP_COMPARE) {
		note_comparison(state, e);
		return true;
	} else if (e->operation == OP_STORE) {
		struct value address = sum_of(state, e);

		if (is_on_stack(address) && (may_hit_slot(state, address, e->size) ||
					     deserves_slot(arch, state, e, address)))
			return false;
	} else {
		if (watched >> e->reg & 1)
			return false;
		write_register(state, e->reg, compute(state, e));
	}
	state->has_compared &= !insn->sets_flags;
	return true;
}

/* Is sp known to be as the ABIs want it at a call: 16-byte aligned, and below a frame? */
static inline bool is_aligned_for_call(const struct arch *arch, const struct state *state)
{
	struct value sp = state->regs[arch->sp];

	return sp.kind == VALUE_STACK && sp.number % 16 == 0 && sp.number;
}

/* A call overwrites the link register, and any slot below sp. */
static inline bool call_may_change_rule(const struct arch *arch, const struct state *state)
{
	return state->regs[arch->sp].number > state->slots_from ||
	       (arch->link != ARCH_NO_REGISTER && state->regs[arch->link].kind == VALUE_ENTRY);
}

static inline void forget_caller_saved(const struct arch *arch, struct state *state)
{
	for (uint32_t left = arch->caller_saved; left; left &= left - 1)
		state->regs[__builtin_ctz(left)] = UNKNOWN_VALUE;
	state->has_compared = state->has_bounded = false;
	state->compared_regs = 0;
}

#endif
