/*
 * Applies instructions to the abstract state. Only what rules and jump tables need is tracked:
 * stack addresses, values from function entry, constants and bounds. All else becomes unknown.
 */
#include "infer/state.h"

#include <stddef.h>

#define MAX_TABLE_ENTRIES 4096

static const struct value unknown;

/* The bits of state.slot_words for the `size` bytes at an offset. */
static inline uint64_t words_of(int64_t offset, int64_t size)
{
	uint64_t first = (uint64_t)offset / 8 % 64, count = ((offset & 7) + MAX(size, 1) + 7) / 8;
	uint64_t bits = count < 64 ? (1ULL << count) - 1 : UINT64_MAX;

	return bits << first | bits >> (-first % 64);
}

void state_at_entry(const struct arch *arch, struct state *state)
{
	bool pushed = arch->link == ARCH_NO_REGISTER;

	memset(state, 0, offsetof(struct state, slots));
	for (int reg = 0; reg < ARCH_REGISTERS; reg++)
		state->regs[reg] = value_of(VALUE_ENTRY, reg);
	state->regs[REG_ZERO] = value_of(VALUE_CONSTANT, 0);
	state->regs[arch->sp] = value_of(VALUE_STACK, pushed ? -8 : 0);
	state->slots[0] =
		(struct slot){ state->regs[arch->sp], value_of(VALUE_ENTRY, ENTRY_RETURN_ADDRESS) };
	state->slot_count = pushed;
	state->slot_words = words_of(-8, 8);
}

void state_copy(struct state *to, const struct state *from)
{
	memcpy(to, from, offsetof(struct state, slots) + from->slot_count * sizeof(struct slot));
}

static bool is_on_stack(struct value value)
{
	return value.kind == VALUE_STACK || value.kind == VALUE_ALIGNED;
}

/* Truncates a value to `size` bytes and extends it again. Sizes 0 and 8 leave it alone. */
static struct value narrow(struct value value, unsigned int size, bool is_signed)
{
	int64_t limit = size && size < 8 ? 1LL << 8 * size : 0;

	if (!limit)
		return value;
	if (value.kind == VALUE_CONSTANT) {
		int64_t low = value.number & (limit - 1);

		return value_of(VALUE_CONSTANT, is_signed && low >= limit / 2 ? low - limit : low);
	}
	return value.kind == VALUE_BOUNDED && value.number < limit >> is_signed ? value : unknown;
}

static struct value index_of(struct state *state, const struct effect *e)
{
	struct value index = state->regs[e->index];

	/*
	 * The extension of a loaded jump table entry shows whether the table's entries are
	 * signed.
	 */
	if (index.kind == VALUE_TABLE && !index.number &&
	    e->index_size >= state->table.entry_size) {
		state->table.is_signed |=
			e->index_is_signed && e->index_size == state->table.entry_size;
		return index;
	}
	return narrow(index, e->index_size, e->index_is_signed);
}

static ALWAYS_INLINE struct value add_offset(struct value base, uint64_t offset)
{
	if (!offset)
		return base;
	if (is_on_stack(base) || base.kind == VALUE_CONSTANT || base.kind == VALUE_TABLE)
		return value_of(base.kind, (int64_t)(base.number + offset));
	return unknown;
}

static NOINLINE struct value indexed_sum_of(struct state *state, const struct effect *e)
{
	struct value base = state->regs[e->base], index = index_of(state, e);
	uint64_t offset = e->number;

	if (e->scale == 1 && base.kind == VALUE_CONSTANT) {
		struct value constant = base;

		base = index;
		index = constant;
	} else if (index.kind == VALUE_TABLE && !index.number && base.kind == VALUE_CONSTANT &&
		   e->scale == 4) {
		state->table.scale = 4;
		return value_of(VALUE_TABLE, (int64_t)(base.number + offset));
	}
	if (index.kind != VALUE_CONSTANT)
		return unknown;
	return add_offset(base, offset + (uint64_t)index.number * e->scale);
}

