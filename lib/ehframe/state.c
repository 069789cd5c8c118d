/* Turns a row of the DWARF table into a rule, or into "unsupported" with the reason why not. */
#include "ehframe/state.h"

#include "base/bounds.h"
#include "ehframe/expression.h"

/* Words of COLUMN_CFA that are no register, for a CFA that an expression defines. */
enum {
	CFA_BY_FORM = ARCH_REGISTERS + 1,
	CFA_BY_PLT,
	CFA_INEXPRESSIBLE,
};

/* A state without the CFA's offset. Most instructions change the offset and leave this alone. */
struct register_rules {
	uint64_t columns[COLUMN_COUNT];
	/* One field for each of those three words. The others are zeroed. */
	struct expression_result {
		struct deltac_cfa cfa;
		struct plt_expression plt;
		enum deltac_reason why;
	} expression;
};

_Static_assert(sizeof(struct register_rules) == 64,
	       "they are compared as bytes, so have no padding");

static const struct register_rules *regs_at(const struct row_writer *writer, uint32_t regs)
{
	static const struct register_rules lost;

	return regs ? intern_at(&writer->register_rules, regs - 1) : &lost;
}

static uint32_t regs_intern(struct row_writer *writer, const struct register_rules *rules)
{
	struct table *table = writer->table;
	uint32_t index;

	if (table->failure)
		return 0;
	index = intern_add(&writer->register_rules, rules);
	if (index < LIMIT_RULES)
		return index + 1;
	table->failure = index == INTERN_NONE ? DELTAC_SYSTEM : DELTAC_TOO_LARGE;
	return 0;
}

uint32_t regs_of_columns(struct row_writer *writer, const uint64_t *columns)
{
	struct register_rules rules = { 0 };

	memcpy(rules.columns, columns, sizeof(rules.columns));
	return regs_intern(writer, &rules);
}

uint64_t regs_column(const struct row_writer *writer, uint32_t regs, enum column column)
{
	return regs_at(writer, regs)->columns[column];
}

uint32_t regs_change(struct row_writer *writer, uint32_t regs, enum column column, uint64_t word)
{
	struct register_rules rules = *regs_at(writer, regs);

	rules.columns[column] = word;
	if (column == COLUMN_CFA)
		rules.expression = (struct expression_result){ 0 };
	return regs_intern(writer, &rules);
}

uint32_t regs_with_expression(struct row_writer *writer, uint32_t regs, struct cursor expression)
{
	const struct arch *arch = writer->table->arch;
	struct register_rules rules = *regs_at(writer, regs);
	struct expression_result got;

	rules.expression = (struct expression_result){ 0 };
	if (expression_as_plt(arch, expression, &got.plt)) {
		rules.columns[COLUMN_CFA] = CFA_BY_PLT;
		rules.expression.plt = got.plt;
	} else if (expression_as_cfa(arch, expression, &got.cfa, &got.why)) {
		rules.columns[COLUMN_CFA] = CFA_BY_FORM;
		rules.expression.cfa = got.cfa;
	} else {
		rules.columns[COLUMN_CFA] = CFA_INEXPRESSIBLE;
		rules.expression.why = got.why;
	}
	return regs_intern(writer, &rules);
}

static struct deltac_saved column(const struct register_rules *regs, enum column which)
{
	struct deltac_saved saved;

	memcpy(&saved, &regs->columns[which], sizeof(saved));
	return saved;
}

/* A register that is saved in itself is unchanged. One spelling keeps equal rules equal. */
static struct deltac_saved normalise(struct deltac_saved saved, uint32_t reg)
{
	return saved.place == DELTAC_IN_REG && saved.reg == reg ? saved_as(DELTAC_SAME) : saved;
}

/*
 * Combines a CFA with the register rules. cfa is NULL if no rule can express the CFA,
 * and `why` is then the reason.
 */
static struct deltac_rule make_rule(const struct row_writer *writer,
				    const struct register_rules *regs, const struct deltac_cfa *cfa,
				    enum deltac_reason why)
{
	const struct arch *arch = writer->table->arch;
	struct deltac_rule rule = {
		.kind = DELTAC_FRAME,
		.source = writer->source,
		.ra = column(regs, COLUMN_RA),
		.fp = normalise(column(regs, COLUMN_FP), arch->fp),
		.extra = normalise(column(regs, COLUMN_EXTRA), arch->extra),
	};

