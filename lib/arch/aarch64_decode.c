/*
 * Decodes aarch64 by masks, following the encoding index of the Arm Architecture Reference
 * Manual. Instructions that prologues, epilogues and jump tables use become exact effects; of
 * any other, only the general registers that it may write are recorded.
 */
#include <deltac/rule.h>

#include "arch/decode.h"
#include "base/cursor.h"

#define SP DELTAC_AARCH64_SP

static uint32_t bits(uint32_t word, unsigned int low, unsigned int count)
{
	return word >> low & ((1U << count) - 1);
}

static int64_t signed_bits(uint32_t word, unsigned int low, unsigned int count)
{
	int64_t sign = 1LL << (count - 1);

	return (bits(word, low, count) ^ sign) - sign;
}

static bool matches(uint32_t word, uint32_t mask, uint32_t value)
{
	return (word & mask) == value;
}

/* Number 31 is sp in some fields and xzr in the others. */
static uint8_t reg_or_sp(uint32_t word, unsigned int low)
{
	return bits(word, low, 5);
}

static uint8_t reg_or_zero(uint32_t word, unsigned int low)
{
	return bits(word, low, 5) == 31 ? REG_ZERO : bits(word, low, 5);
}

static void clobber(struct insn *insn, uint8_t reg)
{
	if (reg < REG_ZERO)
		insn->clobbers |= 1U << reg;
}

static uint8_t width_of(uint32_t word)
{
	return word >> 31 ? 8 : 4;
}

static void take_system(uint32_t word, struct insn *insn)
{
	/* Hints include paciasp and autiasp, after which x30 is still the return address. */
	if (matches(word, 0xfffff01f, 0xd503201f)) {
		uint32_t hint = bits(word, 5, 7);

		insn->is_padding = hint == 0;
		/* paciasp, pacibsp, bti c and bti jc */
		insn->is_landing = hint == 25 || hint == 27 || hint == 34 || hint == 38;
	} else if (matches(word, 0xffe00000, 0xd5200000)) { /* mrs, sysl */
		clobber(insn, reg_or_zero(word, 0));
	} else if (matches(word, 0xffe0001f, 0xd4000001)) { /* svc */
		insn->flow = FLOW_SYSCALL;
		clobber(insn, 0);
	} else if (matches(word, 0xffe0001f, 0xd4200000) || matches(word, 0xffe0001f, 0xd4400000)) {
		insn->flow = FLOW_TRAP; /* brk, hlt */
	} else if (!matches(word, 0xffc00000, 0xd5000000)) {
		insn->flow = FLOW_INVALID;
	}
}

static void take_branch(uint32_t word, uint64_t vaddr, struct insn *insn)
{
	static const uint8_t conditions[16] = {
		[0] = IF_EQUAL, [1] = IF_NOT_EQUAL, [2] = IF_ABOVE_OR_EQUAL,
		[3] = IF_BELOW, [8] = IF_ABOVE,	    [9] = IF_BELOW_OR_EQUAL,
	};
	static const uint8_t by_register[8] = { FLOW_JUMP_INDIRECT, FLOW_CALL_INDIRECT,
						FLOW_RETURN };

	if (matches(word, 0x7c000000, 0x14000000)) { /* b, bl */
		insn->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		insn->target = vaddr + 4 * signed_bits(word, 0, 26);
	} else if (matches(word, 0x7c000000, 0x34000000) || matches(word, 0xff000000, 0x54000000)) {
		/* cbz, cbnz, tbz, tbnz, b.cond */
		insn->flow = FLOW_BRANCH;
		insn->target = vaddr + 4 * signed_bits(word, 5, bits(word, 25, 1) ? 14 : 19);
		insn->condition = word >> 24 == 0x54  ? conditions[word & 15]
				  : bits(word, 25, 1) ? IF_OTHER
						      : conditions[bits(word, 24, 1)];
	} else if (matches(word, 0xfe1ff000, 0xd61f0000)) { /* br, blr, ret */
		insn->flow = by_register[bits(word, 21, 3)];
		insn->via = insn->flow == FLOW_RETURN && bits(word, 11, 1) ? DELTAC_AARCH64_LR
									   : reg_or_zero(word, 5);
	} else {
		take_system(word, insn);
	}
}

