/*
 * Decodes the frequent instructions of x86-64 from the tables of x86_64_opcodes.c, many times as
 * fast as Zydis, and leaves the rest to x86_64_zydis.c. That file defines what the result is.
 */
#include "arch/x86_64_decode.h"

#include <deltac/rule.h>
#include <endian.h>
#include <stddef.h>
#include <string.h>

#include "arch/x86_64_opcodes.h"

#define AX 0
#define DX 1
#define SP DELTAC_X86_64_SP
#define FP DELTAC_X86_64_FP
#define MAX_PREFIXES 3 /* with so few, no instruction here exceeds the limit of 15 bytes */

enum prefix {
	PREFIX_66 = 1,
	PREFIX_F3 = 2,
	PREFIX_F2 = 4,
	PREFIX_CS = 8,
	PREFIX_FS = 16
};
enum rex {
	REX_B = 1,
	REX_X = 2,
	REX_R = 4,
	REX_W = 8
};
enum arithmetic {
	ADD,
	OR,
	ADC,
	SBB,
	AND,
	SUB,
	XOR,
	CMP
};

/* In place of a register's encoding, which is 0 to 15. */
#define MEMORY 16
#define IMMEDIATE 17

/* The functions that take one are all inlined, which keeps it in registers. */
struct encoding {
	const uint8_t *code;
	uint64_t vaddr;
	unsigned int length; /* of the parts that have been read */
	unsigned int prefixes, rex, opcode;
	unsigned int size; /* of the operands, in bytes */
	unsigned int g, e; /* the operands in the ModRM byte */
	unsigned int base, index, scale;
	bool is_relative, has_short_displacement;
	int64_t displacement, immediate;
};

/* Reads a signed number of 0, 1, 2, 4 or 8 bytes. */
static ALWAYS_INLINE int64_t read_number(struct encoding *x, unsigned int size)
{
	unsigned int unused_bits = (64 - 8 * size) % 64;
	uint64_t word;

	memcpy(&word, x->code + x->length, sizeof(word));
	x->length += size;
	return (int64_t)(le64toh(word) << unused_bits) >> unused_bits & -(int64_t)(size != 0);
}

static ALWAYS_INLINE void read_modrm(struct encoding *x)
{
	unsigned int modrm = x->code[x->length++], mod = modrm >> 6, base = modrm & 7;
	unsigned int displacement_size = mod * mod; /* 0, 1 or 4 */

	x->g = (modrm >> 3 & 7) | (x->rex & REX_R) << 1;
	x->e = base | (x->rex & REX_B) << 3;
	if (mod == 3)
		return;
	x->e = MEMORY;
	x->has_short_displacement = mod == 1;
	if (base == 4) {
		unsigned int sib = x->code[x->length++];
		unsigned int index = (sib >> 3 & 7) | (x->rex & REX_X) << 2;

		base = sib & 7;
		x->index = index == 4 ? REG_ZERO : x86_64_register(index);
		x->scale = index == 4 ? 0 : 1 << (sib >> 6);
	}
	x->base = x86_64_register(base | (x->rex & REX_B) << 3);
	if (!mod && base == 5) {
		x->base = REG_ZERO;
		x->is_relative = (modrm & 7) == 5;
		displacement_size = 4;
	}
	x->displacement = read_number(x, displacement_size);
}

/* Without a REX prefix, the byte registers 4 to 7 are ah, ch, dh and bh. */
static ALWAYS_INLINE bool is_high_byte(const struct encoding *x, unsigned int operand,
				       unsigned int size)
{
	return size == 1 && !x->rex && operand >= 4 && operand < 8;
}

/* The register of which an operand is the low bytes, or REG_UNKNOWN. */
static ALWAYS_INLINE uint8_t register_in(const struct encoding *x, unsigned int operand,
					 unsigned int size)
{
	return operand >= MEMORY || is_high_byte(x, operand, size) ? REG_UNKNOWN
								   : x86_64_register(operand);
}

