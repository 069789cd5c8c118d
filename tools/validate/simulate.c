/*
 * Evaluates libdw's rows and deltac's rules on the simulated thread. Its DWARF expression
 * evaluator is deliberately separate from the compiler's, so that they cannot share a bug.
 */
#include "validate/simulate.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#define STACK_DEPTH 64

struct thread {
	const struct arch *arch;
	uint64_t pc;
	struct unwound *result;
};

static struct outcome number(uint64_t value)
{
	return (struct outcome){ OUTCOME_NUMBER, value };
}

static uint64_t register_value(uint64_t reg)
{
	return XXH3_64bits_withSeed(&reg, sizeof(reg), 1);
}

static uint64_t memory_value(uint64_t address)
{
	return XXH3_64bits(&address, sizeof(address));
}

static uint64_t read_register(const struct thread *thread, uint64_t reg)
{
	thread->result->uses_pc |= reg == thread->arch->pc;
	return reg == thread->arch->pc ? thread->pc : register_value(reg);
}

/* If the operation pushes a value and pops none, computes that value. Otherwise false. */
static bool operand_of(const struct thread *thread, const Dwarf_Op *op, uint64_t *value)
{
	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		*value = op->atom - DW_OP_lit0;
		return true;
	case DW_OP_const1u ... DW_OP_consts:
		*value = op->number;
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		*value = read_register(thread, op->atom - DW_OP_breg0) + op->number;
		return true;
	case DW_OP_bregx:
		*value = read_register(thread, op->number) + op->number2;
		return true;
	case DW_OP_call_frame_cfa:
		*value = thread->result->cfa.number;
		return true;
	default:
		return false;
	}
}

static bool apply_binary(uint8_t atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_shl:
		*left = right < 64 ? *left << right : 0;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

/*
 * Performs DW_OP_dup, over, pick, swap or rot. False for any other, or if the stack does not
 * allow it.
 */
static bool rearrange(const Dwarf_Op *op, uint64_t *stack, size_t *depth)
{
	size_t back = op->atom == DW_OP_pick ? op->number : op->atom == DW_OP_over;
	size_t moved = op->atom == DW_OP_rot ? 3 : 2;
	uint64_t top;

	switch (op->atom) {
	case DW_OP_dup:
	case DW_OP_over:
	case DW_OP_pick:
		if (back >= *depth || *depth == STACK_DEPTH)
			return false;
		stack[*depth] = stack[*depth - 1 - back];
		++*depth;
		return true;
	case DW_OP_swap:
	case DW_OP_rot:
		if (*depth < moved)
			return false;
		top = stack[*depth - 1];
		for (size_t i = 1; i < moved; i++)
			stack[*depth - i] = stack[*depth - i - 1];
		stack[*depth - moved] = top;
		return true;
	default:
		return false;
	}
}

static struct outcome evaluate(const struct thread *thread, const Dwarf_Op *ops, size_t count)
{
	const struct outcome unknown = { OUTCOME_UNKNOWN, 0 };
	uint64_t stack[STACK_DEPTH];
	size_t depth = 0;

	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (op->atom == DW_OP_nop || rearrange(op, stack, &depth))
			continue;
		if (depth < STACK_DEPTH && operand_of(thread, op, &stack[depth]))
			depth++;
		else if (depth && op->atom == DW_OP_plus_uconst)
			stack[depth - 1] += op->number;
		else if (depth && op->atom == DW_OP_neg)
			stack[depth - 1] = -stack[depth - 1];
		else if (depth && (op->atom == DW_OP_deref ||
				   (op->atom == DW_OP_deref_size && op->number == 8)))
			stack[depth - 1] = memory_value(stack[depth - 1]);
		else if ((depth && op->atom == DW_OP_drop) ||
			 (depth >= 2 &&
			  apply_binary(op->atom, &stack[depth - 2], stack[depth - 1])))
			depth--;
		else
			return unknown;
	}
	return depth ? number(stack[depth - 1]) : unknown;
}

