/*
 * Runs call frame instructions (DWARF 5, section 6.4.2).
 *
 * The instructions describe a table with a row for each range of addresses and a column for
 * each register. Only the current row is kept, and of it only the CFA and the columns of the
 * return address, fp, sp and the extra register. Each advance of the location hands that row to
 * the row writer (state.h), which turns it into a rule.
 */
#include "ehframe/interpret.h"

#include "base/bounds.h"
#include "base/clones.h"
#include "deltas/tail.h"
#include "ehframe/expression.h"
#include "ehframe/state.h"
#include "elf/pointer.h"

/*
 * aarch64's pointer authentication. These say whether the return address is signed, which rules
 * need not record, because the unwinder strips a signature from every return address.
 */
#define CFA_SET_RA_STATE 0x2b
#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c
#define CFA_NEGATE_RA_STATE 0x2d
/* LLVM: DW_CFA_def_cfa and DW_CFA_def_cfa_sf, with an address space as a third operand. */
#define CFA_DEF_ASPACE_CFA 0x30
#define CFA_DEF_ASPACE_CFA_SF 0x31

#define PREFETCH_FDES 4

enum outcome {
	OUTCOME_OK,
	OUTCOME_DAMAGED,	/* the instructions are cut short or invalid */
	OUTCOME_FOREIGN_OPCODE, /* an instruction of another vendor or machine */
	OUTCOME_TOO_DEEP,	/* DW_CFA_remember_state nests past LIMIT_STATE_NESTING */
};

/* A CIE, and the state after its initial instructions, in which each of its FDEs starts. */
struct cie_result {
	const struct cie *cie;
	struct frame_state state;
	enum outcome outcome;
	uint64_t tracked; /* a bit for each register that has a column, modulo 64 */
};

struct interpreter {
	const struct records *records;
	const struct arch *arch;
	struct record_faults *faults;
	uint64_t extra; /* the extra register's number if it is tracked, or UINT64_MAX */
	struct row_writer writer;
	struct frame_state remembered[LIMIT_STATE_NESTING]; /* DW_CFA_remember_state's stack */
	struct cie_result cies[];
};

/*
 * The execution of instructions. So that it can live in registers, a function that takes its
 * address is either inlined or given a copy.
 */
struct run {
	struct interpreter *in;
	const struct cie_result *initial; /* what DW_CFA_restore goes back to */
	struct frame_state state;
	const struct rule_cache *cache; /* that of state.regs */
	size_t depth;			/* states in in->remembered */
	struct tail tail;		/* its address is the current location */
	uint64_t end;			/* of the FDE. In a CIE, it and the tail are 0 */
};

/* Returns COLUMN_COUNT for a register that is not tracked. */
static ALWAYS_INLINE enum column column_of(const struct run *run, uint64_t reg)
{
	if (!(run->initial->tracked >> reg % 64 & 1))
		return COLUMN_COUNT;
	if (reg == run->in->arch->fp)
		return COLUMN_FP;
	if (reg == run->initial->cie->ra_column)
		return COLUMN_RA;
	if (reg == run->in->arch->sp)
		return COLUMN_SP;
	return reg == run->in->extra ? COLUMN_EXTRA : COLUMN_COUNT;
}

static ALWAYS_INLINE void set_regs(struct run *run, uint32_t regs)
{
	run->state.regs = regs;
	run->cache = row_writer_cache(&run->in->writer, regs);
}

static ALWAYS_INLINE void set_state(struct run *run, struct frame_state state)
{
	set_regs(run, state.regs);
	run->state.cfa_offset = state.cfa_offset;
}

static ALWAYS_INLINE void set_column(struct run *run, enum column column, uint64_t word)
{
	set_regs(run, regs_with(&run->in->writer, run->state.regs, column, word));
}

static ALWAYS_INLINE void restore_saved(struct run *run, uint64_t reg)
{
	enum column column = column_of(run, reg);

	if (column != COLUMN_COUNT)
		set_column(run, column,
			   regs_column(&run->in->writer, run->initial->state.regs, column));
}

/*
 * Multiplies by the CIE's data alignment factor. An overflow saturates, so that an offset that
 * is too large for a rule cannot wrap into a small one.
 */
