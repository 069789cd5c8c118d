/* Sums with an index register, which is how jump tables are read. */
#include "infer/values.h"

#define MAX_TABLE_ENTRIES 4096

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

struct value indexed_sum_of(struct state *state, const struct effect *e)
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
		return UNKNOWN_VALUE;
	return add_offset(base, offset + (uint64_t)index.number * e->scale);
}

/*
 * A load from a constant address plus a bounded index reads a jump table. The state describes
 * one table at a time, so entries of an earlier one are forgotten.
 */
struct value load_entry(struct state *state, const struct effect *e)
{
	struct value base = state->regs[e->base], index = index_of(state, e);

	if (e->scale == 1 && base.kind == VALUE_BOUNDED) {
		struct value bounded = base;

		base = index;
		index = bounded;
	}
	if (base.kind != VALUE_CONSTANT || index.kind != VALUE_BOUNDED ||
	    !effect_loads_element(e) || index.number >= MAX_TABLE_ENTRIES)
		return UNKNOWN_VALUE;
	for (int reg = 0; reg < ARCH_REGISTERS; reg++)
		if (state->regs[reg].kind == VALUE_TABLE)
			state->regs[reg] = UNKNOWN_VALUE;
	state->table = (struct jump_table){ base.number + (uint64_t)e->number, index.number + 1,
					    e->size, 1, e->is_signed };
	return value_of(VALUE_TABLE, 0);
}
