/*
 * Infers rules for the gaps, the code that no unwind table covers, by abstract interpretation
 * of its instructions.
 *
 * 1. Collect likely function entries, each with the strength of its evidence: symbols, init
 *    and fini arrays, and relocated pointers. Direct calls add more on the way.
 * 2. Analyse each function (function.c). Starting from the state at a call, follow every path
 *    once (explore.c, runs.c) and track what registers and stack slots hold (state.c). The state
 *    before an instruction gives its rule (describe.c). Paths that meet must agree, and a
 *    return must find sp and the return address as they were on entry. Callees are analysed on
 *    demand, to learn whether they return.
 * 3. Sweep what is left: try a function at each pointer's target, and wherever the code before
 *    seems to end.
 * 4. Drop short runs of code that nothing names and that border on unexplained bytes, since
 *    those may be data.
 * 5. Turn each run of bytes with one rule into a row.
 *
 * Results are kept in marks on the bytes (marks.h), so a failed analysis can be undone. Its
 * function then gets no rules at all, because a wrong rule is worse than none. A budget of
 * instructions keeps the time linear in the size of the gaps.
 */
#include "infer/infer.h"

#include "deltas/combine.h"
#include "elf/symtab.h"
#include "fileid/data_digest.h"
#include "infer/analysis.h"

/* The budget, in instructions, lets each be decoded a few times. */
#define BUDGET_PER_BYTE 3
#define BUDGET_MIN 4096
#define MIN_BYTES_FOR_FRAMES (16U << 10)
#define DISCARDED_BYTES (8U << 20)
#define MIN_GUESSED_RUN_BYTES 512

static void inference_free(struct inference *in)
{
	gaps_free(&in->gaps);
	imports_free(&in->imports);
	marks_free(&in->marks);
	frames_end(&in->frames);
	vec_free(&in->branches);
	vec_free(&in->runs);
	vec_free(&in->joins);
	vec_free(&in->paths);
	vec_free(&in->cases);
	vec_free(&in->after_calls);
	vec_free(&in->unresolved_jumps);
	vec_free(&in->deferred);
	vec_free(&in->signal_returns);
}

void note_lead(struct inference *in, uint64_t vaddr)
{
	struct inference_request *request = in->request;

	/* A gap that was not read ends at the next aligned address, and does not begin at one. */
	if (request->outline && vaddr % 16 && image_code_at(in->image, vaddr) &&
	    table_lookup(in->known, vaddr)->kind == DELTAC_NONE)
		request->needs_all_gaps |=
			!outline_holds(request->outline, (struct range){ vaddr, vaddr + 1 });
}

/* Records evidence for a function entry. Symbols are queued; pointers wait for the sweep. */
static void note_entry(struct inference *in, uint64_t vaddr, enum evidence evidence)
{
	size_t at = gaps_index(&in->gaps, vaddr);

	if (at == NOT_IN_GAPS)
		note_lead(in, vaddr);
	if (at == NOT_IN_GAPS || marks_note(&in->marks, at).evidence >= evidence ||
	    marks_is_claimed(&in->marks, at))
		return;
	marks_set_note(&in->marks, at, (union note){ .evidence = evidence });
	if (evidence >= EVIDENCE_SYMBOL)
		in->lacked_memory |= !vec_push(&in->deferred, vaddr);
}

/* Bytes that are owned but have no rule cannot be claimed as code. */
static void note_data(struct inference *in, const struct gap *gap, uint64_t vaddr, uint64_t size)
{
	size_t at = gap_index(gap, vaddr), end = at + MIN(size, gap->end - vaddr);

	marks_reserve(&in->marks, at, marks_find(&in->marks, at, end, true), RULE_NONE);
}

/* The cold part of a function has a symbol, but is entered with that function's frame. */
static bool is_cold_part(const struct symtab *symtab, const Elf64_Sym *symbol)
{
	const char *name =
		ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ? symtab_name(symtab, symbol) : "";

	return strstr(name, ".cold") || strstr(name, ".__part.");
}

