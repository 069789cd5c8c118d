/*
 * Walks the whole address range in steps over which neither the blob's rule nor libdw's row
 * changes. Each step is compared with the first CFI section, in the compiler's order of
 * precedence, that has an FDE there. simulate.h says how two descriptions of a frame are
 * compared.
 */
#include "validate/against_libdw.h"

#include "validate/simulate.h"
#include "validate/witness.h"

#define MAX_WITNESSES 12

struct check {
	const struct image *image;
	struct verdict *verdict;
	/* One for each CFI section, in the compiler's order of precedence. */
	struct witness witnesses[MAX_WITNESSES];
	enum deltac_source sources[MAX_WITNESSES];
	size_t count;
	bool lacks_debug_file;
};

enum finding {
	AGREES,
	DIFFERS,
	CANNOT_TELL,
};

static enum finding compare_outcomes(struct outcome ours, struct outcome theirs)
{
	if (theirs.kind == OUTCOME_UNKNOWN)
		return CANNOT_TELL;
	return ours.kind == theirs.kind && ours.number == theirs.number ? AGREES : DIFFERS;
}

static enum finding compare_frames(const struct unwound *ours, const struct unwound *theirs)
{
	const enum finding findings[] = {
		compare_outcomes(ours->cfa, theirs->cfa),
		compare_outcomes(ours->sp, theirs->sp),
		compare_outcomes(ours->ra, theirs->ra),
		compare_outcomes(ours->fp, theirs->fp),
	};
	enum finding worst = AGREES;

	/* The other registers are found from the CFA. */
	if (findings[0] != AGREES)
		return findings[0];
	for (size_t i = 1; i < ARRAY_LEN(findings); i++)
		if (worst != DIFFERS && findings[i] != AGREES)
			worst = findings[i];
	/* libdw takes rbx to be undefined by default, so compare only two known values. */
	if (ours->extra.kind == OUTCOME_NUMBER && theirs->extra.kind == OUTCOME_NUMBER &&
	    ours->extra.number != theirs->extra.number)
		return DIFFERS;
	return worst;
}

static bool holds_sigreturn(const struct image *image, struct range range)
{
	uint8_t code[64];
	size_t size = range.end - range.start;

	if (size > sizeof(code) || !image_peek(image, range.start, code, size))
		return false;
	for (const struct code_pattern *pattern = image->arch->sigreturn; pattern->size; pattern++)
		if (memmem(code, size, pattern->bytes, pattern->size))
			return true;
	return false;
}

/*
 * Compares the rule with libdw's row at vaddr. If either depends on the pc, the finding holds
 * for that address alone, and *until is lowered to vaddr + 1.
 */
static enum finding compare_rule(const struct check *check, const struct deltac_rule *rule,
				 const struct witness_fde *fde, Dwarf_Frame *frame, uint64_t vaddr,
				 uint64_t *until)
{
	const struct arch *arch = check->image->arch;
	struct unwound theirs = simulate_libdw(arch, frame, vaddr);
	bool is_signal = theirs.marked_signal && is_signal_cfa(arch, theirs.cfa);
	struct unwound ours;

	switch (rule->kind) {
	case DELTAC_SIGNAL:
		return is_signal || holds_sigreturn(check->image, fde->range) ? AGREES : DIFFERS;
	case DELTAC_STOP:
		return compare_outcomes((struct outcome){ OUTCOME_UNDEFINED, 0 }, theirs.ra);
	case DELTAC_UNSUPPORTED:
		if (rule->reason == DELTAC_WHY_OPCODE || rule->reason == DELTAC_WHY_NESTING)
			return CANNOT_TELL;
		return theirs.is_plain || theirs.ra.kind == OUTCOME_UNDEFINED ? DIFFERS : AGREES;
	case DELTAC_FRAME:
	case DELTAC_PLT:
		ours = simulate_rule(arch, rule, vaddr);
		if (ours.uses_pc || theirs.uses_pc)
			*until = vaddr + 1;
		return is_signal ? DIFFERS : compare_frames(&ours, &theirs);
	default:
		return DIFFERS;
	}
}

static void record(struct check *check, const struct deltac_rule *rule, enum finding finding,
		   struct range range, Dwarf_Frame *frame)
{
	const struct arch *arch = check->image->arch;
	struct verdict *verdict = check->verdict;
	uint64_t size = range.end - range.start;

	if (finding == DIFFERS)
		verdict_differs(verdict, range.start, size, rule_format(arch, rule),
				frame ? describe_libdw(arch, frame) : (struct rule_text){ "none" });
	else if (finding == CANNOT_TELL)
		verdict->unchecked += size;
	else if (rule->kind == DELTAC_NONE)
		verdict->gaps += size;
	else if (rule->kind == DELTAC_UNSUPPORTED)
		verdict->unsupported += size;
	else
		verdict->exact += size;
}