/* Decodes a logical instruction's bitmask immediate. False if it is a repeating pattern. */
static bool bit_mask(uint32_t word, uint64_t *mask)
{
	unsigned int width = 8 * width_of(word);
	unsigned int ones = bits(word, 10, 6) + 1, rotation = bits(word, 16, 6);

	if (bits(word, 22, 1) != word >> 31 || ones >= width || rotation >= width)
		return false;
	*mask = (1ULL << ones) - 1;
	if (rotation)
		*mask = (*mask >> rotation | *mask << (width - rotation)) &
			UINT64_MAX >> (64 - width);
	return true;
}

static void take_immediate(uint32_t word, uint64_t vaddr, struct insn *insn)
{
	unsigned int kind = bits(word, 29, 2), shift = 16 * bits(word, 21, 2);
	uint8_t to = reg_or_zero(word, 0);
	uint64_t number;

	if (matches(word, 0x1f000000, 0x10000000)) { /* adr, adrp */
		number = 4 * signed_bits(word, 5, 19) + kind;
		number = word >> 31 ? (vaddr & ~0xfffULL) + (number << 12) : vaddr + number;
		insn_add(insn, OP_SET, to, REG_ZERO, (int64_t)number);
	} else if (matches(word, 0x1f800000, 0x11000000)) { /* add, sub */
		number = bits(word, 10, 12) << 12 * bits(word, 22, 1);
		insn->sets_flags = kind & 1;
		if (kind == 3)
			insn_add(insn, OP_COMPARE, REG_ZERO, reg_or_sp(word, 5), (int64_t)number)
				->size = width_of(word);
		insn_add(insn, OP_SET, kind & 1 ? to : reg_or_sp(word, 0), reg_or_sp(word, 5),
			 (int64_t)(kind & 2 ? -number : number))
			->size = width_of(word);
	} else if (matches(word, 0x1f800000, 0x12000000)) { /* and, orr, eor */
		to = kind == 3 ? to : reg_or_sp(word, 0);
		insn->sets_flags = kind == 3;
		if (kind == 0 && bit_mask(word, &number))
			insn_add(insn, OP_AND, to, reg_or_zero(word, 5), (int64_t)number)->size =
				width_of(word);
		else if (kind == 1 && reg_or_zero(word, 5) == REG_ZERO && bit_mask(word, &number))
			insn_add(insn, OP_SET, to, REG_ZERO, (int64_t)number);
		else
			clobber(insn, to);
	} else if (matches(word, 0x1f800000, 0x12800000) && kind == 3) { /* movk */
		insn_add(insn, OP_INSERT, to, to, bits(word, 5, 16))->scale = (int32_t)shift;
		insn->effects[0].size = width_of(word);
	} else if (matches(word, 0x1f800000, 0x12800000)) { /* movn, movz */
		number = (uint64_t)bits(word, 5, 16) << shift;
		insn_add(insn, OP_SET, to, REG_ZERO, (int64_t)(kind ? number : ~number))->size =
			width_of(word);
	} else {
		clobber(insn, matches(word, 0x1f800000, 0x11800000) ? reg_or_sp(word, 0) : to);
	}
}

static void extend_index(struct effect *effect, uint32_t word, unsigned int shift)
{
	unsigned int option = bits(word, 13, 3);

	effect->index = reg_or_zero(word, 16);
	effect->scale = 1 << shift;
	effect->index_size = (1U << (option & 3)) % 8;
	effect->index_is_signed = option >> 2;
}

static void take_registers(uint32_t word, struct insn *insn)
{
	bool is_extended = matches(word, 0x1fe00000, 0x0b200000);
	bool is_shifted = matches(word, 0x1fe00000, 0x0b000000) && bits(word, 10, 6) < 16;
	uint8_t to = is_extended && !bits(word, 29, 1) ? reg_or_sp(word, 0) : reg_or_zero(word, 0);
	struct effect *effect;

	insn->sets_flags = bits(word, 29, 1) && (bits(word, 24, 5) != 0x0a || bits(word, 30, 1));
	if (matches(word, 0x7fe0ffe0, 0x2a0003e0)) { /* mov */
		insn_add(insn, OP_SET, to, reg_or_zero(word, 16), 0)->size = width_of(word);
	} else if (is_extended || is_shifted) {
		effect = insn_add(insn, OP_SET, to,
				  is_extended ? reg_or_sp(word, 5) : reg_or_zero(word, 5), 0);
		effect->size = width_of(word);
		effect->index = reg_or_zero(word, 16);
		effect->scale = 1 << bits(word, 10, 4);
		if (is_extended)
			extend_index(effect, word, bits(word, 10, 3));
		if (bits(word, 29, 2) == 3 && to == REG_ZERO && effect->scale == 1)
			effect->operation = OP_COMPARE;
		else if (bits(word, 30, 1))
			effect->scale = -effect->scale;
	} else if (!matches(word, 0x1fe00000, 0x1a400000)) {
		/* All but ccmp and ccmn have a destination register. */
		clobber(insn, to);
	}
}

