/*
 * Encodes a rows section. Prologues and epilogues repeat, but the distances between them do
 * not. So the rows are cut into phrases at each long distance, which is stored in separate
 * columns as a jump. A phrase that has already followed the same rule, its context, is stored
 * as its index in that rule's list of phrases.
 *
 * Phrases have a few rows, and a CPU cannot predict where they end. So each page takes four simple
 * loops in which that is no branch: they make a code for each row, find the cuts, write the jumps,
 * and look up the phrases.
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

/* A jump is kept as the two bytes that it will be stored as, unless it needs a third. */
#define LONG_JUMP (1U << 14)
#define JUMP_HAS_HIGH 0x80

/*
 * Nearly every phrase fits whole in a key: its codes, and then zeros. Any other has HASHED_KEY set
 * in its context, a hash in its first word, and in the second where its tokens are kept.
 */
#define KEY_CODES 8
#define HASHED_KEY (1U << 31)
struct key {
	uint64_t words[2];
	uint32_t context;
};

/* The phrases seen so far. The first is a dummy that no key matches. */
struct phrase {
	uint64_t words[2];
	uint32_t context;
	uint32_t choice; /* its index in its context's list: three bytes of LEB128, and how many
			    count */
};

_Static_assert(SECTION_ROWS_MAX < 1U << 21, "an index has at most three bytes");

/* The hash table uses linear probing. It is kept sparse, so that the first probe mostly decides. */
#define SLOTS_PER_PHRASE 4
#define MAX_FIRST_SLOT_BITS 14

struct encoder {
	const uint32_t *numbers;
	unsigned int shift;
	size_t keyed_rows; /* the longest phrase that fits in a key */
	struct output columns[ROWS_COLUMNS];

	uint32_t *list_sizes; /* for each rule, how many phrases have followed it */
	VEC(struct phrase) phrases;
	uint32_t *slots; /* each an index in phrases */
	unsigned int slot_bits;
	u32_vec tokens; /* of the phrases that do not fit in a key */

	/* The page. Its rows are counted from its first. */
	const uint32_t *rule_ids;
	uint32_t context;	   /* of its first row */
	uint16_t *codes, *jumps;   /* for each row, with room for a group's worth after */
	uint32_t *cuts, *last_cut; /* the rows at which its phrases begin, and then its end */
};

static inline size_t first_slot(struct key key, unsigned int slot_bits)
{
	return hash_to_bits(key.words[0] * 0xd1342543de82ef95ULL + (key.words[1] ^ key.context),
			    slot_bits);
}

static bool make_slots(struct encoder *e, unsigned int bits)
{
	free(e->slots);
	e->slots = calloc(1ULL << bits, sizeof(*e->slots));
	e->slot_bits = bits;
	for (size_t i = 1; e->slots && i < e->phrases.len; i++) {
		const struct phrase *phrase = &e->phrases.at[i];
		const struct key key = { { phrase->words[0],
					   phrase->context & HASHED_KEY ? 0 : phrase->words[1] },
					 phrase->context };
		size_t at = first_slot(key, bits);

		while (e->slots[at])
			at = (at + 1) % (1ULL << bits);
		e->slots[at] = i;
	}
	return e->slots;
}

static inline uint32_t context_of(const struct encoder *e, size_t row)
{
	return row ? e->rule_ids[row - 1] : e->context;
}

static inline uint32_t pack_choice(uint32_t index)
{
	const uint32_t size = 1 + (index >= 1U << 7) + (index >= 1U << 14);

	return (index & 0x7f) | (size > 1) << 7 | (index >> 7 & 0x7f) << 8 | (size > 2) << 15 |
	       index >> 14 << 16 | size << 24;
}

/* The caller has made room for the whole word. Returns the end of the bytes that count. */
static inline uint8_t *put_choice(uint8_t *to, uint32_t choice)
{
	const uint32_t bytes = htole32(choice);

	memcpy(to, &bytes, sizeof(bytes));
	return to + (choice >> 24);
}

static bool write_out_phrase(struct encoder *e, size_t first, size_t rows)
{
	byte_vec *column = &e->columns[ROWS_PHRASES].bytes;
	const uint32_t context = e->numbers[context_of(e, first)];
	uint32_t before = context;
	uint8_t *to;

	if (!vec_reserve(column, 1 + 6 * rows))
		return false;
	to = column->at + column->len;
	*to++ = rows;
	for (size_t row = first; row < first + rows; row++) {
		const uint32_t number = e->numbers[e->rule_ids[row]];
		uint32_t reference = REFERENCE_RELATIVE + zigzag((int64_t)number - before);

		reference = number == context ? REFERENCE_CONTEXT : reference;
		reference = number ? reference : REFERENCE_NONE;
		*to++ = e->codes[row] & STEP_MASK;
		for (; reference >= 0x80; reference >>= 7)
			*to++ = reference | 0x80;
		*to++ = reference;
		before = number;
	}
	column->len = to - column->at;
	return true;
}