static bool note_symbols(struct inference *in, const char *section_name, struct deltac_error *err)
{
	scoped(symtab_free) struct symtab symtab = { 0 };

	if (!symtab_read(&symtab, in->image, section_name, err))
		return false;
	vec_each (symbol, &symtab.symbols) {
		const struct gap *gap = gaps_find(&in->gaps, symbol->st_value);
		int type = ELF64_ST_TYPE(symbol->st_info);

		if (!gap && (type == STT_FUNC || type == STT_GNU_IFUNC))
			note_lead(in, symbol->st_value);
		if (!gap)
			continue;
		if (type == STT_OBJECT)
			note_data(in, gap, symbol->st_value, symbol->st_size);
		else if ((type == STT_FUNC || type == STT_GNU_IFUNC) &&
			 !is_cold_part(&symtab, symbol))
			note_entry(in, symbol->st_value, EVIDENCE_SYMBOL);
	}
	return true;
}

static void note_array(struct inference *in, int64_t array_tag, int64_t size_tag)
{
	uint64_t array = dynamic_value(in->image, array_tag), pointers[256];
	size_t count = MIN(dynamic_value(in->image, size_tag) / 8, ARRAY_LEN(pointers));

	if (count && image_peek(in->image, array, pointers, 8 * count))
		while (count--)
			note_entry(in, pointers[count], EVIDENCE_SYMBOL);
}

static int highest_first(const void *a, const void *b)
{
	return compare_u64(b, a);
}

static bool note_entries(struct inference *in, struct deltac_error *err)
{
	/* Many relative relocations are worth reading only for large gaps. */
	const size_t most_pointers =
		MAX_DIGESTED_POINTERS + (in->request->may_read_data ? in->gaps.size : 0);

	if (!note_symbols(in, ".dynsym", err) || !note_symbols(in, ".symtab", err) ||
	    !imports_read(&in->imports, in->image, &in->gaps, most_pointers, err))
		return false;
	note_entry(in, dynamic_value(in->image, DT_INIT), EVIDENCE_SYMBOL);
	note_entry(in, dynamic_value(in->image, DT_FINI), EVIDENCE_SYMBOL);
	note_array(in, DT_INIT_ARRAY, DT_INIT_ARRAYSZ);
	note_array(in, DT_FINI_ARRAY, DT_FINI_ARRAYSZ);
	vec_each (rela, &in->imports.relocations)
		if (relocation_is_relative(in->image, rela))
			note_entry(in, rela->r_addend, EVIDENCE_POINTER);
	imports_drop_pointers(&in->imports);
	note_lead(in, in->image->header->e_entry);
	/* They are taken from the end, and address order is the kindest to caches. */
	vec_sort(&in->deferred, highest_first);
	return true;
}

static void analyse_deferred(struct inference *in)
{
	while (in->deferred.len)
		analyse_function(in, in->deferred.at[--in->deferred.len], EVIDENCE_NONE);
}

static bool follows_function_end(struct inference *in, const struct gap *gap, uint64_t vaddr)
{
	return in->arch->follows_function_end(gaps_bytes(&in->gaps, gap, vaddr), vaddr - gap->start,
					      gap->end - vaddr, vaddr);
}

/* The first address from vaddr that is not claimed, or with is_claimed the first that is. */
static uint64_t find_in_gap(const struct inference *in, const struct gap *gap, uint64_t vaddr,
			    bool is_claimed)
{
	size_t at = gap_index(gap, vaddr);

	return vaddr + (marks_find(&in->marks, at, gap_index(gap, gap->end), is_claimed) - at);
}

/* The first address from vaddr that has a mark, or that may follow the end of a function. */
static uint64_t skip_unexplained(struct inference *in, const struct gap *gap, uint64_t vaddr)
{
	size_t skipped = ARCH_SKIPPED_BYTES;

	while (skipped == ARCH_SKIPPED_BYTES) {
		uint64_t ahead = marks_ahead(&in->marks, gap_index(gap, vaddr));

		skipped = in->arch->skip_function_body(gaps_bytes(&in->gaps, gap, vaddr),
						       vaddr - gap->start, gap->end - vaddr, vaddr);
		if (ahead)
			skipped = MIN(skipped, (size_t)__builtin_ctzll(ahead));
		vaddr += skipped;
	}
	return vaddr;
}