static struct effect *add_access(struct insn *insn, bool is_load, uint8_t reg, uint32_t word,
				 int64_t offset, unsigned int size)
{
	struct effect *effect =
		insn_add(insn, is_load ? OP_LOAD : OP_STORE, bits(word, 26, 1) ? REG_UNKNOWN : reg,
			 reg_or_sp(word, 5), offset);

	effect->size = size;
	return effect;
}

static void write_back(struct insn *insn, uint32_t word, int64_t offset)
{
	insn_add(insn, OP_SET, reg_or_sp(word, 5), reg_or_sp(word, 5), offset);
}

static void take_pair(uint32_t word, struct insn *insn)
{
	unsigned int kind = word >> 30, mode = bits(word, 23, 2);
	bool is_vector = bits(word, 26, 1), is_load = bits(word, 22, 1);
	bool is_tagging = !is_vector && kind == 1 && !is_load;
	unsigned int size = is_vector ? 4U << kind : kind == 2 || is_tagging ? 8 : 4;
	int64_t offset = signed_bits(word, 15, 7) * (is_tagging ? 16 : size);
	/* Effects apply in order, so a load that overwrites the base register must come last. */
	unsigned int first = is_load && reg_or_sp(word, 0) == reg_or_sp(word, 5);

	for (unsigned int i = 0; i < 2; i++)
		add_access(insn, is_load, reg_or_zero(word, 10 * (i ^ first)), word,
			   (mode == 1 ? 0 : offset) + (int64_t)size * (i ^ first), size)
			->is_signed = kind == 1;
	if (mode & 1)
		write_back(insn, word, offset);
}

static void take_single(uint32_t word, struct insn *insn)
{
	unsigned int kind = bits(word, 22, 2), mode = bits(word, 10, 2);
	bool is_vector = bits(word, 26, 1), is_scaled = bits(word, 24, 1);
	unsigned int scale = is_vector && kind >= 2 ? 4 : word >> 30;
	bool is_indexed = !is_scaled && bits(word, 21, 1);
	int64_t offset = is_scaled ? bits(word, 10, 12) << scale : signed_bits(word, 12, 9);
	bool writes_back = !is_scaled && !is_indexed && mode & 1;
	struct effect *effect;

	if (!is_vector && scale == 3 && kind == 2 && !(is_indexed && mode != 2))
		return; /* a prefetch */
	if (is_indexed && mode != 2) {
		/* Atomic operations, and loads through signed pointers. */
		clobber(insn, reg_or_zero(word, 0));
		if (mode == 3)
			clobber(insn, reg_or_sp(word, 5));
		return;
	}
	effect = add_access(insn, is_vector ? kind & 1 : kind != 0, reg_or_zero(word, 0), word,
			    is_indexed || (writes_back && mode == 1) ? 0 : offset, 1U << scale);
	effect->is_signed = kind >= 2;
	if (is_indexed)
		extend_index(effect, word, bits(word, 12, 1) * scale);
	if (writes_back)
		write_back(insn, word, offset);
}

static void take_literal(uint32_t word, uint64_t vaddr, struct insn *insn)
{
	unsigned int kind = word >> 30;
	struct effect *effect;

	if (bits(word, 26, 1) || kind == 3)
		return; /* a vector, or a prefetch */
	effect = insn_add(insn, OP_LOAD, reg_or_zero(word, 0), REG_ZERO,
			  (int64_t)(vaddr + 4 * signed_bits(word, 5, 19)));
	effect->size = kind == 1 ? 8 : 4;
	effect->is_signed = kind == 2;
}