/* Enters a phrase in an empty slot, and writes it out in full. */
static NOINLINE bool add_phrase(struct encoder *e, size_t slot, struct key key, size_t first,
				size_t rows)
{
	byte_vec *choices = &e->columns[ROWS_CHOICES].bytes;
	const uint32_t index = ++e->list_sizes[context_of(e, first)];

	choices->at[choices->len++] = 0;
	e->slots[slot] = e->phrases.len;
	return vec_push(&e->phrases, (struct phrase){ { key.words[0], key.words[1] },
						      key.context,
						      pack_choice(index) }) &&
	       write_out_phrase(e, first, rows) &&
	       (SLOTS_PER_PHRASE * e->phrases.len >> e->slot_bits == 0 ||
		make_slots(e, e->slot_bits + 2));
}

static bool put_hashed_phrase(struct encoder *e, size_t first, size_t rows)
{
	byte_vec *choices = &e->columns[ROWS_CHOICES].bytes;
	const size_t size = (1 + rows) * sizeof(*e->tokens.at);
	struct key key = { .context = context_of(e, first) | HASHED_KEY };
	uint32_t *tokens;
	size_t slot;

	/* With this much room, a comparison with a shorter phrase stays inside. */
	if (!vec_reserve(&e->tokens, 1 + rows))
		return false;
	tokens = e->tokens.at + e->tokens.len;
	tokens[0] = rows;
	for (size_t i = 0; i < rows; i++)
		tokens[1 + i] = TOKEN(e->rule_ids[first + i], e->codes[first + i] & STEP_MASK);
	key.words[0] = XXH3_64bits(tokens, size);
	for (slot = first_slot(key, e->slot_bits); e->slots[slot];
	     slot = (slot + 1) % (1ULL << e->slot_bits)) {
		const struct phrase *known = &e->phrases.at[e->slots[slot]];

		if (known->words[0] == key.words[0] && known->context == key.context &&
		    memcmp(e->tokens.at + known->words[1], tokens, size) == 0) {
			choices->len =
				put_choice(choices->at + choices->len, known->choice) - choices->at;
			return true;
		}
	}
	key.words[1] = e->tokens.len;
	e->tokens.len += 1 + rows;
	return add_phrase(e, slot, key, first, rows);
}

/* A run that is too long for one phrase goes on in the next, by a short step. */
static NOINLINE bool put_long_run(struct encoder *e, size_t row, size_t end)
{
	for (size_t rows; (rows = MIN(end - row, PHRASE_MAX_ROWS)); row += rows)
		if (!put_hashed_phrase(e, row, rows))
			return false;
	return true;
}

/* The code before a page's first is that of its context. No code after a phrase's first is 0. */
static inline struct key key_of(const uint16_t *codes, size_t rows)
{
	static const int16_t ones[2 * KEY_CODES] = { -1, -1, -1, -1, -1, -1, -1, -1 };
	uint64_t words[2], mask[2];

	memcpy(words, codes, sizeof(words));
	memcpy(mask, ones + KEY_CODES - rows, sizeof(mask));
	return (struct key){ { words[0] & mask[0], words[1] & mask[1] }, codes[-1] >> STEP_BITS };
}

static ALWAYS_INLINE bool has_key(const struct phrase *phrase, struct key key)
{
	return phrase->words[0] == key.words[0] && phrase->words[1] == key.words[1] &&
	       phrase->context == key.context;
}

/*
 * Writes the choices of the phrases from `cut` on, up to one that is new or does not fit in a key.
 * Returns its cut, and sets *empty_slot for a new one.
 */
static ALWAYS_INLINE const uint32_t *put_known_phrases(struct encoder *e, const uint32_t *cut,
						       size_t *empty_slot)
{
	byte_vec *choices = &e->columns[ROWS_CHOICES].bytes;
	const uint32_t *const slots = e->slots, *const last = e->last_cut;
	const struct phrase *const phrases = e->phrases.at;
	const unsigned int slot_bits = e->slot_bits;
	const size_t keyed_rows = e->keyed_rows;
	const uint16_t *const codes = e->codes;
	uint8_t *to = choices->at + choices->len;

	for (; cut < last && cut[1] - cut[0] <= keyed_rows; cut++) {
		const struct key key = key_of(codes + cut[0], cut[1] - cut[0]);
		size_t slot = first_slot(key, slot_bits);

		while (unlikely(!has_key(&phrases[slots[slot]], key))) {
			if (!slots[slot]) {
				*empty_slot = slot;
				choices->len = to - choices->at;
				return cut;
			}
			slot = (slot + 1) % (1ULL << slot_bits);
		}
		to = put_choice(to, phrases[slots[slot]].choice);
	}
	choices->len = to - choices->at;
	return cut;
}