static ALWAYS_INLINE struct effect *add_access(const struct encoding *x, struct insn *insn,
					       enum operation operation, uint8_t reg,
					       unsigned int size)
{
	struct effect *effect = insn_add(insn, operation, reg, x->base, x->displacement);

	effect->size = size;
	if (x->prefixes & PREFIX_FS) {
		effect->base = REG_UNKNOWN;
		return effect;
	}
	effect->index = x->index;
	effect->scale = (int32_t)x->scale;
	if (x->is_relative)
		effect->number = (int64_t)(x->vaddr + x->length + x->displacement);
	return effect;
}

/* The operand gets a value that is not tracked. */
static ALWAYS_INLINE void overwrite(const struct encoding *x, struct insn *insn, unsigned int to)
{
	if (to == MEMORY)
		add_access(x, insn, OP_STORE, REG_UNKNOWN, x->size);
	else
		insn->clobbers = 1U << x86_64_register(is_high_byte(x, to, x->size) ? to - 4 : to);
}

static ALWAYS_INLINE void add_extension(struct insn *insn, uint8_t to, uint8_t from,
					unsigned int from_size, bool is_signed)
{
	struct effect *effect = insn_add(insn, OP_SET, to, REG_ZERO, 0);

	effect->index = from;
	effect->scale = 1;
	effect->index_size = from_size;
	effect->index_is_signed = is_signed;
}

static ALWAYS_INLINE void take_move(const struct encoding *x, struct insn *insn, unsigned int to,
				    unsigned int from, unsigned int from_size, bool is_signed)
{
	if (to == MEMORY)
		add_access(x, insn, OP_STORE, register_in(x, from, from_size), x->size);
	else if (x->size < (is_signed ? 8 : 4))
		overwrite(x, insn, to);
	else if (from == MEMORY)
		add_access(x, insn, OP_LOAD, x86_64_register(to), from_size)->is_signed = is_signed;
	else if (from == IMMEDIATE)
		insn_add(insn, OP_SET, x86_64_register(to), REG_ZERO, x->immediate)->size = x->size;
	else if (from_size == 8)
		insn_add(insn, OP_SET, x86_64_register(to), x86_64_register(from), 0);
	else
		add_extension(insn, x86_64_register(to), register_in(x, from, from_size), from_size,
			      is_signed);
}

static ALWAYS_INLINE void take_compare(const struct encoding *x, struct insn *insn,
				       unsigned int left, unsigned int right)
{
	struct effect *effect;

	if (left == MEMORY && right == IMMEDIATE) {
		add_access(x, insn, OP_COMPARE, REG_UNKNOWN, x->size)->number2 =
			(int32_t)x->immediate;
		return;
	}
	effect = insn_add(insn, OP_COMPARE, REG_ZERO, register_in(x, left, x->size), x->immediate);
	effect->index = right == IMMEDIATE ? REG_ZERO : register_in(x, right, x->size);
	effect->size = x->size;
}

static ALWAYS_INLINE void take_arithmetic(const struct encoding *x, struct insn *insn,
					  enum arithmetic kind, unsigned int to, unsigned int with)
{
	uint8_t reg = x->size < 4 ? REG_UNKNOWN : register_in(x, to, x->size);
	bool adds = reg != REG_UNKNOWN && (kind == ADD || kind == SUB);
	int sign = kind == SUB ? -1 : 1;

	if (kind == CMP) {
		take_compare(x, insn, to, with);
	} else if (reg != REG_UNKNOWN && to == with && (kind == XOR || kind == SUB)) {
		insn_add(insn, OP_SET, reg, REG_ZERO, 0)->size = x->size;
	} else if (adds && with == IMMEDIATE) {
		insn_add(insn, OP_SET, reg, reg, sign * x->immediate)->size = x->size;
	} else if (adds) {
		struct effect *effect = insn_add(insn, OP_SET, reg, reg, 0);

		effect->index = register_in(x, with, x->size);
		effect->scale = sign;
		effect->size = x->size;
	} else if (reg != REG_UNKNOWN && kind == AND && with == IMMEDIATE) {
		insn_add(insn, OP_AND, reg, reg, x->immediate)->size = x->size;
	} else if (kind != OR || to != MEMORY || with != IMMEDIATE || x->immediate) {
		/* That leaves out `or $0, (mem)`, a stack probe. */
		overwrite(x, insn, to);
	}
}