static inline int64_t factored(const struct run *run, int64_t units)
{
	int64_t bytes;

	return __builtin_mul_overflow(units, run->initial->cie->data_align, &bytes) ? INT64_MAX
										    : bytes;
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
	return column_of(run, reg) == COLUMN_RA ? in_register(run->in->arch, reg)
						: saved_as(DELTAC_SAME);
}

/* DW_CFA_val_offset. The only case that a rule can hold is sp = CFA + 0, the default for sp. */
static struct deltac_saved value_at_offset(const struct run *run, uint64_t reg, int64_t units)
{
	return saved_as(reg == run->in->arch->sp && !units ? DELTAC_SAME : PLACE_OTHER);
}

static struct deltac_saved by_expression(const struct arch *arch, struct cursor expression,
					 bool is_value)
{
	struct deltac_saved saved;

	return expression_as_saved(arch, expression, is_value, &saved) ? saved
								       : saved_as(PLACE_OTHER);
}

/* Emits rows for the next bytes. An advance past the FDE's end stops at the end. */
static ALWAYS_INLINE void advance(struct run *run, uint64_t bytes)
{
	const uint64_t index = rule_cache_index(run->state.cfa_offset);
	struct row_writer *writer = &run->in->writer;
	uint64_t at;

	if (likely(index < CACHED_OFFSETS) && likely(run->cache->rule_ids[index]) &&
	    likely(tail_add(&run->tail, bytes, run->cache->rule_ids[index])))
		return;
	at = tail_address(&run->tail);
	bytes = MIN(bytes, run->end - at);
	if (!bytes)
		return;
	tail_give_back(&run->tail, writer->table);
	row_writer_add(writer, run->state, at, at + bytes);
	run->tail = tail_take(writer->table, run->end);
	set_regs(run, run->state.regs);
}

static ALWAYS_INLINE void define_cfa(struct run *run, uint64_t reg, uint64_t offset)
{
	set_column(run, COLUMN_CFA, column_pack_cfa(reg));
	run->state.cfa_offset = offset;
}

/* Runs an instruction that sets the rule of the register in its first operand. */
static inline void run_register_rule(struct run *run, uint8_t op, struct cursor *c)
{
	uint64_t reg = cursor_uleb(c);
	enum column column = column_of(run, reg);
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
		saved = saved_as(reg == run->in->arch->sp ? DELTAC_SAME : DELTAC_UNDEFINED);
		break;
	case DW_CFA_same_value:
		saved = unchanged(run, reg);
		break;
	case DW_CFA_register:
		saved = in_register(run->in->arch, cursor_uleb(c));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		saved = value_at_offset(run, reg, cursor_sleb(c));
		break;
	default:
		saved = by_expression(run->in->arch, cursor_cut(c, cursor_uleb(c)),
				      op == DW_CFA_val_expression);
	}
	if (column != COLUMN_COUNT)
		set_column(run, column, column_pack(saved));
}

/* Runs an instruction that run_program does not. */
static NOINLINE enum outcome run_rare(struct run *run, uint8_t op, struct cursor *c)
{
	const struct cie *cie = run->initial->cie;
	uint64_t operand;

	switch (op) {
	case DW_CFA_nop:
		break;
	case DW_CFA_advance_loc4:
		operand = cursor_u32(c) * cie->code_align;
		advance(run, MIN(operand, UINT32_MAX));
		break;
	case DW_CFA_set_loc:
		operand = pointer_read(c, cie->pointer_encoding,
				       records_vaddr_of(run->in->records, c->at));
		operand += run->in->records->section->shift;
		if (operand < tail_address(&run->tail))
			return OUTCOME_DAMAGED;
		advance(run, MIN(operand - tail_address(&run->tail), UINT32_MAX));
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
	case DW_CFA_def_cfa_offset_sf:
		run->state.cfa_offset = factored(run, cursor_sleb(c));
		break;
	case DW_CFA_def_cfa_expression:
		set_regs(run, regs_with_expression(&run->in->writer, run->state.regs,
						   cursor_cut(c, cursor_uleb(c))));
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
		return run->in->arch->has_ra_state_opcodes ? OUTCOME_OK : OUTCOME_FOREIGN_OPCODE;
	default:
		return OUTCOME_FOREIGN_OPCODE;
	}
	return OUTCOME_OK;
}