static void take_memory(uint32_t word, uint64_t vaddr, struct insn *insn)
{
	if (matches(word, 0x38000000, 0x28000000)) {
		take_pair(word, insn);
	} else if (matches(word, 0x38000000, 0x38000000)) {
		take_single(word, insn);
	} else if (matches(word, 0x3b000000, 0x18000000)) {
		take_literal(word, vaddr, insn);
	} else if (matches(word, 0x3b200c00, 0x19000400)) {
		/* The cpy and set instructions advance their pointers and their count. */
		clobber(insn, reg_or_zero(word, 0));
		clobber(insn, reg_or_zero(word, 5));
		if (bits(word, 22, 2) != 3)
			clobber(insn, reg_or_zero(word, 16));
		insn->sets_flags = true;
	} else if (matches(word, 0xbe000000, 0x0c000000)) {
		/* Vector structures: only the base can change. */
		if (bits(word, 23, 1) && bits(word, 16, 5) == 31 && !bits(word, 24, 1)) {
			static const uint8_t registers[16] = { 4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2 };

			write_back(insn, word,
				   registers[bits(word, 12, 4)] * (8LL << bits(word, 30, 1)));
		} else if (bits(word, 23, 1)) {
			clobber(insn, reg_or_sp(word, 5));
		}
	} else if (matches(word, 0xff200000, 0xd9200000) && bits(word, 10, 2)) {
		/* Stores of memory tags. */
		if (bits(word, 10, 1))
			write_back(insn, word, 16 * signed_bits(word, 12, 9));
	} else if (matches(word, 0x3f000000, 0x08000000)) {
		/* Exclusive and ordered accesses, and compare-and-swap. */
		bool is_swap = bits(word, 21, 1) && (bits(word, 23, 1) || !(word >> 31));

		if (!is_swap && !bits(word, 23, 1))
			insn->exclusive = bits(word, 22, 1) ? EXCLUSIVE_LOAD : EXCLUSIVE_STORE;
		clobber(insn, reg_or_zero(word, bits(word, 22, 1) && !is_swap ? 0 : 16));
		if (is_swap && !bits(word, 23, 1) && bits(word, 16, 5) < 30)
			clobber(insn, bits(word, 16, 5) + 1);
		else if (bits(word, 21, 2) == 3)
			clobber(insn, reg_or_zero(word, 10));
	} else {
		clobber(insn, reg_or_zero(word, 0));
	}
}

static void take_vector(uint32_t word, struct insn *insn)
{
	unsigned int conversion = bits(word, 16, 3);

	insn->sets_flags = matches(word, 0x5f200000, 0x1e200000) &&
			   (bits(word, 10, 4) == 8 || bits(word, 10, 2) == 1);
	/* Conversions and moves to a general register. */
	if (((matches(word, 0x5f20fc00, 0x1e200000) || matches(word, 0x5f200000, 0x1e000000)) &&
	     conversion != 2 && conversion != 3 && conversion != 7) ||
	    matches(word, 0xbfe0ec00, 0x0e002c00))
		clobber(insn, reg_or_zero(word, 0));
}

/* SVE. Any of these may set the flags, and a few write a general register. */
static void take_scalable(uint32_t word, struct insn *insn)
{
	insn->sets_flags = true;
	if (matches(word, 0xffa0f000, 0x04205000)) /* addvl, addpl */
		clobber(insn, reg_or_sp(word, 0));
	else if (matches(word, 0xff20e000, 0x0420e000) || matches(word, 0xfffff000, 0x04bf5000) ||
		 matches(word, 0xff30c000, 0x25208000) || matches(word, 0xff2ee000, 0x0520a000))
		clobber(insn, reg_or_zero(word, 0)); /* element counts, and extracted elements */
}

void decode_aarch64(const uint8_t *code, size_t size, uint64_t vaddr, struct insn *insn)
{
	struct cursor c = cursor_over(code, size);
	uint32_t word = cursor_u32(&c);
	unsigned int group = bits(word, 25, 4);

	insn->size = MAX(MIN(size, 4), 1);
	insn->flow = FLOW_NEXT;
	if ((group & 0xe) == 0x8)
		take_immediate(word, vaddr, insn);
	else if ((group & 0xe) == 0xa)
		take_branch(word, vaddr, insn);
	else if ((group & 0x5) == 0x4)
		take_memory(word, vaddr, insn);
	else if ((group & 0x7) == 0x5)
		take_registers(word, insn);
	else if ((group & 0x7) == 0x7)
		take_vector(word, insn);
	else if (group == 0x2)
		take_scalable(word, insn);
	else
		insn->flow = !c.failed && word >> 16 == 0 && word ? FLOW_TRAP : FLOW_INVALID;
}
