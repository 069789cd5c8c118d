/*
 * Whole FDEs seldom repeat, since functions differ in length, but their instructions lead
 * through the same few states. Here a state is only a rule cache and the CFA's offset. The cache
 * knows the rule for each offset, and where each instruction that changes a register's rule
 * leads. What it does not know yet is asked of the full interpreter, once.
 */
#include "ehframe/shortcut.h"

#include <dwarf.h>

#include "base/clones.h"

#define MAX_NESTING 4
#define PREFETCH_FDES 4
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
	struct rule_change *known = &cache->changes[hash_to_bits(key, CACHED_CHANGE_BITS)];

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

/* A copy of the table's last fields, which the compiler can keep in registers. */
struct tail {
	uint16_t *lows;
	uint32_t *rule_ids;
	size_t rows;
	uint64_t at;
	uint32_t last_rule;
};

/* To avoid a branch, a row is always written, and counted only if it is needed. */
static ALWAYS_INLINE void add_row(struct tail *tail, uint32_t rule, uint64_t size)
{
	tail->lows[tail->rows] = tail->at;
	tail->rule_ids[tail->rows] = rule;
	tail->rows += rule != tail->last_rule;
	tail->last_rule = rule;
	tail->at += size;
}

/* False if the FDE is damaged or unusual. The tail is then of no more use. */
static ALWAYS_INLINE bool run_fde(struct interpreter *in, const struct fde *fde,
				  const struct cie_result *cie, const uint8_t *code,
				  struct tail *tail)
{
	const uint64_t code_align = cie->short_code_align;
	const struct frame_state *initial = &cie->state;
	const uint8_t *const code_end = code + fde->program_size;
	struct short_state state = { initial->cache, initial->cfa_offset };
	struct short_state remembered[MAX_NESTING];
	size_t depth = 0;

	/* Any gap before the FDE gets a row, likewise without a branch. */
	tail->lows[tail->rows] = tail->at;
	tail->rule_ids[tail->rows] = RULE_NONE;
	tail->rows += (tail->at != fde->start) & (tail->last_rule != RULE_NONE);
	tail->last_rule &= -(tail->at == fde->start);
	tail->at = fde->start;

	while (code < code_end) {
		const uint8_t op = code[0];
		uint64_t distance;

		if ((op & 0xc0) == DW_CFA_advance_loc) {
			distance = op & 0x3f;
			code++;
		} else if ((op & 0xc0) == DW_CFA_offset) {
			if (unlikely(code[1] >= 0x80))
				return false;
			if (cie->tracked >> (op & 0x3f) & 1 &&
			    !(state.cache = change(in, fde, initial, state.cache, op, code[1])))
				return false;
			code += 2;
			continue;
		} else if (op == DW_CFA_advance_loc1 || op == DW_CFA_advance_loc2) {
			/* The opcodes are 2 and 3, which are also the instructions' sizes. */
			distance = code[1] | (op & 1) * code[2] << 8;
			code += op;
		} else if (op == DW_CFA_nop) {
			if (is_padding(code, code_end - code))
				break;
			code++;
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
				if (cie->tracked >> (op & 0x3f) & 1)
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
			} else if (op == CFA_NEGATE_RA_STATE &&
				   in->writer.table->arch->has_ra_state_opcodes) {
				code++;
			} else {
				return false;
			}
			if (!state.cache)
				return false;
			continue;
		}
		if (likely(distance))
			add_row(tail, rule_of(in, state), distance * code_align);
		/* Most advances are followed by this, which is thus told apart by one branch. */
		if (code[0] == DW_CFA_def_cfa_offset && code[1] < 0x80) {
			state.cfa_offset = code[1];
			code += 2;
		}
	}
	if (code > code_end || tail->at - fde->start > fde->size)
		return false;
	if (tail->at < fde->start + fde->size)
		add_row(tail, rule_of(in, state), fde->start + fde->size - tail->at);
	return true;
}

/* A rt_sigreturn trampoline may hide behind an FDE without instructions: see ehframe.c. */
static ALWAYS_INLINE bool may_be_trampoline(const struct interpreter *in, const struct fde *fde,
					    const uint8_t *code)
{
	return fde_has_size_in(fde, in->trampoline_sizes) &&
	       (!fde->program_size || *code == DW_CFA_nop);
}

CPU_CLONES const struct fde *shortcut_fdes(struct interpreter *in, const struct cie_result *cies,
					   const struct fde *fde, const struct fde *end)
{
	const byte_vec bytes = in->records->section->bytes;
	struct table *table = in->writer.table;
	struct tail tail = { table->lows, table->rule_ids, table->rows, table->end,
			     table->last_rule };

	if ((table->end & ~PAGE_LOW_MASK) != table->last_base)
		return fde;
	for (; fde < end; fde++) {
		const struct cie_result *cie = &cies[fde->cie];
		const uint8_t *code = bytes.at + fde->program_off;

		/* In address order, the FDEs' instructions are scattered over the section. */
		if (end - fde > PREFETCH_FDES)
			__builtin_prefetch(bytes.at + fde[PREFETCH_FDES].program_off);
		/*
		 * Rows are written with no checks of their own. So the FDE must lie in the table's
		 * last page, and the table must have room for a row per byte of instructions.
		 */
		if (!cie->short_code_align ||
		    fde->start + fde->size - table->last_base > PAGE_LOW_MASK ||
		    table->room - tail.rows < (size_t)fde->program_size + 3 ||
		    bytes.len - fde->program_off - fde->program_size < LOOKAHEAD_BYTES ||
		    may_be_trampoline(in, fde, code) || !run_fde(in, fde, cie, code, &tail))
			break;
		table->rows = tail.rows;
		table->end = tail.at;
		table->last_rule = tail.last_rule;
	}
	return fde;
}

void shortcut_prepare(const struct interpreter *in, const struct cie *cie,
		      struct cie_result *result)
{
	bool is_suitable = result->outcome == OUTCOME_OK && result->state.cache &&
			   !cie->is_signal && cie->code_align <= MAX_CODE_ALIGN;

	result->short_code_align = is_suitable ? cie->code_align : 0;
	result->tracked = in->tracked | 1ULL << (cie->ra_column & 63);
}
