/*
 * Encodes a rows section. Prologues and epilogues repeat, but the distances between them do
 * not. So the rows are cut into phrases at each long distance, which is stored in separate
 * columns as a jump. A phrase that has already followed the same rule, its context, is stored
 * as its index in that rule's list of phrases.
 *
 * Phrases have two rows on average, and a CPU cannot predict where they end. So each page takes
 * five simple loops in which that is no branch: they make a code for each row, find the cuts,
 * write the jumps, look up the phrases and write their choices.
 */
#include "base/clones.h"
#include "base/flags.h"
#include "base/hash.h"
#include "deltas/format.h"

/*
 * The longest distance inside a phrase, after the section's shift. It fits an x86-64 push or
 * pop. With longer ones, too few phrases would repeat.
 */
#define SHORT_STEP_MAX 2

/* A row's code has its step, and as much of its rule's ID as fits in 16 bits. */
#define STEP_BITS 2
#define STEP_MASK ((1U << STEP_BITS) - 1)
#define CODE(rule_id, step) ((uint16_t)((rule_id) << STEP_BITS | (step)))
#define CODED_RULES (1U << (16 - STEP_BITS))

/*
 * Nearly every phrase fits whole in a key: the code of its context with step 0, its own codes,
 * and zeros. The key of any other is a hash, and has an odd first word.
 */
#define KEY_CODES 8
struct key {
	uint64_t words[2];
};

/* A slot in the hash table of the phrases seen so far, which uses linear probing. */
struct phrase {
	struct key key;
	uint32_t choice;    /* its index in its context's list, from 1; 0: an empty slot */
	uint32_t first_row; /* of its first occurrence */
};

/* Rows are counted from the section's first. */
struct encoder {
	const uint16_t *lows;
	const uint32_t *rule_ids, *numbers;
	unsigned int shift;
	size_t keyed_rows; /* the longest phrase that fits in a key */
	struct output columns[ROWS_COLUMNS];

	uint16_t *codes;      /* for each row, with room for one before and a group's worth after */
	u32_vec cuts;	      /* the rows at which the page's phrases begin, and then its end */
	u32_vec choices;      /* of the page's phrases */
	uint32_t *list_sizes; /* for each rule, how many phrases have followed it */
	struct phrase *slots;
	size_t slot_count, phrase_count;
};

static inline size_t first_slot(struct key key, size_t slot_count)
{
	uint64_t hash = key.words[0] * 0x9e3779b97f4a7c15ULL + key.words[1] * 0xd1342543de82ef95ULL;

	return (hash >> 32) * slot_count >> 32;
}

static bool grow_slots(struct encoder *e, size_t count)
{
	struct phrase *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return false;
	for (size_t i = 0; i < e->slot_count; i++) {
		size_t at;

		if (!e->slots[i].choice)
			continue;
		for (at = first_slot(e->slots[i].key, count); slots[at].choice;)
			at = (at + 1) & (count - 1);
		slots[at] = e->slots[i];
	}
	free(e->slots);
	e->slots = slots;
	e->slot_count = count;
	return true;
}

static inline uint32_t context_of(const struct encoder *e, size_t row)
{
	return row ? e->rule_ids[row - 1] : RULE_NONE;
}

/* Enters a phrase in an empty slot, and writes it out in full. */
static NOINLINE bool add_phrase(struct encoder *e, struct phrase *slot, struct key key,
				size_t first, size_t rows)
{
	struct output *column = &e->columns[ROWS_PHRASES];
	const uint32_t context = e->numbers[context_of(e, first)];
	uint32_t before = context;

	*slot = (struct phrase){ key, ++e->list_sizes[context_of(e, first)], first };
	put_u8(column, rows);
	for (size_t row = first; row < first + rows; row++) {
		uint32_t number = e->numbers[e->rule_ids[row]];

		put_u8(column, e->codes[row] & STEP_MASK);
		if (!number)
			put_u8(column, REFERENCE_NONE);
		else if (number == context)
			put_u8(column, REFERENCE_CONTEXT);
		else
			put_uleb(column, REFERENCE_RELATIVE + zigzag((int64_t)number - before));
		before = number;
	}
	return ++e->phrase_count < e->slot_count / 2 || grow_slots(e, 4 * e->slot_count);
}

static bool same_rows(const struct encoder *e, size_t a, size_t b, size_t rows)
{
	return memcmp(e->codes + a, e->codes + b, rows * sizeof(*e->codes)) == 0 &&
	       (e->keyed_rows ||
		memcmp(e->rule_ids + a, e->rule_ids + b, rows * sizeof(*e->rule_ids)) == 0);
}

static ALWAYS_INLINE bool has_key(const struct phrase *slot, struct key key)
{
	return !((slot->key.words[0] ^ key.words[0]) | (slot->key.words[1] ^ key.words[1]));
}