static ALWAYS_INLINE void take_push(struct insn *insn, uint8_t reg)
{
	insn_add(insn, OP_STORE, reg, SP, -8);
	insn_add(insn, OP_SET, SP, SP, -8);
}

static ALWAYS_INLINE void take_pop(struct insn *insn, uint8_t reg)
{
	insn_add(insn, OP_LOAD, reg, SP, 0);
	insn_add(insn, OP_SET, SP, SP, 8);
}

static ALWAYS_INLINE void take_target(struct encoding *x, struct insn *insn)
{
	insn->target = x->vaddr + x->length + x->immediate;
	x->is_relative = true;
}

static ALWAYS_INLINE bool finish(const struct encoding *x, struct insn *insn, enum flow flow,
				 bool sets_flags)
{
	insn->size = x->length;
	insn->flow = flow;
	insn->sets_flags = sets_flags;
	insn->uses_pc = x->is_relative && x->length > 4;
	return true;
}

static ALWAYS_INLINE bool take_group_3(struct encoding *x, struct insn *insn)
{
	enum {
		TEST,
		TEST_ALIAS,
		NOT,
		NEG
	} kind = x->g & 7;

	if (kind <= TEST_ALIAS)
		x->length += MIN(x->size, 4);
	else if (kind <= NEG)
		overwrite(x, insn, x->e);
	else
		insn->clobbers = 1U << AX | (x->size > 1) << DX;
	return finish(x, insn, FLOW_NEXT, kind != NOT);
}

static ALWAYS_INLINE bool take_group_5(const struct encoding *x, struct insn *insn)
{
	enum {
		INC,
		DEC,
		CALL,
		JMP = 4,
		PUSH = 6
	} kind = x->g & 7;

	if (kind <= DEC) {
		overwrite(x, insn, x->e);
		return finish(x, insn, FLOW_NEXT, true);
	}
	if (kind == PUSH) {
		take_push(insn, register_in(x, x->e, 8));
		return finish(x, insn, FLOW_NEXT, false);
	}
	if (kind != CALL && kind != JMP)
		return false;
	if (x->e == MEMORY)
		add_access(x, insn, OP_LOAD, REG_UNKNOWN, 8);
	else
		insn->via = x86_64_register(x->e);
	return finish(x, insn, kind == CALL ? FLOW_CALL_INDIRECT : FLOW_JUMP_INDIRECT, false);
}

/* What selects an SSE or AVX instruction, beside its opcode. */
struct vector_form {
	unsigned int map, prefix;
	unsigned int encoding; /* AS_SSE, or one of the traits for VEX and EVEX */
	unsigned int bytes;    /* of a vector */
	bool has_vvvv;
};

static ALWAYS_INLINE bool read_sse(struct encoding *x, struct vector_form *form)
{
	*form = (struct vector_form){ MAP_0F, MIN(x->prefixes, WITH_F2), AS_SSE, 16, false };
	x->opcode -= TWO_BYTE;
	if (x->opcode == 0x38 || x->opcode == 0x3a) {
		form->map = x->opcode == 0x38 ? MAP_0F38 : MAP_0F3A;
		x->opcode = x->code[x->length++];
	}
	return x->prefixes <= PREFIX_F3 || x->prefixes == PREFIX_F2;
}

/* A VEX prefix holds R, X, B and vvvv inverted. */
static ALWAYS_INLINE bool read_vex(struct encoding *x, struct vector_form *form)
{
	bool is_long = x->opcode == 0xc4, is_first = x->length == 1;
	unsigned int first = x->code[x->length], last = x->code[x->length + is_long];

	*form = (struct vector_form){ is_long ? (first & 31) - 1 : MAP_0F, last & 3,
				      last & 4 ? AS_VEX_256 : AS_VEX_128, last & 4 ? 32 : 16,
				      ~last >> 3 & 15 };
	x->rex = is_long ? (~first >> 5 & 7) | (last >> 4 & REX_W) : ~first >> 5 & REX_R;
	x->length += 1 + is_long;
	x->opcode = x->code[x->length++];
	return is_first && form->map < VECTOR_MAPS;
}

