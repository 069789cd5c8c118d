/*
 * Decodes x86-64 with Zydis. Instructions that prologues, epilogues and jump tables use become
 * exact effects; of any other, only the registers and memory that it writes are recorded.
 */
#include <Zydis/Zydis.h>
#include <deltac/rule.h>

#include "arch/x86_64_decode.h"

#define SP DELTAC_X86_64_SP
#define FP DELTAC_X86_64_FP

struct decoded {
	ZydisDecodedInstruction z;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t next; /* the address after the instruction */
	struct insn *insn;
};

/* The DWARF number of the general register that a register is, or is part of. */
static uint8_t number_of(ZydisRegister reg)
{
	if (reg == ZYDIS_REGISTER_NONE)
		return REG_ZERO;
	if (reg < ZYDIS_REGISTER_RAX)
		reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15
		       ? x86_64_register(reg - ZYDIS_REGISTER_RAX)
		       : REG_UNKNOWN;
}

/* The DWARF number of a general register operand of at least min_bits; else REG_UNKNOWN. */
static uint8_t register_in(const ZydisDecodedOperand *operand, unsigned int min_bits)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || operand->size < min_bits ||
	    (operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH))
		return REG_UNKNOWN;
	return number_of(operand->reg.value);
}

static bool is_memory(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
}

static bool is_immediate(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

static struct effect *add_access(struct decoded *d, enum operation operation, uint8_t reg,
				 const ZydisDecodedOperand *memory)
{
	struct effect *effect = insn_add(d->insn, operation, reg, REG_ZERO, memory->mem.disp.value);

	effect->size = MIN(memory->size / 8, UINT8_MAX);
	if (memory->mem.segment == ZYDIS_REGISTER_FS || memory->mem.segment == ZYDIS_REGISTER_GS ||
	    d->z.address_width != 64) {
		effect->base = REG_UNKNOWN;
	} else if (memory->mem.base == ZYDIS_REGISTER_RIP) {
		effect->number = (int64_t)(d->next + effect->number);
	} else {
		effect->base = number_of(memory->mem.base);
		effect->index = number_of(memory->mem.index);
		effect->scale = memory->mem.scale;
	}
	return effect;
}

static enum condition condition_of(ZydisMnemonic mnemonic)
{
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_JNBE:
		return IF_ABOVE;
	case ZYDIS_MNEMONIC_JNB:
		return IF_ABOVE_OR_EQUAL;
	case ZYDIS_MNEMONIC_JB:
		return IF_BELOW;
	case ZYDIS_MNEMONIC_JBE:
		return IF_BELOW_OR_EQUAL;
	case ZYDIS_MNEMONIC_JZ:
		return IF_EQUAL;
	case ZYDIS_MNEMONIC_JNZ:
		return IF_NOT_EQUAL;
	default:
		return IF_OTHER;
	}
}

