/*
 * The constant tables of the quick x86-64 decoder. An opcode that they leave out is decoded by
 * Zydis, so they need only what is frequent. Operands have the letters of Intel's opcode maps: E is
 * the register or memory in ModRM.rm, G the register in ModRM.reg, and I an immediate.
 */
#ifndef ARCH_X86_64_OPCODES_H
#define ARCH_X86_64_OPCODES_H

#include <stdint.h>

enum form {
	FORM_RARE,
	FORM_VECTOR, /* see x86_64_vector_opcodes */
	/* add, or, adc, sbb, and, sub, xor and cmp */
	FORM_ARITHMETIC_E_G,
	FORM_ARITHMETIC_G_E,
	FORM_ARITHMETIC_E_I,
	FORM_ARITHMETIC_AX_I,
	FORM_MOVE_E_G,
	FORM_MOVE_G_E,
	FORM_MOVE_E_I,
	FORM_MOVE_REGISTER_I,
	FORM_EXTEND, /* movzx, movsx and movsxd */
	FORM_EXTEND_AX,
	FORM_LEA,
	FORM_PUSH,
	FORM_PUSH_I,
	FORM_POP,
	FORM_LEAVE,
	FORM_WRITES_NOTHING,
	FORM_WRITES_E,
	FORM_WRITES_G,
	FORM_WRITES_DX,
	FORM_GROUP_3, /* test, not, neg, mul and div */
	FORM_GROUP_5, /* inc, dec, call, jmp and push */
	FORM_BRANCH,
	FORM_JUMP,
	FORM_CALL,
	FORM_RETURN,
	FORM_NOP,
	FORM_LONG_NOP,
	FORM_ENDBR,
};

enum opcode_trait {
	HAS_MODRM = 1,
	ON_BYTES = 2, /* its operands are 8 bits wide */
	SETS_FLAGS = 4,
	IMMEDIATE_8 = 8,
	IMMEDIATE_32 = 16,  /* 16 bits with an operand-size prefix */
	TAKES_16_BITS = 32, /* that prefix does no more than narrow its operands */
};

struct opcode {
	uint8_t form, traits;
};

#define TWO_BYTE 0x100 /* added to the opcode after the escape 0f */

extern const struct opcode x86_64_opcodes[2 * TWO_BYTE];

/* The encodings in which an SSE or AVX opcode is valid, and what it writes beside vectors. */
enum vector_trait {
	AS_SSE = 1 << 0,
	AS_VEX_128 = 1 << 1,
	AS_VEX_256 = 1 << 2,
	NO_VVVV = 1 << 3, /* VEX.vvvv names no operand */
	NO_W = 1 << 4,
	NO_MEMORY = 1 << 5,
	NO_REGISTER = 1 << 6,
	VECTOR_IMMEDIATE = 1 << 7,
	VECTOR_SETS_FLAGS = 1 << 8,
	WRITES_G = 1 << 9,
	WRITES_E = 1 << 10,	 /* also where E is a register, which is then a general one */
	STORES_VECTOR = 1 << 11, /* as many bytes as the vector has */
	NEEDS_W = 1 << 12,
	/* EVEX is decoded only with W clear, and without masking, broadcast or rounding. */
	AS_EVEX_128 = 1 << 13,
	AS_EVEX_256 = 1 << 14,
	AS_EVEX_512 = 1 << 15,
};

/* It stores so many bytes if E is memory. */
#define STORES_SHIFT 16
#define STORES(bytes) ((bytes) << STORES_SHIFT)

/* In the order of VEX.pp, and of VEX.mmmmm from 1. */
enum vector_prefix {
	WITH_NONE,
	WITH_66,
	WITH_F3,
	WITH_F2,
	VECTOR_PREFIXES
};
enum vector_map {
	MAP_0F,
	MAP_0F38,
	MAP_0F3A,
	VECTOR_MAPS
};

extern const uint32_t x86_64_vector_opcodes[VECTOR_MAPS][VECTOR_PREFIXES][256];

#endif
