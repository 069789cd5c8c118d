#include "ehframe/state.h"

#include "ehframe/expression.h"

static struct deltac_saved column(const struct frame_state *state, enum column which)
{
	struct deltac_saved saved;

	memcpy(&saved, &state->key.columns[which], sizeof(saved));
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

void row_writer_add_slowly(struct row_writer *writer, struct memo *memo,
			   const struct frame_state *state, uint64_t start, uint64_t end)
{
	const struct frame_key *key = &state->key;
	const struct arch *arch = writer->table->arch;
	struct cursor expression = cursor_over(state->cfa_expression, state->cfa_expression_size);
	struct deltac_cfa cfa = { .reg = key->cfa_reg, .offset = (int32_t)key->cfa_offset };
	enum deltac_reason why = DELTAC_WHY_CFA;
	struct deltac_rule rule;
	struct plt_shape shape;
	bool has_form;

	if (!state->cfa_expression) {
		has_form =
			arch_has_register(arch, key->cfa_reg) && fits_s32((int64_t)key->cfa_offset);
		rule = make_rule(writer, state, has_form ? &cfa : NULL, why);
		*memo = (struct memo){ *key, table_intern(writer->table, &rule) };
		table_add(writer->table, start, end, memo->rule_id);
	} else if (expression_as_plt(arch, expression, &shape)) {
		add_plt(writer, state, shape, start, end);
	} else {
		has_form = expression_as_cfa(arch, expression, &cfa, &why);
		table_add_rule(writer->table, start, end,
			       make_rule(writer, state, has_form ? &cfa : NULL, why));
	}
}