/* The three bytes after 62 are RXBR'0mmm, Wvvvv1pp and zLLbV'aaa. */
static ALWAYS_INLINE bool read_evex(struct encoding *x, struct vector_form *form)
{
	const uint8_t *p = x->code + x->length;
	unsigned int width = p[2] >> 5 & 3;

	*form = (struct vector_form){ (p[0] & 15) - 1, p[1] & 3, AS_EVEX_128 << width, 16 << width,
				      ~p[1] >> 3 & 15 || ~p[2] & 8 };
	x->rex = ~p[0] >> 5 & 7;
	x->opcode = p[3];
	x->length += 4;
	return p == x->code + 1 && form->map < VECTOR_MAPS && (p[1] & 0x84) == 4 &&
	       !(p[2] & 0x97) && width < 3;
}

/* In the opcodes 0f 71 to 0f 73, ModRM.reg selects one of a few shifts. */
static ALWAYS_INLINE bool is_undefined_shift(const struct encoding *x,
					     const struct vector_form *form)
{
	unsigned int defined = x->opcode != 0x73	      ? 0x54
			       : form->encoding < AS_EVEX_128 ? 0xcc
							      : 0x88;

	return form->map == MAP_0F && x->opcode - 0x71 < 3 && !(defined >> (x->g & 7) & 1);
}

static ALWAYS_INLINE bool take_vector(struct encoding *x, struct insn *insn)
{
	struct vector_form form;
	uint32_t traits, refusals, stored;

	if (!(x->opcode >= TWO_BYTE ? read_sse(x, &form)
	      : x->opcode == 0x62   ? read_evex(x, &form)
				    : read_vex(x, &form)))
		return false;
	traits = x86_64_vector_opcodes[form.map][form.prefix][x->opcode];
	read_modrm(x);
	refusals = (form.has_vvvv ? NO_VVVV : 0) | (x->rex & REX_W ? NO_W : NEEDS_W) |
		   (x->e == MEMORY ? NO_MEMORY : NO_REGISTER);
	if (!(traits & form.encoding) || traits & refusals || is_undefined_shift(x, &form))
		return false;
	x->length += !!(traits & VECTOR_IMMEDIATE);
	stored = traits & STORES_VECTOR ? form.bytes : traits >> STORES_SHIFT;
	/* EVEX counts a displacement of one byte in operands. */
	if (form.encoding >= AS_EVEX_128 && x->has_short_displacement)
		x->displacement *= stored;
	if (stored && x->e == MEMORY)
		add_access(x, insn, OP_STORE, REG_UNKNOWN, stored);
	else if (traits & WRITES_G || (traits & WRITES_E && x->e != MEMORY))
		insn->clobbers = 1U << x86_64_register(traits & WRITES_G ? x->g : x->e);
	return finish(x, insn, FLOW_NEXT, traits & VECTOR_SETS_FLAGS);
}

static ALWAYS_INLINE void read_opcode(struct encoding *x)
{
	static const uint8_t prefixes[256] = { [0x66] = PREFIX_66,
					       [0xf3] = PREFIX_F3,
					       [0xf2] = PREFIX_F2,
					       [0x2e] = PREFIX_CS,
					       [0x64] = PREFIX_FS };
	bool has_rex;

	while (prefixes[x->code[x->length]] && x->length < MAX_PREFIXES)
		x->prefixes |= prefixes[x->code[x->length++]];
	has_rex = x->code[x->length] >> 4 == 4;
	x->rex = x->code[x->length] & -(unsigned int)has_rex;
	x->length += has_rex;
	x->opcode = x->code[x->length++];
	if (x->opcode == 0x0f)
		x->opcode = TWO_BYTE + x->code[x->length++];
}