/* The next aligned address after vaddr that the sweep must look at, or one past the gap. */
static uint64_t sweep_step(struct inference *in, const struct gap *gap, uint64_t vaddr,
			   bool follows_code)
{
	const struct arch *arch = in->arch;

	do {
		vaddr = (vaddr | (arch->instruction_align - 1)) + 1;
		if (vaddr >= gap->end)
			break;
		if (follows_code)
			vaddr = find_in_gap(in, gap, vaddr, false);
		else if (arch->skip_function_body)
			vaddr = skip_unexplained(in, gap, vaddr);
	} while (vaddr & (arch->instruction_align - 1));
	return vaddr;
}

/*
 * Looks for unnamed functions: after explained code, at pointers, and after likely ends. From here
 * on, every claimed byte is owned whenever no function is being analysed.
 */
static void sweep(struct inference *in, const struct gap *gap)
{
	bool follows_code = true;

	for (uint64_t vaddr = gap->start; vaddr < gap->end && in->budget > 0;) {
		size_t at = gap_index(gap, vaddr);
		enum byte_status status = marks_status(&in->marks, at);
		enum evidence evidence = marks_note(&in->marks, at).evidence;

		if (status != BYTE_OWNED &&
		    (follows_code || evidence ||
		     (status == BYTE_FREE && follows_function_end(in, gap, vaddr)))) {
			uint64_t code = evidence ? vaddr : gaps_skip_padding(&in->gaps, vaddr);

			if (code != vaddr) {
				vaddr = code;
				follows_code = true;
				continue;
			}
			in->swept_to = vaddr;
			analyse_function(in, vaddr, EVIDENCE_NONE);
			analyse_deferred(in);
		}
		follows_code = marks_is_claimed(&in->marks, at);
		vaddr = sweep_step(in, gap, vaddr, follows_code);
	}
}

/* Does an instruction start in [from, to) whose function has a symbol or a direct caller? */
static bool has_trusted_code(const struct marks *marks, size_t from, size_t to)
{
	for (size_t at = from; at < to; at++)
		if (marks_is_start(marks, at) &&
		    (!marks_claim(marks, at).is_guess ||
		     marks_note(marks, at).evidence >= EVIDENCE_SYMBOL))
			return true;
	return false;
}

/* The end of the run of owned bytes and padding that starts at vaddr. */
static uint64_t explained_up_to(struct inference *in, const struct gap *gap, uint64_t vaddr)
{
	for (uint64_t before = gap->end; vaddr != before && vaddr < gap->end;) {
		before = vaddr;
		vaddr = find_in_gap(in, gap, vaddr, false);
		if (vaddr == before)
			vaddr += padding_size(in->arch, gaps_bytes(&in->gaps, gap, vaddr),
					      gap->end - vaddr);
	}
	return vaddr;
}

/*
 * A short run of guessed code that is followed by unexplained bytes probably passed by chance.
 * It may be a constant that decodes as a return, or a fragment of code with another calling
 * convention.
 */
static void drop_short_guesses(struct inference *in, const struct gap *gap)
{
	for (uint64_t start, end = gap->start;
	     (start = find_in_gap(in, gap, end, true)) < gap->end;) {
		size_t from = gap_index(gap, start);

		end = explained_up_to(in, gap, start);
		if (end < gap->end && end - start < MIN_GUESSED_RUN_BYTES &&
		    !has_trusted_code(&in->marks, from, gap_index(gap, end)))
			marks_set_status(&in->marks, from, gap_index(gap, end), BYTE_TRIED);
	}
}