static void take_transfer(struct decoded *d, enum flow direct, enum flow indirect)
{
	const ZydisDecodedOperand *to = &d->operands[0];

	d->insn->flow = is_immediate(to) ? direct : indirect;
	if (d->z.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		d->insn->flow = FLOW_INVALID;
	else if (is_immediate(to))
		d->insn->target = d->next + to->imm.value.u;
	else if (is_memory(to))
		add_access(d, OP_LOAD, REG_UNKNOWN, to);
	else
		d->insn->via = register_in(to, 64);
}

/*
 * The take_ functions that return a bool say whether they described the instruction fully. If
 * not, take_writes records what it overwrites.
 */

static bool take_move(struct decoded *d)
{
	const ZydisDecodedOperand *to = &d->operands[0], *from = &d->operands[1];
	bool is_signed =
		d->z.mnemonic == ZYDIS_MNEMONIC_MOVSXD || d->z.mnemonic == ZYDIS_MNEMONIC_MOVSX;
	uint8_t reg = register_in(to, is_signed ? 64 : 32);
	struct effect *effect;

	if (is_memory(to)) {
		add_access(d, OP_STORE, register_in(from, 8), to);
	} else if (reg == REG_UNKNOWN) {
		return false;
	} else if (is_memory(from)) {
		add_access(d, OP_LOAD, reg, from)->is_signed = is_signed;
	} else if (is_immediate(from)) {
		insn_add(d->insn, OP_SET, reg, REG_ZERO, from->imm.value.s)->size = to->size / 8;
	} else if (from->size == 64) {
		insn_add(d->insn, OP_SET, reg, register_in(from, 64), 0);
	} else {
		effect = insn_add(d->insn, OP_SET, reg, REG_ZERO, 0);
		effect->index = register_in(from, 8);
		effect->scale = 1;
		effect->index_size = from->size / 8;
		effect->index_is_signed = is_signed;
	}
	return true;
}

static bool take_arithmetic(struct decoded *d)
{
	const ZydisDecodedOperand *to = &d->operands[0], *with = &d->operands[1];
	uint8_t reg = register_in(to, 32), other = register_in(with, 32);
	ZydisMnemonic mnemonic = d->z.mnemonic;
	int sign = mnemonic == ZYDIS_MNEMONIC_SUB ? -1 : 1;
	bool adds = mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB;
	struct effect *effect;

	if (reg == REG_UNKNOWN)
		return false;
	if (reg == other && (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_SUB)) {
		effect = insn_add(d->insn, OP_SET, reg, REG_ZERO, 0);
	} else if (mnemonic == ZYDIS_MNEMONIC_AND && is_immediate(with)) {
		effect = insn_add(d->insn, OP_AND, reg, reg, with->imm.value.s);
	} else if (adds && is_immediate(with)) {
		effect = insn_add(d->insn, OP_SET, reg, reg, sign * with->imm.value.s);
	} else if (adds) {
		effect = insn_add(d->insn, OP_SET, reg, reg, 0);
		effect->index = other;
		effect->scale = sign;
	} else {
		return false;
	}
	effect->size = to->size / 8;
	return true;
}

static bool take_compare(struct decoded *d)
{
	const ZydisDecodedOperand *left = &d->operands[0], *right = &d->operands[1];
	struct effect *effect;

	if (is_memory(left) && is_immediate(right)) {
		add_access(d, OP_COMPARE, REG_UNKNOWN, left)->number2 = (int32_t)right->imm.value.s;
		return true;
	}
	effect = insn_add(d->insn, OP_COMPARE, REG_ZERO, register_in(left, 8),
			  is_immediate(right) ? right->imm.value.s : 0);
	effect->index = is_immediate(right) ? REG_ZERO : register_in(right, 8);
	effect->size = left->size / 8;
	return true;
}

static bool take_pop(struct decoded *d, uint8_t reg)
{
	if (reg == SP || d->z.operand_width != 64)
		return false;
	insn_add(d->insn, OP_LOAD, reg, SP, 0);
	insn_add(d->insn, OP_SET, SP, SP, 8);
	return true;
}

static bool take_data(struct decoded *d)
{
	const ZydisDecodedOperand *first = &d->operands[0];
	struct insn *insn = d->insn;

	switch (d->z.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
		return take_move(d);
	case ZYDIS_MNEMONIC_CDQE:
		insn_add(insn, OP_SET, 0, REG_ZERO, 0);
		insn->effects[0].index = 0;
		insn->effects[0].scale = 1;
		insn->effects[0].index_size = 4;
		insn->effects[0].index_is_signed = true;
		return true;
	case ZYDIS_MNEMONIC_LEA:
		if (first->size >= 32)
			add_access(d, OP_SET, register_in(first, 32), &d->operands[1])->size =
				first->size / 8;
		return first->size >= 32;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_XOR:
		return take_arithmetic(d);
	case ZYDIS_MNEMONIC_CMP:
		return take_compare(d);
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		if (d->z.operand_width != 64)
			return false;
		insn_add(insn, OP_STORE,
			 d->z.mnemonic == ZYDIS_MNEMONIC_PUSH ? register_in(first, 64)
							      : REG_UNKNOWN,
			 SP, -8);
		insn_add(insn, OP_SET, SP, SP, -8);
		return true;
	case ZYDIS_MNEMONIC_POP:
		return take_pop(d, register_in(first, 64));
	case ZYDIS_MNEMONIC_POPFQ:
		return take_pop(d, REG_UNKNOWN);
	case ZYDIS_MNEMONIC_LEAVE:
		insn_add(insn, OP_SET, SP, FP, 0);
		return take_pop(d, FP);
	case ZYDIS_MNEMONIC_OR:
		/* `or $0, (mem)` is a stack probe, and changes nothing. */
		return is_memory(first) && is_immediate(&d->operands[1]) &&
		       !d->operands[1].imm.value.u;
	default:
		return false;
	}
}

static bool take_control(struct decoded *d)
{
	struct insn *insn = d->insn;

	switch (d->z.mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		take_transfer(d, FLOW_CALL, FLOW_CALL_INDIRECT);
		return true;
	case ZYDIS_MNEMONIC_JMP:
		take_transfer(d, FLOW_JUMP, FLOW_JUMP_INDIRECT);
		return true;
	case ZYDIS_MNEMONIC_RET:
		insn->flow =
			d->z.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? FLOW_INVALID : FLOW_RETURN;
		return true;
	case ZYDIS_MNEMONIC_SYSCALL:
		insn->flow = FLOW_SYSCALL;
		insn->clobbers = 1U << 0 | 1U << 2 | 1U << 11; /* rax, rcx, r11 */
		return true;
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_HLT:
		insn->flow = FLOW_TRAP;
		return true;
	case ZYDIS_MNEMONIC_NOP:
		insn->is_padding = true;
		return true;
	case ZYDIS_MNEMONIC_ENDBR64:
		insn->is_landing = true;
		return true;
	default:
		break;
	}
	if (d->z.meta.category == ZYDIS_CATEGORY_COND_BR && is_immediate(&d->operands[0])) {
		take_transfer(d, FLOW_BRANCH, FLOW_INVALID);
		insn->condition = condition_of(d->z.mnemonic);
	} else if (d->z.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
		   d->z.meta.category == ZYDIS_CATEGORY_IO ||
		   d->z.meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
		   d->z.meta.category == ZYDIS_CATEGORY_RET) {
		insn->flow = FLOW_INVALID;
	}
	return false;
}

static void take_writes(struct decoded *d)
{
	d->insn->effect_count = 0;
	for (size_t i = 0; i < d->z.operand_count; i++) {
		const ZydisDecodedOperand *operand = &d->operands[i];
		uint8_t reg = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
				      ? number_of(operand->reg.value)
				      : REG_UNKNOWN;

		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (is_memory(operand) && !d->insn->effect_count)
			add_access(d, OP_STORE, REG_UNKNOWN, operand);
		else if (reg < REG_ZERO)
			d->insn->clobbers |= 1U << reg;
	}
}

void x86_64_decode_fully(const uint8_t *code, size_t size, uint64_t vaddr, struct insn *insn)
{
	const ZydisAccessedFlags *flags;
	ZydisDecoderContext context;
	ZydisDecoder decoder;
	struct decoded d;

	insn->size = 1;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, code, size, &d.z)) ||
	    !ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &d.z, d.operands,
						     d.z.operand_count)))
		return;
	d.insn = insn;
	d.next = vaddr + d.z.length;
	flags = d.z.cpu_flags;
	insn->size = d.z.length;
	insn->flow = FLOW_NEXT;
	insn->uses_pc = d.z.attributes & ZYDIS_ATTRIB_IS_RELATIVE && d.z.length > 4;
	insn->sets_flags =
		flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
	if (!take_control(&d) && !take_data(&d))
		take_writes(&d);
}