/* base + index * scale + number */
static ALWAYS_INLINE struct value sum_of(struct state *state, const struct effect *e)
{
	return e->index == REG_ZERO ? add_offset(state->regs[e->base], e->number)
				    : indexed_sum_of(state, e);
}

static bool same_place(const struct effect *a, const struct effect *b)
{
	return a->base == b->base && a->index == b->index && a->number == b->number &&
	       a->size == b->size;
}

/*
 * A load from a constant address plus a bounded index reads a jump table. The state describes
 * one table at a time, so entries of an earlier one are forgotten.
 */
static NOINLINE struct value load_entry(struct state *state, const struct effect *e)
{
	struct value base = state->regs[e->base], index = index_of(state, e);

	if (e->scale == 1 && base.kind == VALUE_BOUNDED) {
		struct value bounded = base;

		base = index;
		index = bounded;
	}
	if (base.kind != VALUE_CONSTANT || index.kind != VALUE_BOUNDED || e->scale != e->size ||
	    e->size > 8 || index.number >= MAX_TABLE_ENTRIES)
		return unknown;
	for (int reg = 0; reg < ARCH_REGISTERS; reg++)
		if (state->regs[reg].kind == VALUE_TABLE)
			state->regs[reg] = unknown;
	state->table = (struct jump_table){ base.number + (uint64_t)e->number, index.number + 1,
					    e->size, 1, e->is_signed };
	return value_of(VALUE_TABLE, 0);
}

