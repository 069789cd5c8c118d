/*
 * Decodes a rows section of a blob into a table. The rows are stored as phrases: short runs of
 * rows, each row a token that holds its rule and its step from the previous address. Each rule
 * has a list of the phrases that have followed it, so a phrase that recurs in the same context
 * (after the same rule) is only an index into that list. format-spec/blob.md gives the bytes.
 *
 * A phrase is checked and laid out once, so that each later use is a copy.
 * Addresses must rise and neighbours must have different rules, since a table's users rely on both.
 */
#include "base/clones.h"
#include "deltas/format.h"

/* Bounds the decompressed size of the columns; no row needs this many bytes in all of them. */
#define MAX_BYTES_PER_ROW 24

/* A phrase is copied in groups of so many rows, and nearly all fit in one. */
#define GROUP_ROWS 8

/*
 * A phrase as it is kept, which three arrays follow: the rules of its rows, their tokens, and in 16
 * bits their offsets from its first row.
 */
struct phrase {
	uint32_t last_rule;
	uint8_t rows, first_step;
	/*
	 * The last offset. It is IRREGULAR if the offsets vary, since a row but the first has a
	 * jump or is aligned, or if a rule follows itself.
	 */
	uint16_t span;
	uint32_t rule_ids[];
};

#define IRREGULAR UINT16_MAX

struct decoder {
	struct table *table;
	struct cursor columns[ROWS_COLUMNS];
	unsigned int shift; /* steps count in units of 2^shift bytes */
	u32_vec phrases;    /* the memory of those read so far */
	struct phrase_lists *lists;
};

static inline uint32_t *tokens_of(struct phrase *phrase)
{
	return phrase->rule_ids + phrase->rows;
}

static inline uint16_t *offsets_of(struct phrase *phrase)
{
	return (uint16_t *)(tokens_of(phrase) + phrase->rows);
}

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
	free(d->phrases.at);
}

/* Makes room for a phrase, and adds it to the context's list. */
static struct phrase *add_phrase(struct decoder *d, uint32_t context, size_t rows)
{
	const size_t words = sizeof(struct phrase) / sizeof(uint32_t) + 2 * rows + howmany(rows, 2);
	u32_vec *list = &d->lists->by_rule[context];

	if (!vec_reserve(&d->phrases, words + GROUP_ROWS) ||
	    (!list->len && !vec_push(&d->lists->rules, context)) ||
	    !vec_push(list, d->phrases.len)) {
		d->table->failure = DELTAC_SYSTEM;
		return NULL;
	}
	d->phrases.len += words;
	return (struct phrase *)(d->phrases.at + *vec_last(list));
}

/* Returns NULL for damage or lack of memory. */
static NOINLINE struct phrase *read_new_phrase(struct decoder *d, uint32_t context)
{
	struct cursor *c = &d->columns[ROWS_PHRASES];
	const size_t rows = cursor_u8(c);
	struct phrase *phrase =
		rows && rows <= PHRASE_MAX_ROWS ? add_phrase(d, context, rows) : NULL;
	bool is_regular = true;
	uint64_t rule_id = context;
	uint16_t offset = 0;

	if (!phrase)
		return NULL;
	phrase->rows = rows;
	for (size_t i = 0; i < rows; i++) {
		const uint8_t step = cursor_u8(c);
		const uint64_t reference = cursor_uleb(c), before = rule_id;

		if (reference >= REFERENCE_RELATIVE)
			rule_id += unzigzag(reference - REFERENCE_RELATIVE);
		else
			rule_id = reference == REFERENCE_CONTEXT ? context : RULE_NONE;
		if (rule_id >= d->table->rules.count)
			return NULL;
		is_regular &= !i || (step > STEP_ALIGN && rule_id != before);
		offset += i ? (step - 1U) << d->shift : 0;
		phrase->rule_ids[i] = rule_id;
		tokens_of(phrase)[i] = TOKEN(rule_id, step);
		offsets_of(phrase)[i] = offset;
	}
	phrase->last_rule = rule_id;
	phrase->first_step = TOKEN_STEP(*tokens_of(phrase));
	phrase->span = is_regular ? offset : IRREGULAR;
	return c->failed ? NULL : phrase;
}

/* Reads a ULEB128 if one is present, and else yields 0. For up to two bytes it takes no branch. */
static ALWAYS_INLINE uint64_t uleb_if(struct cursor *c, bool is_present)
{
	uint32_t low, high;

	if (unlikely(cursor_left(c) < 2))
		return is_present ? cursor_uleb(c) : 0;
	low = c->at[0] & -(uint32_t)is_present;
	high = c->at[1] & -(low >> 7);
	if (unlikely(high >= 0x80))
		return cursor_uleb(c);
	c->at += is_present + (low >> 7);
	return (low & 0x7f) | high << 7;
}

