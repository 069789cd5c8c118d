/*
 * Runs call frame instructions (DWARF 5, section 6.4.2).
 *
 * The instructions describe a table with a row for each range of addresses and a column for
 * each register. Only the current row is kept, and of it only the CFA and the columns of the
 * return address, fp, sp and the extra register. Each advance of the location hands that row to
 * the row writer (state.h), which turns it into a rule.
 */
#include "ehframe/interpret.h"

#include "ehframe/expression.h"
#include "elf/pointer.h"

/* The execution of one CIE's or FDE's instructions. */
struct run {
	struct interpreter *in;
	const struct arch *arch;
	const struct cie *cie;
	const struct frame_state *initial; /* what DW_CFA_restore goes back to */
	struct frame_state state;
	size_t depth;	  /* states in in->remembered */
	uint64_t at, end; /* the current location and the FDE's end; both 0 in a CIE */
};

/* Returns COLUMN_COUNT for a register that is not tracked. */
static inline enum column column_of(const struct run *run, uint64_t reg)
{
	if (reg == run->arch->fp)
		return COLUMN_FP;
	if (reg == run->cie->ra_column)
		return COLUMN_RA;
	if (reg == run->arch->sp)
		return COLUMN_SP;
	return reg == run->in->extra ? COLUMN_EXTRA : COLUMN_COUNT;
}

static inline void set_saved(struct run *run, uint64_t reg, struct deltac_saved saved)
{
	enum column column = column_of(run, reg);

	if (column == COLUMN_COUNT)
		return;
	run->state.regs.columns[column] = column_pack(saved);
	run->state.cache = NULL;
}

static inline void restore_saved(struct run *run, uint64_t reg)
{
	enum column column = column_of(run, reg);

	if (column == COLUMN_COUNT)
		return;
	run->state.regs.columns[column] = run->initial->regs.columns[column];
	run->state.cache = NULL;
}

/*
 * Multiplies by the CIE's data alignment factor. An overflow saturates, so that an offset that
 * is too large for a rule cannot wrap into a small one.
 */
static inline int64_t factored(const struct run *run, int64_t units)
{
	int64_t bytes;

	return __builtin_mul_overflow(units, run->cie->data_align, &bytes) ? INT64_MAX : bytes;
}

static inline struct deltac_saved at_offset(const struct run *run, int64_t units)
{
	int64_t bytes = factored(run, units);

	return fits_s32(bytes) ? saved_at_cfa((int32_t)bytes) : saved_as(PLACE_OTHER);
}

static struct deltac_saved in_register(const struct arch *arch, uint64_t reg)
{
	return arch_has_register(arch, reg) ? saved_in_reg(reg) : saved_as(PLACE_OTHER);
}

/* DW_CFA_same_value. For the return address, it means the register that the column names. */
static struct deltac_saved unchanged(const struct run *run, uint64_t reg)
{
	return column_of(run, reg) == COLUMN_RA ? in_register(run->arch, reg)
						: saved_as(DELTAC_SAME);
}

/* DW_CFA_val_offset. The only case that a rule can hold is sp = CFA + 0, the default for sp. */
static struct deltac_saved value_at_offset(const struct run *run, uint64_t reg, int64_t units)
{
	return saved_as(reg == run->arch->sp && !units ? DELTAC_SAME : PLACE_OTHER);
}

static struct deltac_saved by_expression(const struct arch *arch, struct cursor expression,
					 bool is_value)
{
	struct deltac_saved saved;

	return expression_as_saved(arch, expression, is_value, &saved) ? saved
								       : saved_as(PLACE_OTHER);
}

/* Emits a row for the next bytes. An advance past the FDE's end stops at the end. */
static inline void advance(struct run *run, uint64_t bytes)
{
	bytes = MIN(bytes, run->end - run->at);
	if (bytes && !run->state.cache)
		row_writer_find_cache(&run->in->writer, &run->state);
	if (bytes)
		row_writer_add(&run->in->writer, &run->state, run->at, run->at + bytes);
	run->at += bytes;
}