static bool put_phrases(struct encoder *e)
{
	size_t slot = 0;

	/* A choice takes up to three bytes, and no phrase is empty. */
	if (!vec_reserve(&e->columns[ROWS_CHOICES].bytes, 3 * (size_t)*e->last_cut + 1))
		return false;
	for (const uint32_t *cut = e->cuts; (cut = put_known_phrases(e, cut, &slot)) < e->last_cut;
	     cut++) {
		const size_t row = cut[0], rows = cut[1] - row;

		if (rows <= e->keyed_rows
			    ? !add_phrase(e, slot, key_of(e->codes + row, rows), row, rows)
			    : !put_long_run(e, row, row + rows))
			return false;
	}
	return true;
}

static inline uint16_t mask_of(bool condition)
{
	return -(uint16_t)condition;
}

/*
 * Codes the rows of a page but the first. A phrase begins after a "none" row and at a long
 * distance. All is in 16 bits and without branches, so that the compiler can do many rows at once.
 */
static inline void make_codes(const uint16_t *restrict lows, const uint32_t *restrict rule_ids,
			      size_t rows, unsigned int shift, uint16_t *restrict codes,
			      uint16_t *restrict jumps)
{
	for (size_t row = 1; row < rows; row++) {
		const uint16_t distance = (uint16_t)(lows[row] - lows[row - 1]) >> shift;
		const uint16_t aligned = (lows[row - 1] | 15) + 1;
		const uint16_t after_gap = mask_of(rule_ids[row - 1] == RULE_NONE);
		const uint16_t capped = MIN(distance, (uint16_t)LONG_JUMP);
		const uint16_t step =
			(after_gap & mask_of(lows[row] == aligned) & STEP_ALIGN) |
			(~after_gap & mask_of((int16_t)capped <= SHORT_STEP_MAX) & (capped + 1));
		const uint16_t jump = (capped + (capped & 0xff80)) |
				      (mask_of((int16_t)capped >= 0x80) & JUMP_HAS_HIGH);

		codes[row] = CODE(rule_ids[row], step);
		jumps[row] = jump & mask_of(step == STEP_JUMP);
	}
}

static void find_cuts(struct encoder *e, uint32_t rows)
{
	const uint16_t *codes = e->codes;
	uint32_t *cut = e->cuts;

	for (uint32_t row = 0; row < rows; row += FLAG_GROUP) {
		const uint16_t *group = codes + row;
		uint8_t begins[FLAG_GROUP];
		uint64_t bits;

		for (size_t i = 0; i < FLAG_GROUP; i++)
			begins[i] = (group[i] & STEP_MASK) <= STEP_ALIGN;
		bits = flags_to_bits(begins) &
		       UINT64_MAX >> (FLAG_GROUP - MIN(rows - row, FLAG_GROUP));
		for (; bits; bits &= bits - 1)
			*cut++ = row + __builtin_ctzll(bits);
	}
	*cut = rows;
	e->last_cut = cut;
}

/* Writes a jump of any size at *low and *high, and moves them past it. */
static inline void put_jump(uint64_t jump, uint8_t **low, uint8_t **high)
{
	*(*low)++ = (jump & 0x7f) | (jump >= 0x80 ? JUMP_HAS_HIGH : 0);
	for (jump >>= 7; jump; jump >>= 7)
		*(*high)++ = (jump & 0x7f) | (jump >= 0x80) << 7;
}