/* Choice 0 brings a new phrase, and choice N repeats the Nth in the context's list. */
static ALWAYS_INLINE struct phrase *next_phrase(struct decoder *d, uint32_t context)
{
	const uint64_t choice = uleb_if(&d->columns[ROWS_CHOICES], true);
	const u32_vec *list = &d->lists->by_rule[context];

	if (likely(choice - 1 < list->len))
		return (struct phrase *)(d->phrases.at + list->at[choice - 1]);
	return choice ? NULL : read_new_phrase(d, context);
}

/*
 * The address after a step, whose kind a CPU could not predict. A jump is a ULEB128 whose first
 * byte has a column of its own.
 */
static ALWAYS_INLINE uint64_t take_step(struct decoder *d, uint64_t vaddr, uint32_t step)
{
	struct cursor *lows = &d->columns[ROWS_JUMP_LOWS];
	const bool jumps = step == STEP_JUMP;
	uint64_t low, distance;

	if (likely(cursor_left(lows))) {
		low = *lows->at & -(uint64_t)jumps;
		lows->at += jumps;
	} else {
		low = jumps ? cursor_fail(lows) : 0;
	}
	distance = (low & 0x7f) | uleb_if(&d->columns[ROWS_JUMP_HIGHS], low >> 7) << 7;
	/* Both STEP_JUMP and STEP_ALIGN add nothing here. */
	distance += step - !jumps;
	return ((vaddr | (-(uint64_t)(step == STEP_ALIGN) & 15)) + (step == STEP_ALIGN)) +
	       (distance << d->shift);
}

/* Appends a phrase whose first row is at vaddr, and checks each row. */
static NOINLINE bool add_row_by_row(struct decoder *d, struct phrase *phrase, uint64_t vaddr)
{
	struct table *table = d->table;

	for (size_t i = 0; i < phrase->rows; i++) {
		if (i)
			vaddr = take_step(d, vaddr, TOKEN_STEP(tokens_of(phrase)[i]));
		if (phrase->rule_ids[i] == table->last_rule || (vaddr <= table->end && table->rows))
			return false;
		table_push(table, vaddr, phrase->rule_ids[i]);
		table->end = vaddr;
	}
	return !table->failure;
}

/* The same for a regular phrase that lies in the table's last page. False for any other. */
static ALWAYS_INLINE bool add_at_once(struct table *table, struct phrase *phrase, uint64_t vaddr)
{
	typedef uint16_t group_of_lows __attribute__((vector_size(2 * GROUP_ROWS)));
	const size_t first = table->rows, rows = phrase->rows, span = phrase->span;
	const uint16_t *offsets = offsets_of(phrase);
	uint32_t *rule_ids = table->rule_ids + first;
	uint16_t *lows = table->lows + first;

	if (unlikely((vaddr & ~PAGE_LOW_MASK) != table->last_base || vaddr <= table->end ||
		     (vaddr & PAGE_LOW_MASK) + span >= IRREGULAR ||
		     *phrase->rule_ids == table->last_rule ||
		     table->room - first < rows + GROUP_ROWS))
		return false;
	table->rows = first + rows;
	table->end = vaddr + span;
	table->last_rule = phrase->last_rule;
	for (size_t i = 0; !i || i < rows; i += GROUP_ROWS) {
		group_of_lows group;

		memcpy(&group, offsets + i, sizeof(group));
		group += (uint16_t)vaddr;
		memcpy(lows + i, &group, sizeof(group));
		memcpy(rule_ids + i, phrase->rule_ids + i, GROUP_ROWS * sizeof(*rule_ids));
	}
	return true;
}

/* Appends `left` rows, which must use up every column. */
static CPU_CLONES bool read_rows(struct decoder *d, uint64_t vaddr, size_t left)
{
	struct table *table = d->table;

	for (uint32_t context = RULE_NONE; left; vaddr = table->end) {
		struct phrase *phrase = next_phrase(d, context);

		if (!phrase || phrase->rows > left)
			return false;
		left -= phrase->rows;
		context = phrase->last_rule;
		vaddr = take_step(d, vaddr, phrase->first_step);
		if (!add_at_once(table, phrase, vaddr) && !add_row_by_row(d, phrase, vaddr))
			return false;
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
	scoped(decoder_free) struct decoder d = { .table = table, .shift = shift, .lists = lists };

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
	if (read_rows(&d, page << PAGE_BITS, rows) && !table->failure)
		return true;
	return table->failure ? fail_memory(err) : fail_damaged(err, "its rows do not decode");
}
