/* Reads what rows_encode.c writes. */
#include "deltas/format.h"

#define MAX_BYTES_PER_ROW 24

struct decoder {
	struct table *table;
	struct cursor columns[ROWS_COLUMNS];
	/* Each phrase as its length and then its rows. */
	u32_vec tokens;
	struct followers *followers; /* as places in tokens */
};

static void followers_clear(struct followers *followers)
{
	vec_each (id, &followers->rules)
		vec_free(&followers->by_rule[*id]);
	followers->rules.len = 0;
}

void followers_free(struct followers *followers)
{
	followers_clear(followers);
	free(followers->by_rule);
	free(followers->rules.at);
}

static void decoder_free(struct decoder *d)
{
	followers_clear(d->followers);
	free(d->tokens.at);
}

static const uint32_t *define_phrase(struct decoder *d, uint32_t context)
{
	struct cursor *c = &d->columns[ROWS_PHRASES];
	u32_vec *list = &d->followers->by_rule[context];
	uint32_t rows = cursor_u8(c);
	uint64_t number = context;
	uint32_t *tokens;

	if (!vec_reserve(&d->tokens, rows + 1) ||
	    (!list->len && !vec_push(&d->followers->rules, context)) ||
	    !vec_push(list, d->tokens.len)) {
		d->table->failure = DELTAC_SYSTEM;
		return NULL;
	}
	tokens = d->tokens.at + d->tokens.len;
	d->tokens.len += rows + 1;
	tokens[0] = rows;
	for (size_t i = 1; i <= rows; i++) {
		uint8_t step = cursor_u8(c);
		uint64_t reference = cursor_uleb(c);

		if (reference >= REFERENCE_RELATIVE)
			number += unzigzag(reference - REFERENCE_RELATIVE);
		else
			number = reference == REFERENCE_CONTEXT ? context : RULE_NONE;
		if (number >= d->table->rules.count)
			return NULL;
		tokens[i] = TOKEN(number, step);
	}
	return rows && rows <= PHRASE_MAX_ROWS && !c->failed ? tokens : NULL;
}

static inline const uint32_t *next_phrase(struct decoder *d, uint32_t context)
{
	uint64_t choice = cursor_uleb(&d->columns[ROWS_CHOICES]);
	const u32_vec *followers = &d->followers->by_rule[context];

	if (!choice)
		return define_phrase(d, context);
	return choice <= followers->len ? d->tokens.at + followers->at[choice - 1] : NULL;
}

static inline uint64_t next_jump(struct decoder *d)
{
	uint64_t low = cursor_u8(&d->columns[ROWS_JUMP_LOWS]);

	return low < 0x80 ? low : (low & 0x7f) | cursor_uleb(&d->columns[ROWS_JUMP_HIGHS]) << 7;
}

static bool take_rows(struct decoder *d, uint64_t vaddr, size_t left, unsigned int shift)
{
	struct table *table = d->table;
	uint32_t context = RULE_NONE;

	while (left) {
		const uint32_t *tokens = next_phrase(d, context);

		if (!tokens || tokens[0] > left || table->failure)
			return false;
		left -= tokens[0];
		for (size_t i = 1; i <= tokens[0]; i++) {
			uint32_t step = TOKEN_STEP(tokens[i]);

			if (step == STEP_ALIGN)
				vaddr = next_multiple_of_16(vaddr);
			else
				vaddr += (step == STEP_JUMP ? next_jump(d) : step - 1) << shift;
			context = TOKEN_RULE(tokens[i]);
			if (unlikely(context == table->last_rule ||
				     (vaddr <= table->end && table->rows)))
				return false;
			table_push(table, vaddr, context);
			table->end = vaddr;
		}
	}
	for (size_t i = 0; i < ROWS_COLUMNS; i++)
		if (d->columns[i].failed || cursor_left(&d->columns[i]))
			return false;
	return true;
}

bool rows_decode(struct cursor c, struct table *table, size_t max_rows, struct followers *followers,
		 struct deltac_error *err)
{
	uint64_t page = cursor_uleb(&c);
	uint64_t rows = cursor_uleb(&c);
	uint8_t shift = cursor_u8(&c);
	scoped_free byte_vec storage = { 0 };
	scoped(decoder_free) struct decoder d = { .table = table, .followers = followers };

	if (c.failed || page >> (64 - PAGE_BITS) || !rows ||
	    rows > MIN(max_rows, SECTION_ROWS_MAX) || (shift != 0 && shift != 2))
		return fail_damaged(err, "a rows section has a bad header");
	if (!columns_unpack(c, rows * MAX_BYTES_PER_ROW, &storage, d.columns, ROWS_COLUMNS, err))
		return false;
	/* No row decodes before there are rules, so their count is final. */
	if (!followers->by_rule)
		followers->by_rule = calloc(table->rules.count, sizeof(*followers->by_rule));
	if (!followers->by_rule)
		return fail_memory(err);
	if (take_rows(&d, page << PAGE_BITS, rows, shift) && !table->failure)
		return true;
	return table->failure ? fail_memory(err) : fail_damaged(err, "its rows do not decode");
}
