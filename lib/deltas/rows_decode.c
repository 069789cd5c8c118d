/*
 * Decodes a rows section of a blob into a table. The rows are stored as phrases: short runs of
 * rows, each row a token that holds its rule and its step from the previous address. Each rule
 * has a list of the phrases that have followed it, so a phrase that recurs in the same context
 * (after the same rule) is only an index into that list. format-spec/blob.md gives the bytes.
 *
 * Addresses must rise and neighbours must have different rules, since a table's users rely on both.
 */
#include "deltas/format.h"

/* Bounds the decompressed size of the columns; no row needs this many bytes in all of them. */
#define MAX_BYTES_PER_ROW 24

struct decoder {
	struct table *table;
	struct cursor columns[ROWS_COLUMNS];
	/* Each phrase read so far: its number of rows, and then a token for each row. */
	u32_vec tokens;
	struct phrase_lists *lists;
};

static void phrase_lists_clear(struct phrase_lists *lists)
{
	vec_each (id, &lists->rules)
		vec_free(&lists->by_rule[*id]);
	lists->rules.len = 0;
}

void phrase_lists_free(struct phrase_lists *lists)
{
	phrase_lists_clear(lists);
	free(lists->by_rule);
	free(lists->rules.at);
}

static void decoder_free(struct decoder *d)
{
	phrase_lists_clear(d->lists);
	free(d->tokens.at);
}

/* Adds a phrase to the context's list and returns it, or NULL for damage or lack of memory. */
static const uint32_t *read_new_phrase(struct decoder *d, uint32_t context)
{
	struct cursor *c = &d->columns[ROWS_PHRASES];
	u32_vec *list = &d->lists->by_rule[context];
	uint32_t rows = cursor_u8(c);
	uint64_t rule_id = context;
	uint32_t *tokens;

	if (!vec_reserve(&d->tokens, rows + 1) ||
	    (!list->len && !vec_push(&d->lists->rules, context)) ||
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
			rule_id += unzigzag(reference - REFERENCE_RELATIVE);
		else
			rule_id = reference == REFERENCE_CONTEXT ? context : RULE_NONE;
		if (rule_id >= d->table->rules.count)
			return NULL;
		tokens[i] = TOKEN(rule_id, step);
	}
	return rows && rows <= PHRASE_MAX_ROWS && !c->failed ? tokens : NULL;
}

/* Choice 0 brings a new phrase, and choice N repeats the Nth in the context's list. */
static inline const uint32_t *next_phrase(struct decoder *d, uint32_t context)
{
	uint64_t choice = cursor_uleb(&d->columns[ROWS_CHOICES]);
	const u32_vec *list = &d->lists->by_rule[context];

	if (!choice)
		return read_new_phrase(d, context);
	return choice <= list->len ? d->tokens.at + list->at[choice - 1] : NULL;
}

/* A jump is a long step. It is a ULEB128 whose first byte has a column of its own. */
static inline uint64_t next_jump(struct decoder *d)
{
	uint64_t low = cursor_u8(&d->columns[ROWS_JUMP_LOWS]);

	return low < 0x80 ? low : (low & 0x7f) | cursor_uleb(&d->columns[ROWS_JUMP_HIGHS]) << 7;
}

/* Appends `left` rows, which must use up every column. Steps count in units of 2^shift bytes. */
static bool read_rows(struct decoder *d, uint64_t vaddr, size_t left, unsigned int shift)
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

bool rows_decode(struct cursor c, struct table *table, size_t max_rows, struct phrase_lists *lists,
		 struct deltac_error *err)
{
	uint64_t page = cursor_uleb(&c);
	uint64_t rows = cursor_uleb(&c);
	uint8_t shift = cursor_u8(&c);
	scoped_free byte_vec storage = { 0 };
	scoped(decoder_free) struct decoder d = { .table = table, .lists = lists };

	if (c.failed || page >> (64 - PAGE_BITS) || !rows ||
	    rows > MIN(max_rows, SECTION_ROWS_MAX) || (shift != 0 && shift != 2))
		return fail_damaged(err, "a rows section has a bad header");
	if (!columns_unpack(c, rows * MAX_BYTES_PER_ROW, &storage, d.columns, ROWS_COLUMNS, err))
		return false;
	/* The count of rules is final: a rows section that comes before them always fails. */
	if (!lists->by_rule)
		lists->by_rule = calloc(table->rules.count, sizeof(*lists->by_rule));
	if (!lists->by_rule)
		return fail_memory(err);
	if (read_rows(&d, page << PAGE_BITS, rows, shift) && !table->failure)
		return true;
	return table->failure ? fail_memory(err) : fail_damaged(err, "its rows do not decode");
}
