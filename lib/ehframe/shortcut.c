/*
 * Whole FDEs seldom repeat, since functions differ in length, but their instructions lead
 * through the same few states. Here a state is only a rule cache and the CFA's offset. The cache
 * knows the rule for each offset, and where each instruction that changes a register's rule
 * leads. What it does not know yet is asked of the full interpreter, once.
 */
#include "ehframe/shortcut.h"

#include <dwarf.h>

#define MAX_NESTING 4
#define MAX_CODE_ALIGN 4 /* with this, no sum of advances can overflow */
/* Operands are read before it is known that they lie inside the FDE. */
#define LOOKAHEAD_BYTES 8

struct short_state {
	struct rule_cache *cache;
	uint64_t cfa_offset;
};

static __attribute__((noinline)) uint32_t learn_rule(struct interpreter *in,
						     struct short_state state)
{
	return row_writer_rule(&in->writer, &(struct frame_state){ .regs = state.cache->regs,
								   .cfa_offset = state.cfa_offset,
								   .cache = state.cache });
}

static inline uint32_t rule_of(struct interpreter *in, struct short_state state)
{
	const uint32_t *slot = rule_cache_slot(state.cache, state.cfa_offset);

	return likely(slot && *slot) ? *slot : learn_rule(in, state);
}

/* The cache after an instruction that changes a register's rule, or NULL. */
static inline struct rule_cache *change(struct interpreter *in, const struct fde *fde,
					const struct frame_state *initial, struct rule_cache *cache,
					uint8_t op, uint8_t operand)
{
	uint64_t key = (uint64_t)fde->cie << 16 | operand << 8 | op;
	struct rule_change *known =
		&cache->changes[hash_to_bits(key, CACHED_CHANGE_BITS)];

	if (unlikely(known->key != key)) {
		/* After an instruction of one byte, the operand 0 is a DW_CFA_nop. */
		const uint8_t bytes[] = { op, operand };

		known->key = key;
		known->result = interpret_change(in, &in->records->cies.at[fde->cie], initial,
						 cache, cursor_over(bytes, sizeof(bytes)));
	}
	return known->result;
}

/* Are these bytes the DW_CFA_nop padding, under 8 bytes, that ends an FDE? */
static inline bool is_padding(const uint8_t *code, size_t size)
{
	uint64_t word;

	memcpy(&word, code, sizeof(word));
	return size < sizeof(word) && !(le64toh(word) << 8 << (56 - 8 * size));
}

/*
 * Rows are written with no checks of their own. So the FDE, and any gap before it, must lie in
 * the table's last page, and the table must have room for a row per byte of instructions.
 */
static inline bool fits(const struct interpreter *in, const struct fde *fde)
{
	const struct table *table = in->writer.table;

	return ((fde->start + fde->size - 1) & ~PAGE_LOW_MASK) == table->last_base &&
	       (table->end & ~PAGE_LOW_MASK) == table->last_base &&
	       table->room - table->rows >= (size_t)fde->program_size + 3 &&
	       in->records->section->bytes.len - fde->program_off - fde->program_size >=
		       LOOKAHEAD_BYTES;
}

bool shortcut_fde(struct interpreter *in, const struct fde *fde, const struct frame_state *initial)
{
	const struct cie *cie = &in->records->cies.at[fde->cie];
	const uint64_t tracked = in->tracked | 1ULL << (cie->ra_column & 63);
	const uint8_t *code = in->records->section->bytes.at + fde->program_off;
	const uint8_t *const code_end = code + fde->program_size;
	struct short_state state = { initial->cache, initial->cfa_offset };
	struct short_state remembered[MAX_NESTING];
	struct table *table = in->writer.table;
	uint32_t *const rule_ids = table->rule_ids, last_rule = table->last_rule, rule;
	uint16_t *const lows = table->lows;
	const uint64_t end = fde->start + fde->size;
	const uint64_t code_align = cie->code_align;
	uint64_t at = fde->start;
	size_t rows = table->rows, depth = 0;

	if (!state.cache || code_align > MAX_CODE_ALIGN || !fits(in, fde))
		return false;
	/* To avoid a branch, a row is always written, and counted only if it is needed. */
	lows[rows] = table->end;
	rule_ids[rows] = RULE_NONE;
	rows += (table->end != at) & (last_rule != RULE_NONE);
	last_rule &= -(table->end == at);

	while (code < code_end) {
		const uint8_t op = code[0];
		uint64_t distance;

		if ((op & 0xc0) == DW_CFA_advance_loc) {
			distance = op & 0x3f;
			code++;
		} else if ((op & 0xc0) == DW_CFA_offset) {
			if (unlikely(code[1] >= 0x80))
				return false;
			if (tracked >> (op & 0x3f) & 1 &&
			    !(state.cache = change(in, fde, initial, state.cache, op, code[1])))
				return false;
			code += 2;
			continue;
		} else if (op == DW_CFA_advance_loc1 || op == DW_CFA_advance_loc2) {
			/* The opcodes are 2 and 3, which are also the instructions' sizes. */
			distance = code[1] | (op & 1) * code[2] << 8;
			code += op;
		} else if (op == DW_CFA_nop) {
			code += is_padding(code, code_end - code) ? code_end - code : 1;
			continue;
		} else if (op == DW_CFA_remember_state && depth < MAX_NESTING) {
			remembered[depth++] = state;
			distance = 0;
			code++;
		} else if (op == DW_CFA_restore_state && depth) {
			state = remembered[--depth];
			code++;
			continue;
		} else if (op == DW_CFA_def_cfa_offset && code[1] < 0x80) {
			distance = 0;
		} else if (op == DW_CFA_def_cfa_offset && code[2] < 0x80) {
			state.cfa_offset = (code[1] & 0x7f) | code[2] << 7;
			code += 3;
			continue;
		} else if (op == DW_CFA_GNU_args_size && code[1] < 0x80) {
			code += 2;
			continue;
		} else {
			if ((op & 0xc0) == DW_CFA_restore) {
				if (tracked >> (op & 0x3f) & 1)
					state.cache = change(in, fde, initial, state.cache, op, 0);
				code++;
			} else if (op == DW_CFA_def_cfa_register && code[1] < 0x80) {
				state.cache = change(in, fde, initial, state.cache, op, code[1]);
				code += 2;
			} else if (op == DW_CFA_def_cfa && (code[1] | code[2]) < 0x80) {
				state.cache = change(in, fde, initial, state.cache,
						     DW_CFA_def_cfa_register, code[1]);
				state.cfa_offset = code[2];
				code += 3;
			} else if (op == CFA_NEGATE_RA_STATE && table->arch->has_ra_state_opcodes) {
				code++;
			} else {
				return false;
			}
			if (!state.cache)
				return false;
			continue;
		}
		distance *= code_align;
		if (likely(distance)) {
			rule = rule_of(in, state);
			lows[rows] = at;
			rule_ids[rows] = rule;
			rows += rule != last_rule;
			last_rule = rule;
			at += distance;
		}
		/* Most advances are followed by this, which is thus told apart by one branch. */
		if (code[0] == DW_CFA_def_cfa_offset && code[1] < 0x80) {
			state.cfa_offset = code[1];
			code += 2;
		}
	}
	if (code != code_end || at - fde->start > fde->size)
		return false;
	if (at < end) {
		lows[rows] = at;
		rule_ids[rows] = rule = rule_of(in, state);
		rows += rule != last_rule;
		last_rule = rule;
	}
	table->end = end;
	table->rows = rows;
	table->last_rule = last_rule;
	return true;
}