/* How libdw says that a register is saved. */
struct location {
	enum {
		LOCATION_ERROR,
		LOCATION_UNDEFINED,
		LOCATION_SAME,
		LOCATION_REGISTER,
		LOCATION_AT_CFA,
		LOCATION_AT,
		LOCATION_VALUE,
	} kind;
	Dwarf_Op memory[3];
	Dwarf_Op *ops;
	size_t count;
	int64_t number; /* the register or the offset */
};

static void locate(Dwarf_Frame *frame, int reg, struct location *at)
{
	at->number = 0;
	if (dwarf_frame_register(frame, reg, at->memory, &at->ops, &at->count) != 0) {
		at->kind = LOCATION_ERROR;
	} else if (!at->count) {
		at->kind = at->ops ? LOCATION_UNDEFINED : LOCATION_SAME;
	} else if (at->ops[at->count - 1].atom == DW_OP_stack_value) {
		at->kind = LOCATION_VALUE;
	} else if (at->ops != at->memory) {
		at->kind = LOCATION_AT;
	} else {
		at->kind = at->ops[0].atom == DW_OP_regx ? LOCATION_REGISTER : LOCATION_AT_CFA;
		at->number = (int64_t)at->ops[at->count - 1].number;
	}
}

static struct outcome recover(const struct thread *thread, Dwarf_Frame *frame, uint32_t reg,
			      bool *is_plain)
{
	struct outcome outcome = { OUTCOME_UNKNOWN, 0 };
	struct location at;

	locate(frame, (int)reg, &at);
	*is_plain &= at.kind == LOCATION_AT_CFA
			     ? fits_s32(at.number)
			     : at.kind == LOCATION_SAME && reg != thread->arch->pc &&
				       arch_has_register(thread->arch, reg);
	if (at.kind == LOCATION_UNDEFINED) {
		outcome.kind = OUTCOME_UNDEFINED;
	} else if (at.kind == LOCATION_SAME || at.kind == LOCATION_REGISTER) {
		outcome = number(register_value(at.kind == LOCATION_SAME ? reg : at.number));
	} else if (at.kind == LOCATION_VALUE) {
		outcome = evaluate(thread, at.ops, at.count - 1);
	} else if (at.kind != LOCATION_ERROR) {
		outcome = evaluate(thread, at.ops, at.count);
		outcome.number = memory_value(outcome.number);
	}
	return outcome;
}

static bool is_register_and_offset(const struct arch *arch, const Dwarf_Op *ops, size_t count)
{
	return count == 1 && ops->atom == DW_OP_bregx && arch_has_register(arch, ops->number) &&
	       fits_s32((int64_t)ops->number2);
}

struct unwound simulate_libdw(const struct arch *arch, Dwarf_Frame *frame, uint64_t pc)
{
	struct unwound result = { 0 };
	struct thread thread = { arch, pc, &result };
	int ra_column = dwarf_frame_info(frame, NULL, NULL, &result.marked_signal);
	bool ignored = false;
	struct location sp;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) == 0 && count) {
		result.cfa = evaluate(&thread, ops, count);
		/* A CFA below sp is impossible, so the compiler may call it unsupported. */
		result.is_plain = is_register_and_offset(arch, ops, count) &&
				  (ops->number != arch->sp || (int64_t)ops->number2 >= 0);
	}
	result.ra = recover(&thread, frame, ra_column, &result.is_plain);
	result.fp = recover(&thread, frame, arch->fp, &result.is_plain);
	result.sp = recover(&thread, frame, arch->sp, &ignored);
	if (arch->extra != ARCH_NO_REGISTER)
		result.extra = recover(&thread, frame, arch->extra, &ignored);
	/* No rule for the stack pointer means that it is the CFA. */
	locate(frame, (int)arch->sp, &sp);
	if (sp.kind == LOCATION_UNDEFINED || sp.kind == LOCATION_SAME)
		result.sp = result.cfa;
	/* The compiler need not notice that a register or expression for sp equals the CFA. */
	result.is_plain &= result.sp.number == result.cfa.number && sp.kind != LOCATION_REGISTER &&
			   (sp.kind != LOCATION_VALUE || sp.ops == sp.memory);
	/*
	 * Some CIEs name a return address column other than the link register. libdw takes such a
	 * register to be undefined by default, so its "undefined" proves nothing.
	 */
	if (result.ra.kind == OUTCOME_UNDEFINED && (uint32_t)ra_column != arch->link &&
	    arch_has_register(arch, ra_column))
		result.ra.kind = OUTCOME_UNKNOWN;
	return result;
}

