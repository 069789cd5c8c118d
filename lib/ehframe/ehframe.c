/*
 * Runs a section's FDEs through the interpreter, in parallel, and handles what instructions
 * alone do not tell: signal trampolines and stack switches.
 */
#include "ehframe/ehframe.h"

#include <dwarf.h>

#include "base/parallel.h"
#include "deltas/combine.h"
#include "deltas/hints.h"
#include "ehframe/expression.h"
#include "ehframe/interpret.h"

#define MIN_FDES_PER_THREAD 8192
#define MAX_PARTS 16
#define TRAMPOLINE_MAX_BYTES 64
#define PEEK_BYTES 4096
/* For guessing the number of rows. Real files take a little more, so the guess is high. */
#define SECTION_BYTES_PER_ROW 4

/* One thread's share of the FDEs, and its rows. The alignment prevents false sharing. */
struct part {
	const struct ehframe_request *request;
	const struct records *records;
	bool tracks_extra;
	size_t first, end; /* indices in records->fdes */
	struct record_faults faults;
	struct table table;
	uint64_t trampoline_sizes;
	/* The code that was read last, since tiny functions come in groups. */
	struct range peeked;
	uint8_t code[PEEK_BYTES];
} __attribute__((aligned(64)));

/* Does the FDE begin by loading the CFA from the sp that the kernel saves in a signal frame? */
static bool describes_signal_frame(const struct part *job, const struct fde *fde)
{
	const struct arch *arch = job->table.arch;
	struct cursor c =
		cursor_over(job->records->section->bytes.at + fde->program_off, fde->program_size);
	struct deltac_cfa cfa;
	enum deltac_reason why;

	return cursor_u8(&c) == DW_CFA_def_cfa_expression &&
	       expression_as_cfa(arch, cursor_cut(&c, cursor_uleb(&c)), &cfa, &why) &&
	       cfa.form == DELTAC_CFA_LOADED && cfa.reg == arch->sp && !cfa.scale && !cfa.addend &&
	       cfa.offset == arch->signal_sp_offset;
}

static bool has_no_instructions(const struct part *job, const struct fde *fde)
{
	return !fde->program_size ||
	       job->records->section->bytes.at[fde->program_off] == DW_CFA_nop;
}

/* An FDE may begin one nop early, for unwinders that look up pc - 1. */
static uint64_t sizes_for(const struct arch *arch, const struct code_pattern *pattern)
{
	return (1ULL | 1ULL << arch->instruction_align) << pattern->size;
}

/* A bit for each size that the FDE of a trampoline may have, if its CIE does not mark it. */
static uint64_t trampoline_sizes(const struct arch *arch)
{
	uint64_t sizes = 0;

	for (const struct code_pattern *pattern = arch->sigreturn; pattern->size; pattern++)
		sizes |= sizes_for(arch, pattern);
	return sizes;
}

/* How much to read at an FDE, so that one read serves those nearby that may need it too. */
static size_t bytes_to_peek(const struct part *job, const struct fde *first)
{
	const struct fde *end = job->records->fdes.at + job->end;
	size_t size = first->size;

	for (const struct fde *fde = first + 1;
	     fde < end && fde->start + fde->size - first->start <= PEEK_BYTES; fde++)
		if (fde_has_size_in(fde, job->trampoline_sizes))
			size = fde->start + fde->size - first->start;
	return size;
}

/* The code of an FDE that is no longer than PEEK_BYTES, or NULL if it cannot be read. */
static const uint8_t *peek_code(struct part *job, const struct fde *fde)
{
	const struct image *image = job->request->image;

	if (fde->start < job->peeked.start || fde->start + fde->size > job->peeked.end) {
		uint64_t file_off, size = image_locate(image, fde->start, &file_off);

		size = MIN(size, bytes_to_peek(job, fde));
		job->peeked = (struct range){ 0 };
		if (size < fde->size || !image_peek(image, fde->start, job->code, size))
			return NULL;
		job->peeked = (struct range){ fde->start, fde->start + size };
	}
	return job->code + (fde->start - job->peeked.start);
}

/*
 * Does the FDE cover a signal return trampoline? The CIE's augmentation "S" does not prove it:
 * that only says that the caller's pc is not a return address. And some trampolines have an
 * ordinary CIE and an empty FDE, which give a false rule. So unless the FDE describes the
 * kernel's signal frame, look for the rt_sigreturn system call in the code.
 */
static NOINLINE bool is_trampoline(struct part *job, const struct fde *fde)
{
	const struct arch *arch = job->table.arch;
	bool marked = job->records->cies.at[fde->cie].is_signal;

	if (marked && describes_signal_frame(job, fde))
		return true;
	if (fde->size > TRAMPOLINE_MAX_BYTES || !(marked || has_no_instructions(job, fde)))
		return false;
	for (const struct code_pattern *pattern = arch->sigreturn; pattern->size; pattern++) {
		const uint8_t *code;

		if (!marked && !fde_has_size_in(fde, sizes_for(arch, pattern)))
			continue;
		code = peek_code(job, fde);
		if (code && memmem(code, fde->size, pattern->bytes, pattern->size))
			return true;
	}
	return false;
}

static bool has_signal_cie(const struct records *records)
{
	vec_each (cie, &records->cies)
		if (cie->is_signal)
			return true;
	return false;
}