/* Sets the choice of a phrase, and writes the phrase if it is new. */
static NOINLINE bool put_phrase(struct encoder *e, struct key key, size_t first, size_t rows)
{
	uint32_t *choice = &e->choices.at[e->choices.len++];
	struct phrase *slot;

	for (size_t at = first_slot(key, e->slot_count); (slot = &e->slots[at])->choice;
	     at = (at + 1) & (e->slot_count - 1)) {
		if (has_key(slot, key) &&
		    (!(key.words[0] & 1) || same_rows(e, slot->first_row, first, rows))) {
			*choice = slot->choice;
			return true;
		}
	}
	*choice = 0;
	return add_phrase(e, slot, key, first, rows);
}

/* A run that is too long for one phrase goes on in the next, by a short step. */
static NOINLINE bool put_hashed_phrases(struct encoder *e, size_t row, size_t end)
{
	for (size_t rows; (rows = MIN(end - row, PHRASE_MAX_ROWS)); row += rows) {
		uint64_t hash = XXH3_64bits(e->codes + row, rows * sizeof(*e->codes));

		if (!e->keyed_rows)
			hash += XXH3_64bits(e->rule_ids + row, rows * sizeof(*e->rule_ids));
		if (!put_phrase(e, (struct key){ { hash | 1, TOKEN(context_of(e, row), rows) } },
				row, rows))
			return false;
	}
	return true;
}

static inline struct key key_of(const uint16_t *codes, size_t rows)
{
	static const int16_t ones[2 * KEY_CODES] = { -1, -1, -1, -1, -1, -1, -1, -1 };
	struct key key, mask;

	memcpy(&key, codes - 1, sizeof(key));
	memcpy(&mask, ones + KEY_CODES - 1 - rows, sizeof(mask));
	return (struct key){ { key.words[0] & mask.words[0] & ~(uint64_t)STEP_MASK,
			       key.words[1] & mask.words[1] } };
}

/* Takes the phrases from `cut` on that are found in the first slot that is tried. */
static ALWAYS_INLINE const uint32_t *put_easy_phrases(struct encoder *e, const uint32_t *cut)
{
	const size_t keyed_rows = e->keyed_rows, slot_count = e->slot_count;
	const uint32_t *const last = vec_last(&e->cuts);
	uint32_t *choice = e->choices.at + e->choices.len;
	const struct phrase *slots = e->slots;
	const uint16_t *codes = e->codes;

	for (; cut < last && cut[1] - cut[0] <= keyed_rows; cut++) {
		const struct key key = key_of(codes + cut[0], cut[1] - cut[0]);
		const struct phrase *slot = &slots[first_slot(key, slot_count)];

		if (!has_key(slot, key) || !slot->choice)
			break;
		*choice++ = slot->choice;
	}
	e->choices.len = choice - e->choices.at;
	return cut;
}

static bool put_phrases(struct encoder *e)
{
	for (const uint32_t *cut = e->cuts.at;
	     (cut = put_easy_phrases(e, cut)) < vec_last(&e->cuts); cut++) {
		const size_t row = cut[0], rows = cut[1] - row;

		if (rows <= e->keyed_rows ? !put_phrase(e, key_of(e->codes + row, rows), row, rows)
					  : !put_hashed_phrases(e, row, row + rows))
			return false;
	}
	return true;
}

static bool put_choices(struct encoder *e)
{
	byte_vec *column = &e->columns[ROWS_CHOICES].bytes;
	uint8_t *to;

	if (!vec_reserve(column, 5 * e->choices.len))
		return false;
	to = column->at + column->len;
	for (const uint32_t *next = e->choices.at, *end = next + e->choices.len; next < end;
	     next++) {
		uint32_t choice = *next;

		for (; unlikely(choice >= 1U << 14); choice >>= 7)
			*to++ = choice | 0x80;
		to[0] = choice | (choice >= 0x80) << 7;
		to[1] = choice >> 7;
		to += 1 + (choice >= 0x80);
	}
	column->len = to - column->at;
	return true;
}

/*
 * Codes the rows of a page but the first. A phrase begins after a "none" row and at a long
 * distance. All is in 16 bits, so that the compiler can do many rows at once.
 */
static inline void make_codes(const uint16_t *restrict lows, const uint32_t *restrict rule_ids,
			      size_t rows, unsigned int shift, uint16_t *restrict codes)
{
	for (size_t row = 1; row < rows; row++) {
		const uint16_t distance = (uint16_t)(lows[row] - lows[row - 1]) >> shift;
		const uint16_t aligned = (lows[row - 1] | 15) + 1;
		const uint16_t after_gap = lows[row] == aligned ? STEP_ALIGN : STEP_JUMP;
		const uint16_t after_rule = distance <= SHORT_STEP_MAX ? distance + 1 : STEP_JUMP;

		codes[row] = CODE(rule_ids[row],
				  rule_ids[row - 1] == RULE_NONE ? after_gap : after_rule);
	}
}