static struct outcome follow(struct deltac_saved saved, uint32_t reg, uint64_t cfa)
{
	switch (saved.place) {
	case DELTAC_SAME:
		return number(register_value(reg));
	case DELTAC_UNDEFINED:
		return (struct outcome){ OUTCOME_UNDEFINED, 0 };
	case DELTAC_AT_CFA:
		return number(memory_value(cfa + saved.offset));
	case DELTAC_AT_REG:
		return number(memory_value(register_value(saved.reg) + saved.offset));
	case DELTAC_IN_REG:
		return number(register_value(saved.reg));
	default:
		return (struct outcome){ OUTCOME_UNKNOWN, 0 };
	}
}

struct unwound simulate_rule(const struct arch *arch, const struct deltac_rule *rule, uint64_t pc)
{
	struct deltac_rule plain = *rule;
	uint64_t cfa;

	if (rule->kind == DELTAC_PLT) {
		plain = rule_at_entry(arch, rule->source);
		plain.cfa.offset += pc % 16 >= 11 ? 8 : 0;
	}
	cfa = register_value(plain.cfa.reg) + plain.cfa.offset +
	      register_value(plain.cfa.index) * plain.cfa.scale;
	if (plain.cfa.form == DELTAC_CFA_LOADED)
		cfa = memory_value(cfa) + plain.cfa.addend;
	return (struct unwound){
		.cfa = number(cfa),
		.sp = number(cfa),
		.ra = follow(plain.ra, 0, cfa),
		.fp = follow(plain.fp, arch->fp, cfa),
		.extra = follow(plain.extra, arch->extra, cfa),
		.uses_pc = rule->kind == DELTAC_PLT,
	};
}

bool is_signal_cfa(const struct arch *arch, struct outcome cfa)
{
	return cfa.number == memory_value(register_value(arch->sp) + arch->signal_sp_offset);
}

static struct rule_text describe_location(const struct arch *arch, Dwarf_Frame *frame, int reg)
{
	struct rule_text other = { "expression" };
	struct location at;

	locate(frame, reg, &at);
	if (at.kind == LOCATION_SAME && (uint32_t)reg == arch->link)
		return saved_format(arch, saved_in_reg(reg));
	if (at.kind == LOCATION_SAME || at.kind == LOCATION_UNDEFINED)
		return saved_format(
			arch, saved_as(at.kind == LOCATION_SAME ? DELTAC_SAME : DELTAC_UNDEFINED));
	if (at.kind == LOCATION_REGISTER && arch_has_register(arch, at.number))
		return saved_format(arch, saved_in_reg(at.number));
	if (at.kind == LOCATION_AT_CFA && fits_s32(at.number))
		return saved_format(arch, saved_at_cfa((int32_t)at.number));
	return other;
}

struct rule_text describe_libdw(const struct arch *arch, Dwarf_Frame *frame)
{
	int ra_column = dwarf_frame_info(frame, NULL, NULL, NULL);
	char cfa[32] = "expression";
	struct rule_text out;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) == 0 && is_register_and_offset(arch, ops, count))
		snprintf(cfa, sizeof(cfa), "%s%+d", arch->registers[ops->number],
			 (int)ops->number2);
	snprintf(out.text, sizeof(out.text), "cfa=%s ra=%.24s fp=%.24s", cfa,
		 describe_location(arch, frame, ra_column).text,
		 describe_location(arch, frame, (int)arch->fp).text);
	return out;
}