static ALWAYS_INLINE struct value load(struct state *state, const struct effect *e)
{
	struct value address = sum_of(state, e);

	if (state->has_bounded && same_place(&state->bounded, e))
		return value_of(VALUE_BOUNDED, state->bounded.number2);
	if (address.kind == VALUE_CONSTANT && e->size == 8)
		return value_of(VALUE_FETCHED, address.number);
	if (is_on_stack(address) && e->size == 8 && state->slot_words & words_of(address.number, 8))
		for (size_t i = 0; i < state->slot_count; i++)
			if (value_equal(state->slots[i].address, address))
				return state->slots[i].value;
	return e->index == REG_ZERO ? unknown : load_entry(state, e);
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

/* Is it what the caller had in a callee-saved register? */
static bool is_callee_saved_value(const struct arch *arch, struct value value)
{
	return value.kind == VALUE_ENTRY && value.number < ARCH_REGISTERS &&
	       arch->callee_saved >> value.number & 1;
}

static ALWAYS_INLINE unsigned int store(const struct arch *arch, struct state *state,
					const struct effect *e)
{
	struct value address = sum_of(state, e), value = state->regs[e->reg];
	bool is_link = value.kind == VALUE_ENTRY && (value.number == ENTRY_RETURN_ADDRESS ||
						     value.number == (int64_t)arch->link);
	unsigned int events = 0;

	if (!is_on_stack(address))
		return 0;
	if (state->slot_words & words_of(address.number, e->size) &&
	    drop_slots(state, address, e->size))
		events = STATE_CHANGED;
	/*
	 * Slots are kept for the return address, for callee-saved registers, and for a pointer
	 * near the CFA that is saved in a realigned frame, where sp does not lead to the CFA.
	 */
	if (e->size != 8 || state->slot_count == MAX_SLOTS ||
	    !(is_link || is_callee_saved_value(arch, value) ||
	      (value.kind == VALUE_STACK && address.kind == VALUE_ALIGNED && value.number >= -128)))
		return events;
	state->slots[state->slot_count++] = (struct slot){ address, value };
	state->slot_words |= words_of(address.number, 8);
	return STATE_CHANGED;
}

static NOINLINE unsigned int set_sp(const struct arch *arch, struct state *state,
				    const struct effect *e, struct value value)
{
	struct value old = state->regs[arch->sp];

	if (e && e->operation == OP_AND && old.kind == VALUE_STACK && e->base == arch->sp) {
		/* sp is realigned, so addresses relative to an earlier realignment are lost. */
		drop_slots(state, value_of(VALUE_ALIGNED, INT32_MIN), UINT32_MAX);
		for (int reg = 0; reg < ARCH_REGISTERS; reg++)
			if (state->regs[reg].kind == VALUE_ALIGNED)
				state->regs[reg] = unknown;
		value = value_of(VALUE_ALIGNED, 0);
	}
	if (value.kind == old.kind && is_on_stack(old) && value.number > old.number)
		drop_slots(state, old, value.number - old.number);
	/* sp is back from an unknown depth. A slot below it is free for a signal handler to use. */
	if (value.kind == VALUE_STACK && old.kind != VALUE_STACK)
		drop_slots(state, value_of(VALUE_STACK, value.number - INT32_MAX), INT32_MAX);
	state->had_frame = true;
	state->regs[arch->sp] = is_on_stack(value) ? value : unknown;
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

	if (reg == state->compared.base || reg == state->compared.index)
		state->has_compared = false;
	if (unlikely(state->has_bounded) &&
	    (reg == state->bounded.base || reg == state->bounded.index))
		state->has_bounded = false;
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
			       ? unknown
			       : value_of(VALUE_CONSTANT,
					  (int64_t)((old.number & ~(0xffffULL << e->scale)) |
						    (uint64_t)e->number << e->scale));
	default:
		return e->number >= 0 ? value_of(VALUE_BOUNDED, e->number) : unknown;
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

unsigned int state_apply_writes(const struct arch *arch, struct state *state,
				const struct insn *insn)
{
	const struct effect *end = insn->effects + insn->effect_count;
	unsigned int events = 0;

	for (const struct effect *e = insn->effects; e < end; e++) {
		events |= use_base(arch, state, e);
		if (e->operation == OP_COMPARE) {
			state->compared = *e;
			state->has_compared = true;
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
		events |= set_register(arch, state, __builtin_ctz(left), NULL, unknown);
	return events;
}

void state_after_call(const struct arch *arch, struct state *state)
{
	struct value sp = state->regs[arch->sp];

	for (uint32_t left = arch->caller_saved; left; left &= left - 1)
		state->regs[__builtin_ctz(left)] = unknown;
	if (is_on_stack(sp))
		drop_slots(state, value_of(sp.kind, sp.number - INT32_MAX), INT32_MAX);
	state->has_compared = state->has_bounded = false;
}

void state_after_branch(const struct arch *arch, struct state *state, enum condition condition,
			bool taken)
{
	const struct effect *c = &state->compared;
	bool is_memory = c->reg == REG_UNKNOWN;
	int64_t most = is_memory ? c->number2 : c->number;

	if (!state->has_compared)
		return;
	/* A stack probe loop ends when sp equals the register that holds its limit. */
	if (condition == (taken ? IF_EQUAL : IF_NOT_EQUAL) && !is_memory && c->base == arch->sp &&
	    state->regs[c->index].kind == VALUE_STACK) {
		state->regs[arch->sp] = state->regs[c->index];
		state->is_probing = false;
	}
	/* An unsigned upper bound on a value may be a switch's range check. */
	if (condition == (taken ? IF_BELOW : IF_ABOVE_OR_EQUAL) && most > 0)
		most--;
	else if (condition != (taken ? IF_BELOW_OR_EQUAL : IF_ABOVE) || most < 0)
		return;
	if (is_memory) {
		state->bounded = *c;
		state->bounded.number2 = (int32_t)most;
		state->has_bounded = true;
	} else if (c->index == REG_ZERO && c->base < ARCH_REGISTERS && c->base != arch->sp &&
		   !is_on_stack(state->regs[c->base]) &&
		   !is_callee_saved_value(arch, state->regs[c->base]) && c->base != arch->link) {
		state->regs[c->base] = value_of(VALUE_BOUNDED, most);
	}
}

struct value state_destination(struct state *state, const struct insn *insn)
{
	return insn->effect_count ? load(state, insn->effects) : state->regs[insn->via];
}