/* `distance` is that to the page's first row. */
static bool put_jumps(struct encoder *e, const uint16_t *lows, uint64_t distance)
{
	byte_vec *low_column = &e->columns[ROWS_JUMP_LOWS].bytes;
	byte_vec *high_column = &e->columns[ROWS_JUMP_HIGHS].bytes;
	const uint32_t *const last = e->last_cut;
	const uint16_t *const jumps = e->jumps;
	const size_t count = last - e->cuts;
	uint8_t *low, *high;

	/* A jump inside a page has at most two high bytes, and the one into it at most nine. */
	if (!vec_reserve(low_column, count) || !vec_reserve(high_column, 2 * count + 9))
		return false;
	low = low_column->at + low_column->len;
	high = high_column->at + high_column->len;
	put_jump(distance >> e->shift, &low, &high);
	for (const uint32_t *cut = e->cuts + 1; cut < last; cut++) {
		const unsigned int jump = jumps[*cut];

		if (unlikely(jump >= 2 * LONG_JUMP)) {
			put_jump((lows[*cut] - lows[*cut - 1]) >> e->shift, &low, &high);
			continue;
		}
		/* Each byte is written in any case, and kept only if it is needed. */
		*low = jump;
		low += jump != 0;
		*high = jump >> 8;
		high += jump >= 0x100;
	}
	low_column->len = low - low_column->at;
	high_column->len = high - high_column->at;
	return true;
}

/* A page begins with a phrase. `distance` is from the row before it. */
static CPU_CLONES bool put_page(struct encoder *e, const uint16_t *lows, size_t rows,
				uint64_t distance)
{
	e->codes[-1] = CODE(e->context, STEP_JUMP);
	e->codes[0] = CODE(e->rule_ids[0], STEP_JUMP);
	if (e->shift)
		make_codes(lows, e->rule_ids, rows, 2, e->codes, e->jumps);
	else
		make_codes(lows, e->rule_ids, rows, 0, e->codes, e->jumps);
	find_cuts(e, rows);
	return put_jumps(e, lows, distance) && put_phrases(e);
}

/* For a section of `rows` rows, of which no page has more than page_rows. */
static bool encoder_allocate(struct encoder *e, size_t rules, size_t rows, size_t page_rows)
{
	unsigned int slot_bits = 6;

	while (slot_bits < MAX_FIRST_SLOT_BITS && rows >> slot_bits)
		slot_bits++;
	e->list_sizes = calloc(rules, sizeof(*e->list_sizes));
	e->cuts = reallocarray(NULL, page_rows + 1, sizeof(*e->cuts));
	e->jumps = calloc(2 * page_rows + 1 + FLAG_GROUP, sizeof(*e->jumps));
	e->codes = e->jumps ? e->jumps + page_rows + 1 : NULL;
	return e->list_sizes && e->cuts && e->jumps &&
	       vec_reserve(&e->phrases, (1U << slot_bits) / SLOTS_PER_PHRASE) &&
	       vec_push(&e->phrases, (struct phrase){ .context = HASHED_KEY }) &&
	       make_slots(e, slot_bits) &&
	       vec_reserve(&e->columns[ROWS_PHRASES].bytes, 1U << slot_bits);
}

static void encoder_free(struct encoder *e)
{
	free(e->list_sizes);
	free(e->cuts);
	free(e->jumps);
	free(e->slots);
	vec_free(&e->phrases);
	vec_free(&e->tokens);
}

void rows_encode(const struct table *table, const uint32_t *numbers, size_t first_page,
		 size_t end_page, struct output *out)
{
	const size_t first = table->pages.at[first_page].first_row;
	const size_t rows = table_page_end(table, end_page - 1) - first;
	uint64_t before = table->pages.at[first_page].base;
	struct encoder e = {
		.numbers = numbers,
		.keyed_rows = table->rules.count <= CODED_RULES ? KEY_CODES : 0,
	};
	unsigned int low_bits = 0;
	size_t page_rows = 0;
	bool ok;

	for (size_t page = first_page; page < end_page; page++)
		page_rows = MAX(page_rows,
				table_page_end(table, page) - table->pages.at[page].first_row);
	ok = encoder_allocate(&e, table->rules.count, rows, page_rows);
	/* If all addresses are multiples of 4, as on aarch64, distances are stored divided by 4. */
	for (size_t row = first; row < first + rows && !(low_bits & 3); row++)
		low_bits |= table->lows[row];
	e.shift = low_bits & 3 ? 0 : 2;
	put_uleb(out, before >> PAGE_BITS);
	put_uleb(out, rows);
	put_u8(out, e.shift);
	for (size_t page = first_page; ok && page < end_page; page++) {
		const struct table_page *this = &table->pages.at[page];
		const size_t end = table_page_end(table, page);

		e.rule_ids = table->rule_ids + this->first_row;
		ok = put_page(&e, table->lows + this->first_row, end - this->first_row,
			      table_page_start(table, page) - before);
		e.context = table->rule_ids[end - 1];
		before = this->base | table->lows[end - 1];
	}
	out->failed |= !ok;
	encoder_free(&e);
	columns_pack(e.columns, ROWS_COLUMNS, out);
}
