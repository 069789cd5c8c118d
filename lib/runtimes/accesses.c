/* Propagates constants and offsets from sp through the registers. */
#include "runtimes/accesses.h"

static struct traced sum_of(const struct traced *regs, const struct effect *effect)
{
	struct traced sum = regs[effect->base];

	if (effect->index != REG_ZERO)
		return (struct traced){ 0 };
	sum.number = (int64_t)((uint64_t)sum.number + (uint64_t)effect->number);
	return sum;
}

static void note(access_vec *accesses, struct access access)
{
	if (vec_reserve(accesses, 1))
		accesses->at[accesses->len++] = access;
}

static void apply(struct traced *regs, const struct effect *effect, access_vec *accesses)
{
	const struct traced sum = sum_of(regs, effect);
	struct traced result = { 0 };

	if (effect->operation == OP_SET)
		result = sum;
	if (effect->operation == OP_STORE)
		note(accesses, (struct access){ .kind = ACCESS_STORE,
						.address = sum,
						.stored = regs[effect->reg],
						.size = effect->size });
	if (effect->operation == OP_LOAD ||
	    (effect->operation == OP_COMPARE && effect->reg == REG_UNKNOWN))
		note(accesses,
		     (struct access){ .kind = ACCESS_LOAD, .address = sum, .size = effect->size });
	if (effect->operation == OP_LOAD && sum.origin != FROM_ZERO && sum.origin != FROM_STACK)
		result = (struct traced){ .origin = FROM_FIELD, .field = sum.number };
	if (effect->reg < REG_ZERO && effect_writes(effect, effect->reg))
		regs[effect->reg] = result;
}

access_vec accesses_of(const struct image *image, struct range code)
{
	scoped(disassembly_free) struct disassembly disassembly = disassembly_of(image, code);
	struct traced regs[REG_UNKNOWN + 1] = { [REG_ZERO].origin = FROM_ZERO };
	const struct insn *insn = &disassembly.insn;
	access_vec accesses = { 0 };

	regs[DELTAC_ARCH(image->arch->number, sp)].origin = FROM_STACK;
	for (size_t noted = 0; disassembly_next(&disassembly);) {
		for (size_t i = 0; i < insn->effect_count; i++)
			apply(regs, &insn->effects[i], &accesses);
		for (unsigned int reg = 0; reg < REG_ZERO; reg++)
			if (insn->clobbers >> reg & 1)
				regs[reg] = (struct traced){ 0 };
		if (insn_is_call(insn))
			regs[DELTAC_ARCH(image->arch->number, result)] = (struct traced){ 0 };
		if ((insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP) &&
		    (insn->target < code.start || insn->target >= code.end))
			note(&accesses,
			     (struct access){ .kind = ACCESS_CALL,
					      .address = { FROM_ZERO, (int64_t)insn->target } });
		if (insn->flow == FLOW_CALL_INDIRECT)
			note(&accesses, (struct access){ .kind = ACCESS_INDIRECT_CALL });
		for (; noted < accesses.len; noted++)
			accesses.at[noted].instruction =
				(struct range){ disassembly.vaddr, disassembly.vaddr + insn->size };
	}
	return accesses;
}