static void compile_part(void *context, size_t index)
{
	struct part *job = (struct part *)context + index;
	const struct records *records = job->records;
	const enum deltac_source source = job->request->source;
	const uint64_t sizes = job->trampoline_sizes = trampoline_sizes(job->table.arch);
	const uint64_t suspect_sizes = has_signal_cie(records) ? UINT64_MAX : sizes;
	scoped(interpreter_drop) struct interpreter *in =
		interpreter_new(records, &job->table, source, job->tracks_extra, &job->faults);
	const struct fde *done, *end;

	if (!in)
		job->table.failure = DELTAC_SYSTEM;
	if (!in || job->first == job->end)
		return;
	done = records->fdes.at + job->first;
	end = records->fdes.at + job->end;
	for (const struct fde *fde = done; fde < end; fde++) {
		if (!fde_has_size_in(fde, suspect_sizes) || !is_trampoline(job, fde))
			continue;
		interpret_fdes(in, done, fde);
		table_add_rule(&job->table, fde->start, fde->start + fde->size,
			       rule_of_kind(DELTAC_SIGNAL, source));
		done = fde + 1;
	}
	interpret_fdes(in, done, end);
}

/* Each thread compiles consecutive FDEs into its own table, and the tables are then joined. */
static bool compile_fdes(const struct ehframe_request *request, const struct records *records,
			 bool tracks_extra, struct table *table, struct record_faults *faults,
			 struct deltac_error *err)
{
	size_t fdes = records->fdes.len, count = MIN(fdes / MIN_FDES_PER_THREAD, MAX_PARTS);
	size_t rows = fdes ? records->section->bytes.len / SECTION_BYTES_PER_ROW : 0;
	struct part parts[MAX_PARTS];
	bool ok = true;

	count = count > 1 ? MIN(count, request->threads ?: usable_cores()) : 1;
	for (size_t i = 0; i < count; i++) {
		parts[i] = (struct part){ request,
					  records,
					  tracks_extra,
					  fdes * i / count,
					  fdes * (i + 1) / count,
					  .faults.count = 0 };
		/* A new thread would get this memory from a new arena, a page fault at a time. */
		table_init(&parts[i].table, request->image->arch);
		table_reserve(&parts[i].table, i ? rows / count : rows);
	}
	parallel_run(&(struct parallel){
		.count = count, .threads = count, .context = parts, .work = compile_part });

	table_free(table);
	*table = parts[0].table;
	*faults = records->faults;
	for (size_t i = 0; i < count; i++) {
		const struct record_faults *more = &parts[i].faults;

		if (more->count) {
			record_fault(faults, more->first_offset, more->first_cause);
			faults->count += more->count - 1;
		}
		if (i) {
			ok = ok && table_finish(&parts[i].table, err) &&
			     table_append(table, &parts[i].table, err);
			table_free(&parts[i].table);
		}
	}
	return ok && table_finish(table, err);
}

/* Is some CFA based on the extra register (rbx), as in ld.so's lazy-binding resolver? */
static bool has_cfa_in_extra(const struct table *table)
{
	for (uint32_t id = 1; id < table->rules.count; id++) {
		const struct deltac_rule *rule = table_rule(table, id);

		if (rule->kind == DELTAC_FRAME && rule->cfa.reg == table->arch->extra)
			return true;
	}
	return false;
}

/*
 * Language runtimes give the augmentation "S" to code that switches stacks, because debuggers
 * let only a signal frame have its CFA below sp. Hints pass that permission on to the unwinder.
 */
static bool hint_stack_switches(const struct records *records, struct table *table,
				struct deltac_error *err)
{
	scoped_free hint_vec hints = { 0 };

	if (!has_signal_cie(records))
		return true;
	vec_each (fde, &records->fdes)
		if (records->cies.at[fde->cie].is_signal &&
		    table_lookup(table, fde->start)->kind != DELTAC_SIGNAL &&
		    !vec_push(&hints, (struct hinted){ fde->start, fde->start + fde->size,
						       DELTAC_HINT_OTHER_STACK }))
			return fail_memory(err);
	return table_add_hints(table, &hints, err);
}

bool ehframe_compile(const struct ehframe_request *request, struct table *table,
		     struct deltac_error *err)
{
	scoped(records_free) struct records records;
	struct record_faults faults;
	bool ok;

	*table = (struct table){ 0 };
	/*
	 * Tracking the extra register multiplies the distinct rules, and few files need it. So
	 * it is tracked in a second pass, if the first has found a CFA that is based on it.
	 */
	ok = records_find(&records, request->image, request->section, err) &&
	     compile_fdes(request, &records, false, table, &faults, err) &&
	     (!has_cfa_in_extra(table) ||
	      compile_fdes(request, &records, true, table, &faults, err)) &&
	     hint_stack_switches(&records, table, err) &&
	     (!request->outline || outline_of(request->image, &records, request->outline, err));
	if (ok && request->outline)
		request->outline->has_faults = faults.count > records.faults.count;
	if (ok && faults.count)
		warn_about(request->warn, request->image->file->path,
			   "%zu unusable record%s in .%s; the first, at offset 0x%zx: %s",
			   faults.count, faults.count == 1 ? "" : "s",
			   request->section->is_eh ? "eh_frame" : "debug_frame",
			   faults.first_offset, faults.first_cause);
	return ok;
}
