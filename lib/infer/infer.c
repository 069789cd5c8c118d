/*
 * Infers rules for the gaps, the code that no unwind table covers, by abstract interpretation
 * of its instructions.
 *
 * 1. Collect likely function entries, each with the strength of its evidence: symbols, init
 *    and fini arrays, and relocated pointers. Direct calls add more on the way.
 * 2. Analyse each function (function.c). Starting from the state at a call, follow every path
 *    once (explore.c) and track what registers and stack slots hold (state.c). The state
 *    before an instruction gives its rule (describe.c). Paths that meet must agree, and a
 *    return must find sp and the return address as they were on entry. Callees are analysed on
 *    demand, to learn whether they return.
 * 3. Sweep what is left: try a function at each pointer's target, and wherever the code before
 *    seems to end.
 * 4. Drop short runs of code that nothing names and that border on unexplained bytes, since
 *    those may be data.
 * 5. Turn each run of bytes with one rule into a row.
 *
 * Results are kept in a mark for each byte (gaps.h), so a failed analysis can be undone. Its
 * function then gets no rules at all, because a wrong rule is worse than none. A budget of
 * instructions keeps the time linear in the size of the gaps.
 */
#include "infer/infer.h"

#include "deltas/combine.h"
#include "infer/analysis.h"

/* The budget, in instructions, lets each be decoded a few times. */
#define BUDGET_PER_BYTE 3
#define BUDGET_MIN 4096
/* Relative relocations are read only if they number at most this plus the bytes in the gaps. */
#define POINTERS_MIN 16384
#define MIN_GUESSED_RUN_BYTES 512

static void inference_free(struct inference *in)
{
	gaps_free(&in->gaps);
	imports_free(&in->imports);
	vec_free(&in->steps);
	vec_free(&in->joins);
	vec_free(&in->paths);
	vec_free(&in->cases);
	vec_free(&in->after_calls);
	vec_free(&in->unresolved_jumps);
	vec_free(&in->deferred);
}

/* Records evidence for a function entry. Symbols are queued; pointers wait for the sweep. */
static void note_entry(struct inference *in, uint64_t vaddr, enum evidence evidence)
{
	struct mark *mark = gaps_mark(&in->gaps, vaddr);

	if (!mark || mark->evidence >= evidence || mark->status == BYTE_OWNED)
		return;
	mark->evidence = evidence;
	if (evidence >= EVIDENCE_SYMBOL)
		in->lacked_memory |= !vec_push(&in->deferred, vaddr);
}

/* Bytes that are owned but have no rule cannot be claimed as code. */
static void note_data(struct inference *in, uint64_t vaddr, uint64_t size)
{
	const struct gap *gap = gaps_find(&in->gaps, vaddr);
	struct mark *mark = gaps_mark(&in->gaps, vaddr);

	size = gap ? MIN(size, gap->end - vaddr) : 0;
	for (size_t i = 0; i < size && mark[i].status != BYTE_OWNED; i++)
		mark[i] = (struct mark){ .status = BYTE_OWNED };
}

/* The cold part of a function has a symbol, but is entered with that function's frame. */
static bool is_cold_part(const struct image *image, const Elf64_Shdr *table,
			 const Elf64_Sym *symbol)
{
	const char *name = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL
				   ? elf_strptr(image_elf(image), table->sh_link, symbol->st_name)
				   : NULL;

	return name && (strstr(name, ".cold") || strstr(name, ".__part."));
}