static void add_rows(struct inference *in, const struct gap *gap)
{
	const uint64_t to_vaddr = gap->start - gap->at;
	const size_t last = gap_index(gap, gap->end);

	for (size_t base = gap->at - gap->at % CELL_BYTES; base < last; base += CELL_BYTES) {
		uint32_t rule_ids[CELL_BYTES];
		uint64_t firsts = marks_split_cell(&in->marks, cell_of(&in->marks, base), rule_ids);

		/* The rows can take the place of the marks in memory. */
		if (base && base % DISCARDED_BYTES == 0)
			marks_discard(&in->marks, base - DISCARDED_BYTES, base);
		while (firsts) {
			size_t first = __builtin_ctzll(firsts), from = MAX(base + first, gap->at),
			       to;

			firsts &= firsts - 1;
			to = MIN(base + (firsts ? __builtin_ctzll(firsts) : CELL_BYTES), last);
			if (from < to && rule_ids[first] != RULE_NONE)
				table_add(in->table, from + to_vaddr, to + to_vaddr,
					  rule_ids[first]);
		}
	}
}

/*
 * A signal trampoline's first byte is a return address, so unwinders look up the byte before
 * it. This adds a rule for that byte where the trampoline's FDE leaves it out.
 */
static bool widen_known_trampolines(struct inference *in, struct deltac_error *err)
{
	scoped(table_free) struct table bytes = { 0 };
	unsigned int before = in->arch->instruction_align;
	bool has_any = false;

	for (uint32_t id = 1; id < in->known->rules.count; id++)
		has_any |= table_rule(in->known, id)->kind == DELTAC_SIGNAL;
	if (!has_any)
		return true;
	table_init(&bytes, in->arch);
	for (struct row row = table_rows(in->known); row_next(&row);)
		if (row_rule(&row)->kind == DELTAC_SIGNAL &&
		    row.end - row.start == in->arch->sigreturn->size &&
		    image_code_at(in->image, row.start - before) &&
		    table_lookup(in->known, row.start - before)->kind == DELTAC_NONE &&
		    table_lookup(in->known, row.start - 1)->kind == DELTAC_NONE)
			table_add_rule(&bytes, row.start - before, row.start,
				       rule_of_kind(DELTAC_SIGNAL, DELTAC_FROM_INFERENCE));
	return table_finish(&bytes, err) && table_fill_gaps(in->table, &bytes, err);
}

bool infer_rules(struct inference_request *request, struct table *inferred,
		 struct deltac_error *err)
{
	const struct image *image = request->image;
	scoped(inference_free) struct inference in = { image,
						       image->arch,
						       request->known,
						       inferred,
						       .gaps = *request->gaps,
						       .request = request };

	*request->gaps = (struct gaps){ 0 };
	table_init(inferred, image->arch);
	if (in.gaps.list.len || request->outline) {
		in.budget = BUDGET_MIN + BUDGET_PER_BYTE * (int64_t)in.gaps.size;
		if (!marks_init(&in.marks, in.gaps.size))
			return fail_memory(err);
		state_at_entry(in.arch, &in.at_entry.state);
		derive_rule(&in, &in.at_entry);
		if (in.gaps.size >= MIN_BYTES_FOR_FRAMES && !frames_init(&in))
			return fail_memory(err);
		find_signal_returns(&in);
		mark_signal_returns(&in, false);
		if (!note_entries(&in, err))
			return false;
		if (image->header->e_entry && claim_root(&in, image->header->e_entry))
			release_runs(&in, 0, BYTE_OWNED);
		analyse_deferred(&in);
		vec_each (gap, &in.gaps.list)
			sweep(&in, gap);
		vec_each (gap, &in.gaps.list)
			drop_short_guesses(&in, gap);
		mark_signal_returns(&in, true);
		list_entry(&in, image->header->e_entry);
		vec_each (trampoline, &in.signal_returns)
			list_entry(&in, *trampoline);
		vec_free(&in.gaps.bytes);
		vec_each (gap, &in.gaps.list)
			add_rows(&in, gap);
	}
	if (in.gaps.has_failed) {
		*err = in.gaps.err;
		return false;
	}
	if (in.lacked_memory || in.marks.lacked_memory)
		return fail_memory(err);
	return table_finish(inferred, err) && widen_known_trampolines(&in, err);
}
