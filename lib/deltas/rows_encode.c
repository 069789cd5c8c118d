/*
 * Encodes a rows section. Prologues and epilogues repeat, but the distances between them do
 * not. So the rows are cut into phrases at each long distance, which is stored in separate
 * columns as a jump. A phrase that has already followed the same rule, its context, is stored
 * as its index in that rule's list of phrases.
 */
#include "deltas/format.h"

/*
 * The longest distance inside a phrase, after the section's shift. It fits an x86-64 push or
 * pop. With longer ones, too few phrases would repeat.
 */
#define SHORT_STEP_MAX 2

/* A slot in the hash table of the phrases seen so far, which uses linear probing. */
struct phrase {
	uint32_t hash;
	uint32_t choice; /* its index in its context's list, from 1; 0: an empty slot */
	uint32_t tokens_at;
};

struct encoder {
	const uint32_t *numbers;
	struct output columns[ROWS_COLUMNS];
	uint32_t *list_sizes; /* for each rule, how many phrases have followed it */

	/* Each distinct phrase: TOKEN(context, number of rows), and then a token for each row. */
	u32_vec tokens;
	struct phrase *slots;
	size_t slot_count, phrase_count;
	bool failed;
};

static bool grow_slots(struct encoder *e)
{
	size_t count = MAX(e->slot_count * 4, 512);
	struct phrase *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return false;
	for (size_t i = 0; i < e->slot_count; i++) {
		size_t at = e->slots[i].hash;

		if (!e->slots[i].choice)
			continue;
		while (slots[at & (count - 1)].choice)
			at++;
		slots[at & (count - 1)] = e->slots[i];
	}
	free(e->slots);
	e->slots = slots;
	e->slot_count = count;
	return true;
}

/* Writes a phrase out in full. tokens[0] has its context and length. */
static void put_new_phrase(struct encoder *e, const uint32_t *tokens)
{
	struct output *column = &e->columns[ROWS_PHRASES];
	uint32_t context = e->numbers[TOKEN_RULE(tokens[0])];
	uint32_t before = context;

	put_u8(column, TOKEN_STEP(tokens[0]));
	for (size_t i = 1; i <= TOKEN_STEP(tokens[0]); i++) {
		uint32_t number = e->numbers[TOKEN_RULE(tokens[i])];

		put_u8(column, TOKEN_STEP(tokens[i]));
		if (!number)
			put_u8(column, REFERENCE_NONE);
		else if (number == context)
			put_u8(column, REFERENCE_CONTEXT);
		else
			put_uleb(column, REFERENCE_RELATIVE + zigzag((int64_t)number - before));
		before = number;
	}
}

static inline bool same_tokens(const uint32_t *a, const uint32_t *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (a[i] != b[i])
			return false;
	return true;
}

/*
 * Writes the choice of the phrase in tokens[1..rows], and the phrase itself if it is new.
 * `mixed` is the hash of its context and tokens.
 */
static inline void put_phrase(struct encoder *e, uint32_t *tokens, uint32_t context, size_t rows,
			      uint64_t mixed)
{
	uint32_t hash = mixed >> 32;
	struct phrase *slot;

	tokens[0] = TOKEN(context, rows);
	if (unlikely(e->phrase_count >= e->slot_count / 2) && !grow_slots(e)) {
		e->failed = true;
		return;
	}
	for (size_t at = hash; (slot = &e->slots[at & (e->slot_count - 1)])->choice; at++) {
		if (slot->hash == hash &&
		    same_tokens(e->tokens.at + slot->tokens_at, tokens, rows + 1)) {
			put_uleb(&e->columns[ROWS_CHOICES], slot->choice);
			return;
		}
	}
	if (!vec_reserve(&e->tokens, rows + 1)) {
		e->failed = true;
		return;
	}
	*slot = (struct phrase){ hash, ++e->list_sizes[context], e->tokens.len };
	e->phrase_count++;
	memcpy(e->tokens.at + e->tokens.len, tokens, (rows + 1) * sizeof(*tokens));
	e->tokens.len += rows + 1;
	put_u8(&e->columns[ROWS_CHOICES], 0);
	put_new_phrase(e, tokens);
}

static inline void put_jump(struct encoder *e, uint64_t distance)
{
	put_u8(&e->columns[ROWS_JUMP_LOWS], MIN(distance, 0x80 | (distance & 0x7f)));
	if (distance >= 0x80)
		put_uleb(&e->columns[ROWS_JUMP_HIGHS], distance >> 7);
}

static inline uint64_t mix(uint64_t mixed, uint32_t token)
{
	return (mixed + token) * 0x9e3779b97f4a7c15ULL;
}

/* A phrase ends before a long distance, after a "none" row, and when it is full. */
static void put_rows(struct encoder *e, const struct table *table, size_t first_page,
		     size_t end_page, unsigned int shift)
{
	uint32_t tokens[1 + PHRASE_MAX_ROWS];
	uint64_t before = table->pages.at[first_page].base;
	uint32_t context = RULE_NONE, rule_before = RULE_NONE;
	uint64_t mixed = 0;
	size_t rows = 0;

	for (size_t page = first_page; page < end_page; page++) {
		uint64_t base = table->pages.at[page].base;
		size_t end = table_page_end(table, page);

		for (size_t row = table->pages.at[page].first_row; row < end; row++) {
			uint64_t vaddr = base | table->lows[row];
			uint64_t distance = (vaddr - before) >> shift;
			bool after_gap = rule_before == RULE_NONE;
			unsigned int step = distance + 1;

			if (after_gap || distance > SHORT_STEP_MAX || rows == PHRASE_MAX_ROWS) {
				if (rows)
					put_phrase(e, tokens, context, rows, mixed);
				context = rule_before;
				mixed = mix(1, context);
				rows = 0;
				step = after_gap && vaddr == next_multiple_of_16(before)
					       ? STEP_ALIGN
					       : STEP_JUMP;
				if (step == STEP_JUMP)
					put_jump(e, distance);
			}
			rule_before = table->rule_ids[row];
			tokens[++rows] = TOKEN(rule_before, step);
			mixed = mix(mixed, tokens[rows]);
			before = vaddr;
		}
	}
	put_phrase(e, tokens, context, rows, mixed);
}

void rows_encode(const struct table *table, const uint32_t *numbers, size_t first_page,
		 size_t end_page, struct output *out)
{
	size_t first = table->pages.at[first_page].first_row;
	size_t end = table_page_end(table, end_page - 1);
	struct encoder e = {
		.numbers = numbers,
		.list_sizes = calloc(table->rules.count, sizeof(*e.list_sizes)),
	};
	unsigned int low_bits = 0, shift;

	/* If all addresses are multiples of 4, as on aarch64, distances are stored divided by 4. */
	for (size_t row = first; row < end && !(low_bits & 3); row++)
		low_bits |= table->lows[row];
	shift = low_bits & 3 ? 0 : 2;
	put_uleb(out, table->pages.at[first_page].base >> PAGE_BITS);
	put_uleb(out, end - first);
	put_u8(out, shift);
	if (e.list_sizes)
		put_rows(&e, table, first_page, end_page, shift);
	out->failed |= e.failed || !e.list_sizes;
	free(e.list_sizes);
	free(e.tokens.at);
	free(e.slots);
	columns_pack(e.columns, ROWS_COLUMNS, out);
}
