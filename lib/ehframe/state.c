/* Turns a row of the DWARF table into a rule, or into "unsupported" with the reason why not. */
#include "ehframe/state.h"

#include "ehframe/expression.h"

#define CACHE_PROBES 4

static struct deltac_saved column(const struct frame_state *state, enum column which)
{
	struct deltac_saved saved;

	memcpy(&saved, &state->regs.columns[which], sizeof(saved));
	return saved;
}

/* A register that is saved in itself is unchanged. One spelling keeps equal rules equal. */
static struct deltac_saved normalise(struct deltac_saved saved, uint32_t reg)
{
	return saved_equal(saved, saved_in_reg(reg)) ? saved_as(DELTAC_SAME) : saved;
}

/*
 * Combines a CFA with the state's register rules. cfa is NULL if no rule can express the CFA,
 * and `why` is then the reason.
 */
static struct deltac_rule make_rule(const struct row_writer *writer,
				    const struct frame_state *state, const struct deltac_cfa *cfa,
				    enum deltac_reason why)
{
	const struct arch *arch = writer->table->arch;
	struct deltac_rule rule = {
		.kind = DELTAC_FRAME,
		.source = writer->source,
		.ra = column(state, COLUMN_RA),
		.fp = normalise(column(state, COLUMN_FP), arch->fp),
		.extra = normalise(column(state, COLUMN_EXTRA), arch->extra),
	};

	/* DWARF marks the outermost frame by an undefined return address, whatever its CFA. */
	if (rule.ra.place == DELTAC_UNDEFINED)
		return rule_of_kind(DELTAC_STOP, writer->source);
	if (!cfa)
		return rule_unsupported(why, writer->source);
	/* The stack grows down, so the caller's stack pointer is never below this frame's. */
	if (cfa->form == DELTAC_CFA_REGISTER && cfa->reg == arch->sp && cfa->offset < 0)
		return rule_unsupported(DELTAC_WHY_CFA, writer->source);
	if (column(state, COLUMN_SP).place != DELTAC_SAME)
		return rule_unsupported(DELTAC_WHY_SP, writer->source);
	if (rule.ra.place == PLACE_OTHER)
		return rule_unsupported(DELTAC_WHY_RA, writer->source);
	if (rule.fp.place == PLACE_OTHER)
		return rule_unsupported(DELTAC_WHY_FP, writer->source);
	/* Few callers need the extra register, so losing it does not spoil the rule. */
	if (rule.extra.place == PLACE_OTHER)
		rule.extra = saved_as(DELTAC_UNDEFINED);
	rule.cfa = *cfa;
	return rule;
}

/*
 * Adds rows for a PLT, whose CFA depends on the pc's offset in a 16-byte entry. The classic
 * x86-64 PLT gets one row of kind DELTAC_PLT. Any other gets two plain rows for each entry,
 * before and after its push.
 */
static void add_plt(struct row_writer *writer, const struct frame_state *state,
		    struct plt_expression plt, uint64_t start, uint64_t end)
{
	struct table *table = writer->table;
	struct deltac_cfa cfa = { .reg = table->arch->sp, .offset = plt.offset };
	struct deltac_rule early = make_rule(writer, state, &cfa, 0);
	struct deltac_rule at_entry = rule_at_entry(table->arch, writer->source);
	uint32_t ids[2];

	if (early.extra.place == DELTAC_SAME)
		at_entry.extra = early.extra;
	if (plt.threshold == 11 && rule_equal(&early, &at_entry)) {
		table_add_rule(table, start, end, rule_of_kind(DELTAC_PLT, writer->source));
		return;
	}
	ids[0] = table_intern(table, &early);
	cfa.offset += 8;
	early = make_rule(writer, state, &cfa, 0);
	ids[1] = table_intern(table, &early);
	while (start < end && !table->failure) {
		bool late = start % 16 >= plt.threshold;
		uint64_t size = MIN((late ? 16 : plt.threshold) - start % 16, end - start);

		table_add(table, start, start + size, ids[late]);
		start += size;
	}
}

void row_writer_free(struct row_writer *writer)
{
	for (struct rule_cache *cache; (cache = writer->newest); free(cache))
		writer->newest = cache->older;
}

void row_writer_find_cache(struct row_writer *writer, struct frame_state *state)
{
	const struct register_rules *regs = &state->regs;
	uint64_t hash = regs->cfa_reg + (regs->columns[COLUMN_FP] >> 16) +
			(regs->columns[COLUMN_RA] >> 4) + (regs->columns[COLUMN_EXTRA] >> 24);
	size_t at = hash_to_bits(hash, CACHE_HASH_BITS);

	for (size_t tries = 0; tries < CACHE_PROBES && !state->cfa_expression; tries++, at++) {
		struct rule_cache **slot = &writer->caches[at % ARRAY_LEN(writer->caches)];
		uint64_t differs;

		if (!*slot && (*slot = calloc(1, sizeof(**slot)))) {
			(*slot)->regs = *regs;
			(*slot)->older = writer->newest;
			writer->newest = *slot;
		}
		if (!*slot)
			return;
		/*
		 * Compare by words, not with memcmp: the words have just been stored one by
		 * one, and a wider load would defeat the CPU's store forwarding.
		 */
		differs = (*slot)->regs.cfa_reg ^ regs->cfa_reg;
#pragma GCC unroll 4
		for (size_t i = 0; i < COLUMN_COUNT; i++)
			differs |= (*slot)->regs.columns[i] ^ regs->columns[i];
		if (!differs) {
			state->cache = *slot;
			return;
		}
	}
}

static void add_expression(struct row_writer *writer, const struct frame_state *state,
			   uint64_t start, uint64_t end)
{
	struct cursor expression = cursor_over(state->cfa_expression, state->cfa_expression_size);
	const struct arch *arch = writer->table->arch;
	enum deltac_reason why;
	struct plt_expression plt;
	struct deltac_cfa cfa;
	bool has_form;

	if (expression_as_plt(arch, expression, &plt)) {
		add_plt(writer, state, plt, start, end);
		return;
	}
	has_form = expression_as_cfa(arch, expression, &cfa, &why);
	table_add_rule(writer->table, start, end,
		       make_rule(writer, state, has_form ? &cfa : NULL, why));
}

uint32_t row_writer_rule(struct row_writer *writer, const struct frame_state *state)
{
	uint32_t *slot = state->cache ? rule_cache_slot(state->cache, state->cfa_offset) : NULL;
	struct deltac_cfa cfa = { .reg = state->regs.cfa_reg,
				  .offset = (int32_t)state->cfa_offset };
	struct deltac_rule rule;
	uint32_t rule_id;
	bool has_form;

	if (slot && *slot)
		return *slot;
	has_form = arch_has_register(writer->table->arch, state->regs.cfa_reg) &&
		   fits_s32((int64_t)state->cfa_offset);
	rule = make_rule(writer, state, has_form ? &cfa : NULL, DELTAC_WHY_CFA);
	rule_id = table_intern(writer->table, &rule);
	if (slot)
		*slot = rule_id;
	return rule_id;
}

void row_writer_add(struct row_writer *writer, struct frame_state *state, uint64_t start,
		    uint64_t end)
{
	if (state->cfa_expression)
		add_expression(writer, state, start, end);
	else
		table_add(writer->table, start, end, row_writer_rule(writer, state));
}