/* True if libdw cannot evaluate the FDE up to its last address. */
static bool is_damaged(const struct witness *witness, const struct witness_fde *fde)
{
	scoped_free Dwarf_Frame *last = witness_row(witness, fde->range.end - 1);

	return !last;
}

/* Checks the rule from vaddr up to the next FDE or row boundary, and returns that address. */
static uint64_t check_step(struct check *check, const struct deltac_rule *rule, uint64_t vaddr,
			   uint64_t until)
{
	bool has_no_witness = rule->source == DELTAC_FROM_GO ||
			      rule->source == DELTAC_FROM_INFERENCE ||
			      rule->source >= SOURCE_COUNT ||
			      (rule->source == DELTAC_FROM_DEBUG_FILE && check->lacks_debug_file);
	enum finding finding = rule->kind == DELTAC_NONE ? AGREES : DIFFERS;
	scoped_free Dwarf_Frame *frame = NULL;

	/* A repair differs from the CFI on purpose. */
	if (rule->source == DELTAC_FROM_REPAIR) {
		check->verdict->repaired += until - vaddr;
		return until;
	}
	if (has_no_witness)
		finding = CANNOT_TELL;
	for (size_t i = 0; i < check->count; i++) {
		const struct witness *witness = &check->witnesses[i];
		const struct witness_fde *fde = witness_fde_at(witness, vaddr, &until);
		Dwarf_Addr row_end;

		if (!fde)
			continue;
		/* The compiler prefers .gopclntab to Go's .debug_frame, which has no rbp rules. */
		if (rule->source == DELTAC_FROM_GO && check->sources[i] != DELTAC_FROM_EH_FRAME)
			break;
		/* The compiler drops a damaged FDE, and a later source may cover its range. */
		if (rule->source != check->sources[i] && is_damaged(witness, fde)) {
			finding = CANNOT_TELL;
			continue;
		}
		frame = witness_row(witness, vaddr);
		finding = CANNOT_TELL;
		if (frame && dwarf_frame_info(frame, NULL, &row_end, NULL) >= 0) {
			until = MAX(MIN(until, row_end + witness->shift), vaddr + 1);
			finding = compare_rule(check, rule, fde, frame, vaddr, &until);
		}
		break;
	}
	record(check, rule, finding, (struct range){ vaddr, until }, frame);
	return until;
}

/* Checks one row or gap. Outside executable code, a gap is not counted and a rule is wrong. */
static void check_range(struct check *check, const struct deltac_rule *rule, uint64_t start,
			uint64_t end)
{
	const range_vec *code = &check->image->code;

	while (start < end) {
		const struct range *inside = image_code_at(check->image, start);
		size_t next = inside ? 0 : vec_count_up_to(code, start);
		uint64_t until;

		if (inside) {
			start = check_step(check, rule, start, MIN(end, inside->end));
			continue;
		}
		until = next < code->len ? MIN(end, code->at[next].start) : end;
		if (rule->kind != DELTAC_NONE)
			record(check, rule, DIFFERS, (struct range){ start, until }, NULL);
		start = until;
	}
}

static bool add_witnesses(struct check *check, const frame_vec *frames, enum deltac_source debug,
			  struct deltac_error *err)
{
	vec_each (section, frames) {
		check->sources[check->count] = section->is_eh ? DELTAC_FROM_EH_FRAME : debug;
		if (!witness_open(&check->witnesses[check->count++], check->image, section, err))
			return false;
	}
	return true;
}

static void check_close(struct check *check)
{
	while (check->count)
		witness_close(&check->witnesses[--check->count]);
}

bool verify_blob(const struct blob *blob, const struct binary *binary,
		 const frame_vec *debug_frames, struct verdict *verdict, struct deltac_error *err)
{
	const struct deltac_rule none = { 0 };
	bool used_debug_file = blob->info.sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE);
	scoped(check_close) struct check check = {
		.image = &binary->image,
		.verdict = verdict,
		.lacks_debug_file = !debug_frames || !debug_frames->len,
	};
	struct row row = table_rows(&blob->table);

	*verdict = (struct verdict){ 0 };
	if (blob->info.arch != binary->image.arch)
		return fail(err, DELTAC_MISMATCH, "the blob is for another machine");
	if (!add_witnesses(&check, &binary->frames, DELTAC_FROM_DEBUG_FRAME, err) ||
	    (used_debug_file && debug_frames &&
	     !add_witnesses(&check, debug_frames, DELTAC_FROM_DEBUG_FILE, err)))
		return false;
	check_range(&check, &none, 0, row.end);
	while (row_next(&row))
		check_range(&check, row_rule(&row), row.start, row.end);
	check_range(&check, &none, row.end, UINT64_MAX);
	return true;
}
