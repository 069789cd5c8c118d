#include "ehframe/state.h"

#include "ehframe/expression.h"

#define FAMILY_TRIES 4

static struct deltac_saved column(const struct frame_state *state, enum column which)
{
	struct deltac_saved saved;

	memcpy(&saved, &state->shape.columns[which], sizeof(saved));
	return saved;
}

/* "In its own register" is a way of saying "same". */
static struct deltac_saved simplest(struct deltac_saved saved, uint32_t reg)
{
	return saved_equal(saved, saved_in_reg(reg)) ? saved_as(DELTAC_SAME) : saved;
}

/* The rule for the state's columns under a CFA; cfa is NULL if it has no form, for `why`. */
static struct deltac_rule make_rule(const struct row_writer *writer,
				    const struct frame_state *state, const struct deltac_cfa *cfa,
				    enum deltac_reason why)
{
	const struct arch *arch = writer->table->arch;
	struct deltac_rule rule = {
		.kind = DELTAC_FRAME,
		.source = writer->source,
		.ra = column(state, COLUMN_RA),
		.fp = simplest(column(state, COLUMN_FP), arch->fp),
		.extra = simplest(column(state, COLUMN_EXTRA), arch->extra),
	};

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
	if (rule.extra.place == PLACE_OTHER)
		rule.extra = saved_as(DELTAC_UNDEFINED);
	rule.cfa = *cfa;
	return rule;
}

static void add_plt(struct row_writer *writer, const struct frame_state *state,
		    struct plt_shape shape, uint64_t start, uint64_t end)
{
	struct table *table = writer->table;
	struct deltac_cfa cfa = { .reg = table->arch->sp, .offset = shape.offset };
	struct deltac_rule early = make_rule(writer, state, &cfa, 0);
	struct deltac_rule classic = rule_at_entry(table->arch, writer->source);
	uint32_t ids[2];

	if (early.extra.place == DELTAC_SAME)
		classic.extra = early.extra;
	if (shape.threshold == 11 && rule_equal(&early, &classic)) {
		table_add_rule(table, start, end, rule_of_kind(DELTAC_PLT, writer->source));
		return;
	}
	ids[0] = table_intern(table, &early);
	cfa.offset += 8;
	early = make_rule(writer, state, &cfa, 0);
	ids[1] = table_intern(table, &early);
	while (start < end && !table->failure) {
		bool late = start % 16 >= shape.threshold;
		uint64_t size = MIN((late ? 16 : shape.threshold) - start % 16, end - start);

		table_add(table, start, start + size, ids[late]);
		start += size;
	}
}

void row_writer_free(struct row_writer *writer)
{
	for (size_t i = 0; i < ARRAY_LEN(writer->families); i++)
		free(writer->families[i]);
}

void row_writer_find_family(struct row_writer *writer, struct frame_state *state)
{
	const struct frame_shape *shape = &state->shape;
	uint64_t mixed = shape->cfa_reg + (shape->columns[COLUMN_FP] >> 16) +
			 (shape->columns[COLUMN_RA] >> 4) + (shape->columns[COLUMN_EXTRA] >> 24);
	size_t at = mixed * 0x9e3779b97f4a7c15ULL >> (64 - FAMILY_SLOT_BITS);

	for (size_t tries = 0; tries < FAMILY_TRIES && !state->cfa_expression; tries++, at++) {
		struct family **slot = &writer->families[at % ARRAY_LEN(writer->families)];
		uint64_t differs;

		if (!*slot && (*slot = calloc(1, sizeof(**slot))))
			(*slot)->shape = *shape;
		if (!*slot)
			return;
		/* Word by word: the shape was just written so, and wider loads would stall. */
		differs = (*slot)->shape.cfa_reg ^ shape->cfa_reg;
#pragma GCC unroll 4
		for (size_t i = 0; i < COLUMN_COUNT; i++)
			differs |= (*slot)->shape.columns[i] ^ shape->columns[i];
		if (!differs) {
			state->family = *slot;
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
	struct plt_shape shape;
	struct deltac_cfa cfa;
	bool has_form;

	if (expression_as_plt(arch, expression, &shape)) {
		add_plt(writer, state, shape, start, end);
		return;
	}
	has_form = expression_as_cfa(arch, expression, &cfa, &why);
	table_add_rule(writer->table, start, end,
		       make_rule(writer, state, has_form ? &cfa : NULL, why));
}

void row_writer_add(struct row_writer *writer, struct frame_state *state, uint64_t start,
		    uint64_t end)
{
	uint32_t *slot = state->family ? family_slot(state->family, state->cfa_offset) : NULL;
	uint32_t rule_id = slot ? *slot : 0;

	if (state->cfa_expression) {
		add_expression(writer, state, start, end);
		return;
	}
	if (!rule_id) {
		struct deltac_cfa cfa = { .reg = state->shape.cfa_reg,
					  .offset = (int32_t)state->cfa_offset };
		bool has_form = arch_has_register(writer->table->arch, state->shape.cfa_reg) &&
				fits_s32((int64_t)state->cfa_offset);
		struct deltac_rule rule =
			make_rule(writer, state, has_form ? &cfa : NULL, DELTAC_WHY_CFA);

		rule_id = table_intern(writer->table, &rule);
		if (slot)
			*slot = rule_id;
	}
	table_add(writer->table, start, end, rule_id);
}
