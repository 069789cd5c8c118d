/*
 * Decodes machine instructions into a form that is the same for every architecture: what they
 * do to control flow, general registers and memory. Nothing here allocates.
 */
#ifndef ARCH_DECODE_H
#define ARCH_DECODE_H

#include <stddef.h>
#include <string.h>

#include "arch/arch.h"
#include "base/util.h"

enum flow {
	FLOW_INVALID, /* the bytes do not decode, or user code has no such instruction */
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_BRANCH, /* conditional */
	FLOW_CALL,
	FLOW_CALL_INDIRECT,
	FLOW_JUMP_INDIRECT,
	FLOW_RETURN,
	FLOW_SYSCALL,
	FLOW_TRAP,
};

/* When a branch is taken; only the unsigned comparisons that guard jump tables are told apart. */
enum condition {
	IF_OTHER,
	IF_ABOVE,
	IF_ABOVE_OR_EQUAL,
	IF_BELOW,
	IF_BELOW_OR_EQUAL,
	IF_EQUAL,
	IF_NOT_EQUAL,
};

/* Registers have their DWARF numbers; these two stand for operands that have none. */
#define REG_ZERO 32    /* no register, or one that always reads as 0 */
#define REG_UNKNOWN 33 /* a value that is not tracked, such as a vector register */

/* "The sum" is base + index * scale + number, from the fields of struct effect. */
enum operation {
	OP_SET,	   /* reg = the sum, cut to size bytes */
	OP_LOAD,   /* reg = the size bytes at the sum */
	OP_STORE,  /* the size bytes at the sum = reg */
	OP_AND,	   /* reg = base & number */
	OP_INSERT, /* the 16 bits of reg from bit `scale` = number */
	/*
	 * Compares base with index + number; or, if reg is REG_UNKNOWN, the memory at the sum
	 * with number2.
	 */
	OP_COMPARE,
};

/* The two halves of a load-linked/store-conditional pair. */
enum exclusive {
	EXCLUSIVE_NONE,
	EXCLUSIVE_LOAD,
	EXCLUSIVE_STORE,
};

struct effect {
	uint8_t operation;
	uint8_t reg, base, index;
	uint8_t size;
	bool is_signed;	    /* a load extends the sign */
	uint8_t index_size; /* if not 0, the index is cut to that many bytes first */
	bool index_is_signed;
	int32_t scale;
	int32_t number2;
	int64_t number;
};

/* Does it load an element of an array of numbers, as from a jump table? */
static inline bool effect_loads_element(const struct effect *e)
{
	return e->operation == OP_LOAD && e->index != REG_ZERO && e->scale == e->size &&
	       e->size <= 8;
}

struct insn {
	uint8_t size;
	uint8_t flow;
	uint8_t condition;
	uint8_t exclusive;
	bool is_padding; /* a nop of any length */
	bool is_landing; /* endbr64, bti c or paciasp: what compilers begin functions with */
	bool sets_flags;
	bool uses_pc; /* it has a pc-relative operand and is longer than 4 bytes */
	uint8_t via;  /* the register that an indirect jump or call goes through */
	uint8_t effect_count;
	uint32_t clobbers; /* a bit for each register that is written and that no effect explains */
	uint64_t target;   /* of a direct jump, branch or call */
	/*
	 * In the order of execution. A call's push and a return's pop are left out. A jump
	 * through memory has a load into REG_UNKNOWN.
	 */
	struct effect effects[3];
};

/* Always fills insn, with a size of at least 1; bytes that do not decode are FLOW_INVALID. */
static inline void decode(const struct arch *arch, const uint8_t *code, size_t size, uint64_t vaddr,
			  struct insn *insn)
{
	memset(insn, 0, offsetof(struct insn, effects));
	insn->via = REG_UNKNOWN;
	arch->decode(code, size, vaddr, insn);
}

/* Like decode, but two zero bytes are filler or data, even where they are a valid instruction. */
static inline void decode_code(const struct arch *arch, const uint8_t *code, size_t size,
			       uint64_t vaddr, struct insn *insn)
{
	bool is_filler = unlikely(!code[0]) && size >= 2 && !code[1] && arch->zeros_are_valid;

	decode(arch, code, is_filler ? 0 : size, vaddr, insn);
}

/* Each NAME_decode.c defines one, for its record's hook. */
#define DECODE_DECLARE(NUMBER, name, ...) \
	void decode_##name(const uint8_t *code, size_t size, uint64_t vaddr, struct insn *insn);
DELTAC_EACH_ARCH(DECODE_DECLARE)

/* The size of a nop, or of some trap or zero filler, at `code`. 0 if something else is there. */
static inline size_t padding_size(const struct arch *arch, const uint8_t *code, size_t size)
{
	return size < arch->instruction_align || arch->may_begin_padding[*code]
		       ? arch->padding_size(code, size)
		       : 0;
}

/* The size of the whole run of such padding. */
static inline size_t skip_padding(const struct arch *arch, const uint8_t *code, size_t size)
{
	size_t at = 0;

	for (size_t step; at < size && (step = padding_size(arch, code + at, size - at));)
		at += step;
	return at;
}

/* For decoders: appends an effect of 8 bytes with no index, for the caller to adjust. */
static ALWAYS_INLINE struct effect *insn_add(struct insn *insn, enum operation operation,
					     unsigned int reg, unsigned int base, int64_t number)
{
	struct effect *effect = &insn->effects[insn->effect_count++];

	*effect = (struct effect){
		.operation = operation,
		.reg = reg,
		.base = base,
		.index = REG_ZERO,
		.size = 8,
		.number = number,
	};
	return effect;
}

static inline bool effect_writes(const struct effect *effect, unsigned int reg)
{
	return effect->reg == reg && effect->operation != OP_STORE &&
	       effect->operation != OP_COMPARE;
}

static inline bool insn_writes(const struct insn *insn, unsigned int reg)
{
	for (size_t i = 0; i < insn->effect_count; i++)
		if (effect_writes(&insn->effects[i], reg))
			return true;
	return insn->clobbers >> reg & 1;
}

/* Is the sum just a register plus a number? */
static inline bool effect_is_based_on(const struct effect *effect, unsigned int reg)
{
	return effect->base == reg && effect->index == REG_ZERO;
}

static inline bool insn_falls_through(const struct insn *insn)
{
	return insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH || insn->flow == FLOW_CALL ||
	       insn->flow == FLOW_CALL_INDIRECT || insn->flow == FLOW_SYSCALL;
}

static inline bool insn_is_call(const struct insn *insn)
{
	return insn->flow == FLOW_CALL || insn->flow == FLOW_CALL_INDIRECT;
}

#endif