static void find_cuts(struct encoder *e, uint32_t first, uint32_t end)
{
	const uint16_t *codes = e->codes;
	uint32_t *cut = e->cuts.at;

	for (uint32_t row = first; row < end; row += FLAG_GROUP) {
		const uint16_t *group = codes + row;
		uint8_t begins[FLAG_GROUP];
		uint64_t bits;

		for (size_t i = 0; i < FLAG_GROUP; i++)
			begins[i] = (group[i] & STEP_MASK) <= STEP_ALIGN;
		bits = flags_to_bits(begins) &
		       UINT64_MAX >> (FLAG_GROUP - MIN(end - row, FLAG_GROUP));
		for (; bits; bits &= bits - 1)
			*cut++ = row + __builtin_ctzll(bits);
	}
	*cut++ = end;
	e->cuts.len = cut - e->cuts.at;
}

/* `distance` is that to the page's first row. */
static bool put_jumps(struct encoder *e, uint64_t distance)
{
	byte_vec *low_column = &e->columns[ROWS_JUMP_LOWS].bytes;
	byte_vec *high_column = &e->columns[ROWS_JUMP_HIGHS].bytes;
	const uint16_t *lows = e->lows, *codes = e->codes;
	const uint32_t *cut = e->cuts.at, *last = vec_last(&e->cuts);
	const unsigned int shift = e->shift;
	uint8_t *low, *high;

	/* A jump inside a page has at most two high bytes, and the one into it at most nine. */
	if (!vec_reserve(low_column, e->cuts.len) || !vec_reserve(high_column, 2 * e->cuts.len + 9))
		return false;
	low = low_column->at + low_column->len;
	high = high_column->at + high_column->len;
	for (size_t row = *cut;; distance = lows[row] - lows[row - 1]) {
		uint64_t rest = distance >> shift >> 7;
		const bool has_more = rest;

		/* Each byte is written in any case, and kept only if it is needed. */
		*low = (distance >> shift & 0x7f) | has_more << 7;
		low += (codes[row] & STEP_MASK) == STEP_JUMP;
		for (; unlikely(rest >= 0x80); rest >>= 7)
			*high++ = rest | 0x80;
		*high = rest;
		high += has_more;
		if (++cut == last)
			break;
		row = *cut;
	}
	low_column->len = low - low_column->at;
	high_column->len = high - high_column->at;
	return true;
}

/* A page begins with a phrase. `distance` is from the row before it. */
static CPU_CLONES bool put_page(struct encoder *e, size_t first, size_t end, uint64_t distance)
{
	e->cuts.len = e->choices.len = 0;
	if (!vec_reserve(&e->cuts, end - first + 1) || !vec_reserve(&e->choices, end - first))
		return false;
	e->codes[first] = CODE(e->rule_ids[first], STEP_JUMP);
	if (e->shift)
		make_codes(e->lows + first, e->rule_ids + first, end - first, 2, e->codes + first);
	else
		make_codes(e->lows + first, e->rule_ids + first, end - first, 0, e->codes + first);
	find_cuts(e, first, end);
	return put_jumps(e, distance) && put_phrases(e) && put_choices(e);
}

void rows_encode(const struct table *table, const uint32_t *numbers, size_t first_page,
		 size_t end_page, struct output *out)
{
	const size_t first = table->pages.at[first_page].first_row;
	const size_t rows = table_page_end(table, end_page - 1) - first;
	scoped_free uint16_t *codes = calloc(1 + rows + FLAG_GROUP, sizeof(*codes));
	uint64_t before = table->pages.at[first_page].base;
	struct encoder e = {
		.lows = table->lows + first,
		.rule_ids = table->rule_ids + first,
		.numbers = numbers,
		.keyed_rows = table->rules.count <= CODED_RULES ? KEY_CODES - 1 : 0,
		.codes = codes ? codes + 1 : NULL,
		.list_sizes = calloc(table->rules.count, sizeof(*e.list_sizes)),
	};
	bool ok = codes && e.list_sizes &&
		  grow_slots(&e, rows < 1024	? 64
				 : rows < 32768 ? 1024
						: 8192);
	unsigned int low_bits = 0;

	/* If all addresses are multiples of 4, as on aarch64, distances are stored divided by 4. */
	for (size_t row = 0; row < rows && !(low_bits & 3); row++)
		low_bits |= e.lows[row];
	e.shift = low_bits & 3 ? 0 : 2;
	put_uleb(out, before >> PAGE_BITS);
	put_uleb(out, rows);
	put_u8(out, e.shift);
	for (size_t page = first_page; ok && page < end_page; page++) {
		const struct table_page *this = &table->pages.at[page];
		const size_t end = table_page_end(table, page);

		ok = put_page(&e, this->first_row - first, end - first,
			      table_page_start(table, page) - before);
		before = this->base | table->lows[end - 1];
	}
	out->failed |= !ok;
	free(e.cuts.at);
	free(e.choices.at);
	free(e.list_sizes);
	free(e.slots);
	columns_pack(e.columns, ROWS_COLUMNS, out);
}