static inline void define_cfa(struct run *run, uint64_t reg, uint64_t offset)
{
	run->state.regs.cfa_reg = reg;
	run->state.cfa_offset = offset;
	run->state.cfa_expression = NULL;
	run->state.cache = NULL;
}

/* Runs an instruction that sets the rule of the register in its first operand. */
static inline void run_register_rule(struct run *run, uint8_t op, struct cursor *c)
{
	uint64_t reg = cursor_uleb(c);
	struct deltac_saved saved;

	switch (op) {
	case DW_CFA_restore_extended:
		restore_saved(run, reg);
		return;
	case DW_CFA_offset_extended:
		saved = at_offset(run, (int64_t)cursor_uleb(c));
		break;
	case DW_CFA_offset_extended_sf:
		saved = at_offset(run, cursor_sleb(c));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		saved = at_offset(run, (int64_t)-cursor_uleb(c));
		break;
	case DW_CFA_undefined:
		/* As in libgcc, an undefined sp gets the default, which is the CFA. */
		saved = saved_as(reg == run->arch->sp ? DELTAC_SAME : DELTAC_UNDEFINED);
		break;
	case DW_CFA_same_value:
		saved = unchanged(run, reg);
		break;
	case DW_CFA_register:
		saved = in_register(run->arch, cursor_uleb(c));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		saved = value_at_offset(run, reg, cursor_sleb(c));
		break;
	default:
		saved = by_expression(run->arch, cursor_cut(c, cursor_uleb(c)),
				      op == DW_CFA_val_expression);
	}
	set_saved(run, reg, saved);
}

/* Runs an instruction that has no operand in its opcode byte. */
static inline enum outcome run_extended(struct run *run, uint8_t op, struct cursor *c)
{
	const struct cie *cie = run->cie;
	uint64_t operand;

	switch (op) {
	case DW_CFA_nop:
		break;
	case DW_CFA_advance_loc1:
		advance(run, cursor_u8(c) * cie->code_align);
		break;
	case DW_CFA_advance_loc2:
		advance(run, cursor_u16(c) * cie->code_align);
		break;
	case DW_CFA_advance_loc4:
		advance(run, cursor_u32(c) * cie->code_align);
		break;
	case DW_CFA_set_loc:
		operand = pointer_read(c, cie->pointer_encoding,
				       records_vaddr_of(run->in->records, c->at));
		operand += run->in->records->section->shift;
		if (operand < run->at)
			return OUTCOME_DAMAGED;
		advance(run, operand - run->at);
		break;
	case DW_CFA_def_cfa:
		operand = cursor_uleb(c);
		define_cfa(run, operand, cursor_uleb(c));
		break;
	case DW_CFA_def_cfa_sf:
		operand = cursor_uleb(c);
		define_cfa(run, operand, factored(run, cursor_sleb(c)));
		break;
	case CFA_DEF_ASPACE_CFA:
	case CFA_DEF_ASPACE_CFA_SF:
		operand = cursor_uleb(c);
		define_cfa(run, operand,
			   op == CFA_DEF_ASPACE_CFA ? cursor_uleb(c)
						    : (uint64_t)factored(run, cursor_sleb(c)));
		/* Spaces other than the default, 0, exist only on GPUs. */
		return cursor_uleb(c) ? OUTCOME_FOREIGN_OPCODE : OUTCOME_OK;
	case DW_CFA_def_cfa_register:
		/*
		 * DWARF forbids this after DW_CFA_def_cfa_expression. libgcc and readelf then
		 * use the offset from before the expression, and so do we.
		 */
		define_cfa(run, cursor_uleb(c), run->state.cfa_offset);
		break;
	case DW_CFA_def_cfa_offset:
		run->state.cfa_offset = cursor_uleb(c);
		break;
	case DW_CFA_def_cfa_offset_sf:
		run->state.cfa_offset = factored(run, cursor_sleb(c));
		break;
	case DW_CFA_def_cfa_expression:
		run->state.cache = NULL;
		run->state.cfa_expression_size = cursor_uleb(c);
		run->state.cfa_expression = cursor_take(c, run->state.cfa_expression_size);
		break;
	case DW_CFA_remember_state:
		if (run->depth == LIMIT_STATE_NESTING)
			return OUTCOME_TOO_DEEP;
		run->in->remembered[run->depth++] = run->state;
		break;
	case DW_CFA_restore_state:
		if (!run->depth)
			return OUTCOME_DAMAGED;
		run->state = run->in->remembered[--run->depth];
		break;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
	case DW_CFA_GNU_negative_offset_extended:
	case DW_CFA_restore_extended:
	case DW_CFA_undefined:
	case DW_CFA_same_value:
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		run_register_rule(run, op, c);
		break;
	case DW_CFA_GNU_args_size:
		cursor_uleb(c);
		break;
	case CFA_SET_RA_STATE:
		cursor_uleb(c); /* the state */
		cursor_sleb(c); /* the distance to the instruction that signed */
		__attribute__((fallthrough));
	case CFA_NEGATE_RA_STATE:
	case CFA_NEGATE_RA_STATE_WITH_PC:
		return run->arch->has_ra_state_opcodes ? OUTCOME_OK : OUTCOME_FOREIGN_OPCODE;
	default:
		return OUTCOME_FOREIGN_OPCODE;
	}
	return OUTCOME_OK;
}