/*
 * How many of a program's last bytes, up to 7, are 0. Those that are no operand are the
 * DW_CFA_nop that pad its record. That has at least 8 bytes before the program.
 */
static ALWAYS_INLINE size_t trailing_zeros(struct cursor program)
{
	uint64_t word;

	memcpy(&word, program.end - sizeof(word), sizeof(word));
	return __builtin_clzll(le64toh(word) | 1) / 8;
}

/* Nearly every advance is followed by this one, with an operand of one byte. */
static ALWAYS_INLINE void run_short_cfa_offset(struct run *run, struct cursor *c)
{
	if (likely(cursor_left(c) >= 2 && c->at[0] == DW_CFA_def_cfa_offset && c->at[1] < 0x80))
		run->state.cfa_offset = cursor_take(c, 2)[1];
}

/* Clang lists a prologue's DW_CFA_offset instructions together, and most are of no interest. */
static ALWAYS_INLINE void skip_untracked_saves(const struct run *run, struct cursor *c)
{
	const uint64_t tracked = run->initial->tracked;

	while (cursor_left(c) >= 2 && (c->at[0] & 0xc0) == DW_CFA_offset && c->at[1] < 0x80 &&
	       !(tracked >> c->at[0] % 64 & 1))
		cursor_take(c, 2);
}

/* The instructions that compilers write most come first. */
static ALWAYS_INLINE enum outcome run_program(struct run *run, struct cursor c)
{
	const uint8_t *const padding = c.end - trailing_zeros(c);
	const uint64_t code_align = run->initial->cie->code_align;

	while (c.at < padding) {
		const uint64_t op = *c.at++;

		if (op - DW_CFA_advance_loc < 64) {
			advance(run, (op - DW_CFA_advance_loc) * code_align);
			run_short_cfa_offset(run, &c);
		} else if (op - DW_CFA_offset < 64) {
			const enum column column = column_of(run, op - DW_CFA_offset);
			const int64_t units = (int64_t)cursor_uleb(&c);

			if (column != COLUMN_COUNT)
				set_column(run, column, column_pack(at_offset(run, units)));
			skip_untracked_saves(run, &c);
		} else if (op == DW_CFA_def_cfa_offset) {
			run->state.cfa_offset = cursor_uleb(&c);
		} else if (op == DW_CFA_advance_loc1) {
			advance(run, cursor_u8(&c) * code_align);
		} else if (op == DW_CFA_advance_loc2) {
			advance(run, cursor_u16(&c) * code_align);
		} else if (op == DW_CFA_remember_state) {
			if (unlikely(run->depth == LIMIT_STATE_NESTING))
				return OUTCOME_TOO_DEEP;
			run->in->remembered[run->depth++] = run->state;
		} else if (op == DW_CFA_restore_state) {
			if (unlikely(!run->depth))
				return OUTCOME_DAMAGED;
			set_state(run, run->in->remembered[--run->depth]);
		} else if (op >= DW_CFA_restore) {
			restore_saved(run, op - DW_CFA_restore);
		} else if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_register) {
			/*
			 * DWARF forbids the second after DW_CFA_def_cfa_expression. libgcc and
			 * readelf then use the offset from before the expression, and so do we.
			 */
			const uint64_t reg = cursor_uleb(&c);

			define_cfa(run, reg,
				   op == DW_CFA_def_cfa ? cursor_uleb(&c) : run->state.cfa_offset);
		} else {
			struct run copy = *run;
			struct cursor operands = c;
			const enum outcome outcome = run_rare(&copy, op, &operands);

			*run = copy;
			c = operands;
			if (outcome != OUTCOME_OK)
				return outcome;
		}
	}
	return c.failed ? OUTCOME_DAMAGED : OUTCOME_OK;
}