/* Do the prefixes do no more than narrow the operands, or choose the segment of one? */
static ALWAYS_INLINE bool has_plain_prefixes(const struct encoding *x, struct opcode op)
{
	if (op.form == FORM_ENDBR)
		return x->prefixes == PREFIX_F3;
	return !(x->prefixes & (PREFIX_F2 | PREFIX_F3)) &&
	       (!(x->prefixes & PREFIX_66) || op.traits & TAKES_16_BITS) &&
	       (!(x->prefixes & PREFIX_FS) || op.form != FORM_LEA);
}

/* Reads what follows the opcode. Traits that a caller gives as constants save branches. */
static ALWAYS_INLINE void read_operands(struct encoding *x, unsigned int traits)
{
	x->size = traits & ON_BYTES ? 1 : x->rex & REX_W ? 8 : x->prefixes & PREFIX_66 ? 2 : 4;
	if (traits & HAS_MODRM)
		read_modrm(x);
	if (traits & (IMMEDIATE_8 | IMMEDIATE_32))
		x->immediate = read_number(x, traits & IMMEDIATE_8 ? 1 : MIN(x->size, 4));
}

/* The register in the low bits of the opcode. */
static ALWAYS_INLINE unsigned int opcode_register(const struct encoding *x)
{
	return (x->opcode & 7) | (x->rex & REX_B) << 3;
}