static enum outcome run_program(struct run *run, struct cursor c)
{
	while (cursor_left(&c)) {
		uint8_t op = cursor_u8(&c), low = op & 0x3f;
		enum outcome outcome;

		if ((op & 0xc0) == DW_CFA_advance_loc)
			advance(run, low * run->cie->code_align);
		else if ((op & 0xc0) == DW_CFA_offset)
			set_saved(run, low, at_offset(run, (int64_t)cursor_uleb(&c)));
		else if ((op & 0xc0) == DW_CFA_restore)
			restore_saved(run, low);
		else if ((outcome = run_extended(run, op, &c)) != OUTCOME_OK)
			return outcome;
	}
	if (c.failed)
		return OUTCOME_DAMAGED;
	/* The last state holds to the end of the FDE. */
	advance(run, UINT64_MAX);
	return OUTCOME_OK;
}

struct cie_result interpret_cie(struct interpreter *in, const struct cie *cie)
{
	const struct arch *arch = in->writer.table->arch;
	struct frame_state blank = {
		.regs.cfa_reg = UINT64_MAX,
		.regs.columns = {
			[COLUMN_RA] = column_pack(in_register(arch, cie->ra_column)),
			[COLUMN_FP] = column_pack(saved_as(DELTAC_SAME)),
			[COLUMN_SP] = column_pack(saved_as(DELTAC_SAME)),
			[COLUMN_EXTRA] = column_pack(
				saved_as(in->extra == arch->extra ? DELTAC_SAME : DELTAC_UNTRACKED)),
		},
	};
	struct run run = { .in = in, .arch = arch, .cie = cie, .initial = &blank, .state = blank };
	enum outcome outcome = OUTCOME_DAMAGED;

	if (cie->usable && cie->ra_column != arch->fp && cie->ra_column != arch->sp)
		outcome = run_program(&run, cie->program);
	row_writer_find_cache(&in->writer, &run.state);
	return (struct cie_result){ .state = run.state, .outcome = outcome };
}

enum outcome interpret_fde(struct interpreter *in, const struct fde *fde,
			   const struct frame_state *initial)
{
	struct run run = {
		.in = in,
		.arch = in->writer.table->arch,
		.cie = &in->records->cies.at[fde->cie],
		.initial = initial,
		.state = *initial,
		.at = fde->start,
		.end = fde->start + fde->size,
	};

	return run_program(&run, cursor_over(in->records->section->bytes.at + fde->program_off,
					     fde->program_size));
}

struct rule_cache *interpret_change(struct interpreter *in, const struct cie *cie,
				    const struct frame_state *initial,
				    const struct rule_cache *from, struct cursor instruction)
{
	struct run run = {
		.in = in,
		.arch = in->writer.table->arch,
		.cie = cie,
		.initial = initial,
		.state.regs = from->regs,
	};

	if (run_program(&run, instruction) != OUTCOME_OK)
		return NULL;
	row_writer_find_cache(&in->writer, &run.state);
	return run.state.cache;
}