static struct cie_result interpret_cie(struct interpreter *in, const struct cie *cie)
{
	const struct arch *arch = in->arch;
	const bool tracks_extra = in->extra == arch->extra;
	const uint64_t columns[COLUMN_COUNT] = {
		[COLUMN_CFA] = column_pack_cfa(UINT64_MAX),
		[COLUMN_RA] = column_pack(in_register(arch, cie->ra_column)),
		[COLUMN_FP] = column_pack(saved_as(DELTAC_SAME)),
		[COLUMN_SP] = column_pack(saved_as(DELTAC_SAME)),
		[COLUMN_EXTRA] =
			column_pack(saved_as(tracks_extra ? DELTAC_SAME : DELTAC_UNTRACKED)),
	};
	struct cie_result result = {
		.cie = cie,
		.state.regs = regs_of_columns(&in->writer, columns),
		.outcome = OUTCOME_DAMAGED,
		.tracked = 1ULL << arch->sp | 1ULL << arch->fp | 1ULL << cie->ra_column % 64 |
			   (tracks_extra ? 1ULL << arch->extra : 0),
	};
	struct run run = { .in = in, .initial = &result };

	set_state(&run, result.state);
	if (cie->usable && cie->ra_column != arch->fp && cie->ra_column != arch->sp)
		result.outcome = run_program(&run, cie->program);
	result.state = run.state;
	return result;
}

struct interpreter *interpreter_new(const struct records *records, struct table *table,
				    enum deltac_source source, bool tracks_extra,
				    struct record_faults *faults)
{
	struct interpreter *in = malloc(sizeof(*in) + records->cies.len * sizeof(*in->cies));

	if (!in)
		return NULL;
	in->records = records;
	in->arch = table->arch;
	in->faults = faults;
	in->extra = tracks_extra ? table->arch->extra : UINT64_MAX;
	row_writer_init(&in->writer, table, source);
	for (size_t i = 0; i < records->cies.len; i++)
		in->cies[i] = interpret_cie(in, &records->cies.at[i]);
	return in;
}

void interpreter_drop(struct interpreter **in)
{
	if (*in)
		row_writer_free(&(*in)->writer);
	free(*in);
}

/* Instructions may be misread long before one fails, so none of the FDE's rows are kept. */
static NOINLINE void reject_fde(struct interpreter *in, const struct fde *fde,
				struct table_mark before, enum outcome outcome)
{
	static const struct {
		const char *cause;
		enum deltac_reason why;
	} failures[] = {
		[OUTCOME_DAMAGED] = { "its instructions are damaged", 0 },
		[OUTCOME_FOREIGN_OPCODE] = { "it has an unknown opcode", DELTAC_WHY_OPCODE },
		[OUTCOME_TOO_DEEP] = { "its state nesting is past the limit of 1024",
				       DELTAC_WHY_NESTING },
	};

	table_undo(in->writer.table, before);
	record_fault(in->faults, fde->program_off, failures[outcome].cause);
	if (outcome != OUTCOME_DAMAGED)
		table_add_rule(in->writer.table, fde->start, fde->start + fde->size,
			       rule_unsupported(failures[outcome].why, in->writer.source));
}

CPU_CLONES void interpret_fdes(struct interpreter *in, const struct fde *fde, const struct fde *end)
{
	const uint8_t *const bytes = in->records->section->bytes.at;
	struct table *table = in->writer.table;
	struct run run = { .in = in, .tail = tail_take(table, table->end) };

	for (; fde < end; fde++) {
		const struct table_mark before = tail_mark(&run.tail);
		const uint8_t *program = bytes + fde->program_off;
		enum outcome outcome;

		/* In address order, the FDEs' instructions are scattered over the section. */
		if (end - fde > PREFETCH_FDES)
			__builtin_prefetch(bytes + fde[PREFETCH_FDES].program_off);
		run.initial = &in->cies[fde->cie];
		run.depth = 0;
		run.end = fde->start + fde->size;
		set_state(&run, run.initial->state);
		tail_skip_to(&run.tail, table, fde->start, run.end);
		outcome = run.initial->outcome
				  ?: run_program(&run, (struct cursor){ program,
									program + fde->program_size,
									false });
		if (likely(outcome == OUTCOME_OK)) {
			/* The last state holds to the end of the FDE. */
			advance(&run, run.end - tail_address(&run.tail));
		} else {
			reject_fde(in, fde, before, outcome);
			run.tail = tail_take(table, table->end);
		}
	}
	tail_give_back(&run.tail, table);
}