static bool note_symbols(struct inference *in, const char *section_name, struct deltac_error *err)
{
	const Elf64_Shdr *table = image_section(in->image, section_name);
	scoped_free byte_vec bytes = { 0 };

	if (!table || table->sh_size > LIMIT_SECTION_BYTES ||
	    !lies_within(table->sh_offset, table->sh_size, in->image->file->stat.st_size))
		return true;
	if (!file_read_vec(in->image->file, table->sh_offset, table->sh_size, &bytes, err))
		return false;
	for (size_t i = 0; i < bytes.len / sizeof(Elf64_Sym); i++) {
		const Elf64_Sym *symbol = (const Elf64_Sym *)bytes.at + i;
		int type = ELF64_ST_TYPE(symbol->st_info);

		if (symbol->st_shndx == SHN_UNDEF || !gaps_mark(&in->gaps, symbol->st_value))
			continue;
		if (type == STT_OBJECT)
			note_data(in, symbol->st_value, symbol->st_size);
		else if ((type == STT_FUNC || type == STT_GNU_IFUNC) &&
			 !is_cold_part(in->image, table, symbol))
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

static bool note_entries(struct inference *in, struct deltac_error *err)
{
	if (!note_symbols(in, ".dynsym", err) || !note_symbols(in, ".symtab", err) ||
	    !imports_read(&in->imports, in->image, POINTERS_MIN + in->gaps.bytes.len, err))
		return false;
	note_entry(in, dynamic_value(in->image, DT_INIT), EVIDENCE_SYMBOL);
	note_entry(in, dynamic_value(in->image, DT_FINI), EVIDENCE_SYMBOL);
	note_array(in, DT_INIT_ARRAY, DT_INIT_ARRAYSZ);
	note_array(in, DT_FINI_ARRAY, DT_FINI_ARRAYSZ);
	vec_each (rela, &in->imports.relocations)
		if (relocation_is_relative(in->image, rela))
			note_entry(in, rela->r_addend, EVIDENCE_POINTER);
	return true;
}

static void analyse_deferred(struct inference *in)
{
	while (in->deferred.len)
		analyse_function(in, in->deferred.at[--in->deferred.len], EVIDENCE_NONE);
}

/* Looks for unnamed functions: after explained code, at pointers, and after likely ends. */
static void sweep(struct inference *in, const struct gap *gap)
{
	const struct mark *marks = in->gaps.marks + gap->at;
	const uint64_t misaligned = in->arch->instruction_align - 1;
	bool follows_code = true;

	for (uint64_t at = gap->start; at < gap->end && in->budget > 0;) {
		const struct mark *mark = &marks[at - gap->start];

		if (mark->status != BYTE_OWNED &&
		    (follows_code || mark->evidence ||
		     (mark->status == BYTE_FREE && gaps_follows_function_end(&in->gaps, at)))) {
			uint64_t code = mark->evidence ? at : gaps_skip_padding(&in->gaps, at);

			if (code != at) {
				at = code;
				follows_code = true;
				continue;
			}
			analyse_function(in, at, EVIDENCE_NONE);
			analyse_deferred(in);
		}
		follows_code = mark->status == BYTE_OWNED;
		do
			at++;
		while (at < gap->end &&
		       (at & misaligned ||
			(follows_code && marks[at - gap->start].status == BYTE_OWNED)));
	}
}

/* Does an instruction start here whose function has a symbol or a direct caller? */
static bool is_trusted(struct mark mark)
{
	return mark.is_start && (!mark.is_guess || mark.evidence >= EVIDENCE_SYMBOL);
}

/* The end of the run of owned bytes and padding that starts at `at`. */
static uint64_t explained_up_to(struct inference *in, const struct gap *gap, uint64_t at,
				bool *has_trusted_code)
{
	const struct mark *marks = in->gaps.marks + gap->at;

	for (uint64_t before = gap->end; at != before && at < gap->end;) {
		before = at;
		for (; at < gap->end && marks[at - gap->start].status == BYTE_OWNED; at++)
			*has_trusted_code |= is_trusted(marks[at - gap->start]);
		if (at == before && at < gap->end)
			at += padding_size(in->arch, gaps_bytes(&in->gaps, gap, at), gap->end - at);
	}
	return at;
}

/*
 * A short run of guessed code that is followed by unexplained bytes probably passed by chance.
 * It may be a constant that decodes as a return, or a fragment of code with another calling
 * convention.
 */
static void drop_short_guesses(struct inference *in, const struct gap *gap)
{
	struct mark *marks = in->gaps.marks + gap->at;

	for (uint64_t at = gap->start; at < gap->end; at++) {
		struct mark *first = &marks[at - gap->start];
		bool has_trusted_code = false;
		uint64_t start = at;

		if (first->status != BYTE_OWNED)
			continue;
		at = explained_up_to(in, gap, start, &has_trusted_code);
		if (!has_trusted_code && at < gap->end && at - start < MIN_GUESSED_RUN_BYTES)
			for (size_t i = 0; i < at - start; i++)
				first[i].status = BYTE_TRIED;
	}
}

static uint32_t owned_rule(struct mark mark)
{
	return mark.status == BYTE_OWNED ? mark.rule_id : RULE_NONE;
}

static void add_rows(struct inference *in)
{
	vec_each (gap, &in->gaps.list) {
		const struct mark *marks = in->gaps.marks + gap->at;

		for (size_t at = 0, end, size = gap->end - gap->start; at < size; at = end) {
			uint32_t rule_id = owned_rule(marks[at]);

			for (end = at + 1; end < size && owned_rule(marks[end]) == rule_id;)
				end++;
			if (rule_id != RULE_NONE)
				table_add(in->table, gap->start + at, gap->start + end, rule_id);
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

bool infer_rules(const struct image *image, const struct table *known, struct table *inferred,
		 uint64_t *code_digest, struct deltac_error *err)
{
	scoped(inference_free) struct inference in = { image, image->arch, known, inferred,
						       .depth = 0 };

	table_init(inferred, image->arch);
	if (!gaps_read(&in.gaps, image, known, code_digest, err))
		return false;
	if (in.gaps.list.len) {
		in.budget = BUDGET_MIN + BUDGET_PER_BYTE * (int64_t)in.gaps.bytes.len;
		mark_signal_returns(&in, false);
		if (!note_entries(&in, err))
			return false;
		if (image->header->e_entry && claim_root(&in, image->header->e_entry))
			release_steps(&in, 0, BYTE_OWNED);
		analyse_deferred(&in);
		vec_each (gap, &in.gaps.list)
			sweep(&in, gap);
		vec_each (gap, &in.gaps.list)
			drop_short_guesses(&in, gap);
		mark_signal_returns(&in, true);
		add_rows(&in);
	}
	return (!in.lacked_memory || fail_memory(err)) && table_finish(inferred, err) &&
	       widen_known_trampolines(&in, err);
}