static ALWAYS_INLINE bool take_instruction(const uint8_t *code, uint64_t vaddr, struct insn *insn)
{
	static const uint8_t conditions[16] = {
		[2] = IF_BELOW,	    [3] = IF_ABOVE_OR_EQUAL, [4] = IF_EQUAL,
		[5] = IF_NOT_EQUAL, [6] = IF_BELOW_OR_EQUAL, [7] = IF_ABOVE,
	};
	struct encoding encoding = { .code = code, .vaddr = vaddr, .index = REG_ZERO },
			*x = &encoding;
	struct opcode op;

	/* It is 0 already. Knowing that, the compiler gives each effect a fixed place. */
	insn->effect_count = 0;
	read_opcode(x);
	op = x86_64_opcodes[x->opcode];
	if (x->prefixes && op.form != FORM_VECTOR && !has_plain_prefixes(x, op))
		return false;
	switch (op.form) {
	case FORM_VECTOR:
		return take_vector(x, insn);
	case FORM_ARITHMETIC_E_G:
		read_operands(x, HAS_MODRM | (op.traits & ON_BYTES));
		take_arithmetic(x, insn, x->opcode >> 3, x->e, x->g);
		break;
	case FORM_ARITHMETIC_G_E:
		read_operands(x, HAS_MODRM | (op.traits & ON_BYTES));
		take_arithmetic(x, insn, x->opcode >> 3, x->g, x->e);
		break;
	case FORM_ARITHMETIC_E_I:
		read_operands(x, op.traits);
		take_arithmetic(x, insn, x->g & 7, x->e, IMMEDIATE);
		break;
	case FORM_ARITHMETIC_AX_I:
		read_operands(x, op.traits);
		take_arithmetic(x, insn, x->opcode >> 3, AX, IMMEDIATE);
		break;
	case FORM_MOVE_E_G:
		read_operands(x, HAS_MODRM | (op.traits & ON_BYTES));
		take_move(x, insn, x->e, x->g, x->size, false);
		break;
	case FORM_MOVE_G_E:
		read_operands(x, HAS_MODRM | (op.traits & ON_BYTES));
		take_move(x, insn, x->g, x->e, x->size, false);
		break;
	case FORM_MOVE_E_I:
		read_operands(x, op.traits);
		if (x->g & 7)
			return false;
		take_move(x, insn, x->e, IMMEDIATE, x->size, false);
		break;
	case FORM_MOVE_REGISTER_I:
		read_operands(x, op.traits & ON_BYTES);
		x->immediate = read_number(x, x->size);
		take_move(x, insn, opcode_register(x), IMMEDIATE, x->size, false);
		break;
	case FORM_EXTEND:
		read_operands(x, HAS_MODRM);
		take_move(x, insn, x->g, x->e, x->opcode < TWO_BYTE ? 4 : 1 + (x->opcode & 1),
			  x->opcode < TWO_BYTE || x->opcode & 8);
		break;
	case FORM_EXTEND_AX:
		if (x->rex & REX_W)
			add_extension(insn, AX, AX, 4, true);
		else
			insn->clobbers = 1U << AX;
		break;
	case FORM_LEA:
		read_operands(x, HAS_MODRM);
		if (x->e != MEMORY)
			return false;
		add_access(x, insn, OP_SET, x86_64_register(x->g), x->size);
		break;
	case FORM_PUSH:
		take_push(insn, x86_64_register(opcode_register(x)));
		break;
	case FORM_PUSH_I:
		read_operands(x, op.traits);
		take_push(insn, REG_UNKNOWN);
		break;
	case FORM_POP:
		if (x86_64_register(opcode_register(x)) == SP)
			return false;
		take_pop(insn, x86_64_register(opcode_register(x)));
		break;
	case FORM_LEAVE:
		insn_add(insn, OP_SET, SP, FP, 0);
		take_pop(insn, FP);
		break;
	case FORM_WRITES_NOTHING:
		read_operands(x, op.traits);
		break;
	case FORM_WRITES_E:
		read_operands(x, op.traits);
		overwrite(x, insn, x->e);
		break;
	case FORM_WRITES_G:
		read_operands(x, op.traits);
		overwrite(x, insn, x->g);
		break;
	case FORM_WRITES_DX:
		insn->clobbers = 1U << DX;
		break;
	case FORM_GROUP_3:
		read_operands(x, HAS_MODRM | (op.traits & ON_BYTES));
		return take_group_3(x, insn);
	case FORM_GROUP_5:
		read_operands(x, HAS_MODRM);
		return take_group_5(x, insn);
	case FORM_BRANCH:
		x->immediate = read_number(x, op.traits & IMMEDIATE_8 ? 1 : 4);
		take_target(x, insn);
		insn->condition = conditions[x->opcode & 15];
		return finish(x, insn, FLOW_BRANCH, false);
	case FORM_JUMP:
	case FORM_CALL:
		x->immediate = read_number(x, op.traits & IMMEDIATE_8 ? 1 : 4);
		take_target(x, insn);
		return finish(x, insn, op.form == FORM_CALL ? FLOW_CALL : FLOW_JUMP, false);
	case FORM_RETURN:
		return finish(x, insn, FLOW_RETURN, false);
	case FORM_NOP:
		/* With REX.B it is an exchange with r8. */
		if (x->rex)
			return false;
		insn->is_padding = true;
		break;
	case FORM_LONG_NOP:
		read_modrm(x);
		insn->is_padding = true;
		break;
	case FORM_ENDBR:
		if (!x->prefixes || x->code[x->length++] != 0xfa)
			return false;
		insn->is_landing = true;
		break;
	default:
		return false;
	}
	return finish(x, insn, FLOW_NEXT, op.traits & SETS_FLAGS);
}

bool x86_64_decode_quickly(const uint8_t *code, uint64_t vaddr, struct insn *insn)
{
	return take_instruction(code, vaddr, insn);
}

/* Near the end of the code, the quick decoder gets a copy that it cannot overrun. */
static NOINLINE void decode_copy(const uint8_t *code, size_t size, uint64_t vaddr,
				 struct insn *insn)
{
	uint8_t copy[X86_64_QUICK_BYTES] = { 0 };
	struct insn decoded = { .via = REG_UNKNOWN };

	if (size)
		memcpy(copy, code, size);
	if (x86_64_decode_quickly(copy, vaddr, &decoded) && decoded.size <= size)
		*insn = decoded;
	else
		x86_64_decode_fully(code, size, vaddr, insn);
}

void decode_x86_64(const uint8_t *code, size_t size, uint64_t vaddr, struct insn *insn)
{
	if (size < X86_64_QUICK_BYTES)
		decode_copy(code, size, vaddr, insn);
	else if (!take_instruction(code, vaddr, insn))
		x86_64_decode_fully(code, X86_64_QUICK_BYTES, vaddr, insn);
}
