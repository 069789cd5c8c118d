/* Searches code for the coroutine trampolines of glibc and Boost.Context. */
#include "infer/coroutines.h"

#include "arch/decode.h"
#include "deltas/combine.h"
#include "deltas/hints.h"
#include "elf/dynamic.h"

#define WINDOW_BYTES (64U << 10)
#define OVERLAP_BYTES 512 /* windows overlap, so that each idiom lies entirely within one */
#define MIN_GAP_BYTES 28
#define MAX_TRAMPOLINE_INSTRUCTIONS 4

/* The part of the code that is in memory for the search. */
struct window {
	const struct image *image;
	const struct table *known;
	uint64_t start;
	const uint8_t *bytes;
	size_t size;
	u64_vec *found;
	bool lacked_memory;
};

static void decode_at(const struct window *w, size_t at, struct insn *insn)
{
	at = MIN(at, w->size);
	decode(w->image->arch, w->bytes + at, w->size - at, w->start + at, insn);
}

/* An address that follows a call is skipped, since it is also a real return address. */
static void add_trampoline(struct window *w, size_t at)
{
	size_t call_size = w->image->arch->direct_call_bytes;
	struct insn insn;

	if (at < call_size)
		return;
	decode_at(w, at - call_size, &insn);
	if (!insn_is_call(&insn) || insn.size != call_size)
		w->lacked_memory |= !vec_push(w->found, w->start + at);
}

/*
 * Does the code make a call before it has a frame? A real function must first align the stack
 * or save the link register, so this shows a trampoline.
 */
static bool calls_without_frame(const struct window *w, size_t at)
{
	const struct arch *arch = w->image->arch;
	struct insn insn;

	for (int i = 0; i < MAX_TRAMPOLINE_INSTRUCTIONS; i++, at += insn.size) {
		decode_at(w, at, &insn);
		if (insn.flow != FLOW_NEXT)
			return insn.flow == FLOW_CALL || insn.flow == FLOW_CALL_INDIRECT;
		if (insn.clobbers >> arch->sp & 1)
			return false;
		for (size_t e = 0; e < insn.effect_count; e++)
			if (effect_writes(&insn.effects[e], arch->sp) ||
			    insn.effects[e].base == arch->link || insn.effects[e].reg == arch->link)
				return false;
	}
	return false;
}

/* Does the instruction store the register through any base other than sp? */
static bool stores_outside_frame(const struct window *w, size_t at, unsigned int reg)
{
	struct insn insn;

	decode_at(w, at, &insn);
	for (const struct effect *e = insn.effects; e < insn.effects + insn.effect_count; e++)
		if (e->operation == OP_STORE && e->reg == reg && e->base != w->image->arch->sp)
			return true;
	return false;
}

/*
 * Boost.Context and its copies have no CFI. Their make_fcontext takes the address of a nearby
 * label and stores it in the new context. The code at the label calls _exit.
 */
static void find_boost_trampolines(struct window *w)
{
	const struct arch *arch = w->image->arch;
	struct label_reference found;

	for (size_t at = -w->start % arch->instruction_align;
	     arch->find_label_reference(w->bytes, w->size, at, &found);
	     at = found.start + arch->instruction_align)
		if (stores_outside_frame(w, found.end, found.reg) &&
		    calls_without_frame(w, found.label))
			add_trampoline(w, found.label);
}

/*
 * glibc's trampoline is recognised by how it finds uc_link: through a callee-saved register,
 * which no function reads on entry. Its CFI nevertheless describes an ordinary function entry.
 */
static void find_glibc_trampoline(struct window *w)
{
	const struct arch *arch = w->image->arch;
	const struct deltac_rule entry = rule_at_entry(arch, DELTAC_FROM_EH_FRAME);
	const uint8_t *hit;

	for (size_t at = 0; (hit = arch->find_context_trampoline(w->bytes + at, w->size - at));
	     at++) {
		const struct deltac_rule *rule;
		struct insn before;
		uint64_t vaddr;

		at = hit - w->bytes;
		vaddr = w->start + at;
		if (at < 4 || vaddr % arch->instruction_align)
			continue;
		rule = table_lookup(w->known, vaddr);
		if (rule->kind != DELTAC_FRAME || !cfas_equal(&rule->cfa, &entry.cfa))
			continue;
		/* It may open with endbr64 or bti, or with the nop that stands in for that. */
		decode_at(w, at - 4, &before);
		if (before.size == 4 && (before.is_landing || before.is_padding) &&
		    rule_equal(table_lookup(w->known, vaddr - 4), rule))
			add_trampoline(w, at - 4);
		else
			add_trampoline(w, at);
	}
}

/* Does some of the range have rules from CFI? Most of a static Go or Pascal program has none. */
static bool has_cfi(const struct table *known, struct range range)
{
	struct row row = table_row_at(known, range.start);

	do {
		if (row.rule_id != RULE_NONE && row_rule(&row)->source != DELTAC_FROM_GO)
			return true;
	} while (row.end < range.end && row_next(&row));
	return false;
}

static bool search_for_glibc(struct window *w, struct range code, struct deltac_error *err)
{
	scoped_free byte_vec bytes = { 0 };

	for (struct range part = code;; part.start = part.end - OVERLAP_BYTES) {
		part.end = part.start + MIN(code.end - part.start, WINDOW_BYTES);
		if (has_cfi(w->known, part)) {
			if (!image_read(w->image, part, &bytes, err))
				return false;
			w->start = part.start;
			w->bytes = bytes.at;
			w->size = bytes.len;
			find_glibc_trampoline(w);
		}
		if (part.end == code.end)
			return true;
	}
}

bool image_may_hold_libc(const struct image *image)
{
	return !dynamic_value(image, DT_NEEDED) || dynamic_soname_begins(image, "libc.so");
}

bool coroutines_find(const struct image *image, const struct table *known, struct gaps *gaps,
		     u64_vec *trampolines, struct deltac_error *err)
{
	struct window w = { .image = image, .known = known, .found = trampolines };

	vec_each (gap, &gaps->list)
		for (struct range part = { 0 };
		     gap->end - gap->start >= MIN_GAP_BYTES && gap_next_window(gaps, gap, &part);) {
			w.start = part.start;
			w.bytes = gaps_bytes(gaps, gap, part.start);
			w.size = part.end - part.start;
			find_boost_trampolines(&w);
		}
	if (image_may_hold_libc(image))
		vec_each (code, &image->code)
			if (!search_for_glibc(&w, *code, err))
				return false;
	vec_sort(trampolines, compare_u64);
	return !w.lacked_memory || fail_memory(err);
}

bool coroutines_mark(struct table *table, const u64_vec *trampolines, struct deltac_error *err)
{
	scoped(table_free) struct table stops = { 0 };
	scoped_free hint_vec hints = { 0 };
	uint64_t reached = 0;

	if (!trampolines->len)
		return true;
	table_init(&stops, table->arch);
	vec_each (end, trampolines) {
		uint64_t start = *end - table->arch->instruction_align;

		/* Windows overlap, so one may have been found twice. */
		if (start < reached)
			continue;
		reached = *end;
		if (table_lookup(table, start)->kind == DELTAC_NONE)
			table_add_rule(&stops, start, *end,
				       rule_of_kind(DELTAC_STOP, DELTAC_FROM_INFERENCE));
		else if (!vec_push(&hints, (struct hinted){ start, *end, DELTAC_HINT_COROUTINE }))
			return fail_memory(err);
	}
	return table_finish(&stops, err) && table_fill_gaps(table, &stops, err) &&
	       table_add_hints(table, &hints, err);
}