	/* DWARF marks the outermost frame by an undefined return address, whatever its CFA. */
	if (rule.ra.place == DELTAC_UNDEFINED)
		return rule_of_kind(DELTAC_STOP, writer->source);
	if (!cfa)
		return rule_unsupported(why, writer->source);
	/* The stack grows down, so the caller's stack pointer is never below this frame's. */
	if (cfa->form == DELTAC_CFA_REGISTER && cfa->reg == arch->sp && cfa->offset < 0)
		return rule_unsupported(DELTAC_WHY_CFA, writer->source);
	if (column(regs, COLUMN_SP).place != DELTAC_SAME)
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
static void add_plt(struct row_writer *writer, const struct register_rules *regs, uint64_t start,
		    uint64_t end)
{
	const struct plt_expression plt = regs->expression.plt;
	struct table *table = writer->table;
	struct deltac_cfa cfa = { .reg = table->arch->sp, .offset = plt.offset };
	struct deltac_rule early = make_rule(writer, regs, &cfa, 0);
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
	early = make_rule(writer, regs, &cfa, 0);
	ids[1] = table_intern(table, &early);
	while (start < end && !table->failure) {
		bool late = start % 16 >= plt.threshold;
		uint64_t size = MIN((late ? 16 : plt.threshold) - start % 16, end - start);

		table_add(table, start, start + size, ids[late]);
		start += size;
	}
}

static const struct rule_cache empty_cache;

void row_writer_init(struct row_writer *writer, struct table *table, enum deltac_source source)
{
	*writer = (struct row_writer){ .table = table,
				       .source = source,
				       .register_rules = INTERN_OF(struct register_rules) };
	for (size_t regs = 0; regs <= CACHED_REGS; regs++)
		writer->caches[regs] = (struct rule_cache *)&empty_cache;
}

void row_writer_free(struct row_writer *writer)
{
	for (size_t regs = 0; regs <= writer->register_rules.count && regs < CACHED_REGS; regs++)
		if (writer->caches[regs] != &empty_cache)
			free(writer->caches[regs]);
	intern_free(&writer->register_rules);
}

static struct deltac_rule rule_of(const struct row_writer *writer,
				  const struct register_rules *regs, uint64_t cfa_offset)
{
	const uint64_t reg = regs->columns[COLUMN_CFA];
	const struct deltac_cfa cfa = { .reg = reg, .offset = (int32_t)cfa_offset };
	const bool has_form =
		arch_has_register(writer->table->arch, reg) && fits_s32((int64_t)cfa_offset);

	if (reg == CFA_BY_FORM)
		return make_rule(writer, regs, &regs->expression.cfa, 0);
	if (reg == CFA_INEXPRESSIBLE)
		return make_rule(writer, regs, NULL, regs->expression.why);
	return make_rule(writer, regs, has_form ? &cfa : NULL, DELTAC_WHY_CFA);
}

/* Where the ID of the state's rule is cached, or NULL. A state without a place is only slower. */
static uint32_t *cached_rule(struct row_writer *writer, struct frame_state state)
{
	const uint64_t index = rule_cache_index(state.cfa_offset);
	struct rule_cache *cache;

	if (state.regs >= CACHED_REGS || index >= CACHED_OFFSETS)
		return NULL;
	cache = writer->caches[state.regs];
	if (cache == &empty_cache && !(cache = calloc(1, sizeof(*cache))))
		return NULL;
	writer->caches[state.regs] = cache;
	return &cache->rule_ids[index];
}

void row_writer_add(struct row_writer *writer, struct frame_state state, uint64_t start,
		    uint64_t end)
{
	const struct register_rules *regs = regs_at(writer, state.regs);
	uint32_t uncached = 0, *rule_id;

	if (regs->columns[COLUMN_CFA] == CFA_BY_PLT) {
		add_plt(writer, regs, start, end);
		return;
	}
	rule_id = cached_rule(writer, state) ?: &uncached;
	if (!*rule_id) {
		const struct deltac_rule rule = rule_of(writer, regs, state.cfa_offset);

		*rule_id = table_intern(writer->table, &rule);
	}
	table_add(writer->table, start, end, *rule_id);
}
