/*
 * Converts a table of rows to OpenTelemetry's form: one sorted array of deltas, each
 * with the low 16 bits of its address, and an index entry for each 64 KiB page.
 */
#include "layout/otel.h"

#define MAX_DELTAS (1U << (DELTAC_OTEL_FIRST_BUCKET + DELTAC_OTEL_BUCKETS - 1))
/* Merging further apart saves few deltas, and soon fills the shared array. */
#define MAX_MERGE_DISTANCE 2
/* Pages inside a longer gap get no entry; the unwinder then finds no rule there either. */
#define MAX_GAP_PAGES 1024
/* A few rows can span any number of pages, each of which takes memory here. */
#define MAX_PAGES (1U << 20)
#define NO_INFO UINT16_MAX

/* How one of the table's rules is coded, worked out once for all the rows that use it. */
struct choice {
	struct otel_entry entry;
	/* Rules in one family differ only in the offset of a CFA that can be merged. 0: none. */
	uint32_t family;
	/* Its command or its number in lowered->infos: alone, and merged each way. */
	uint16_t info, merged[MAX_MERGE_DISTANCE][2];
};

struct lowering {
	const struct otel_codec *codec;
	struct lowered *out;
	struct choice *choices;
	uint64_t key;
	uint64_t page;	    /* of the last delta */
	const char *excess; /* the limit of the layout that the file has passed, or NULL */
	bool out_of_memory;
};

static bool choose_entries(struct lowering *l, const struct table *table)
{
	scoped(intern_free) struct intern families = INTERN_OF(struct deltac_otel_info);

	for (uint32_t id = 0; id < table->rules.count; id++) {
		const struct deltac_rule *rule = table_rule(table, id);
		struct choice *choice = &l->choices[id];
		struct deltac_otel_info family;

		memset(choice, 0xff, sizeof(*choice));
		choice->entry = otel_entry_for(l->codec, table->arch, rule);
		choice->family = 0;
		if (choice->entry.command)
			choice->info = choice->entry.command;
		if (choice->entry.command || rule->cfa.form != DELTAC_CFA_REGISTER ||
		    rule->cfa.reg != table->arch->sp)
			continue;
		family = choice->entry.info;
		family.param = 0;
		choice->family = intern_add(&families, &family) + 1;
		if (!choice->family)
			return false;
	}
	return true;
}

static uint16_t number_record(struct lowering *l, struct deltac_otel_info info, uint8_t merge)
{
	uint32_t number;

	((uint8_t *)&info)[l->codec->merge_at] = merge;
	number = intern_add(&l->out->infos, &info);
	if (number < MAX_RULE_SLOTS)
		return number;
	l->out_of_memory |= number == INTERN_NONE;
	l->excess = "32768 distinct rules, all that unwind_info_array can hold";
	return DELTAC_OTEL_INVALID;
}

static void close_page(struct lowering *l)
{
	struct deltac_otel_page *page = vec_last(&l->out->pages);
	size_t deltas = l->out->words.len - page->first_delta;

	if (deltas > UINT16_MAX)
		l->excess = "65535 rows in one 64 KiB page";
	page->deltas = deltas;
}

/* Starts the page that holds vaddr. Pages that the last delta spans get empty entries. */
static void open_page(struct lowering *l, uint64_t vaddr)
{
	struct lowered *out = l->out;
	uint64_t last = vaddr & ~PAGE_LOW_MASK;
	uint64_t page = last;

	if (out->pages.len) {
		close_page(l);
		if (*vec_last(&out->words) >> 16 != DELTAC_OTEL_INVALID ||
		    (last - l->page) >> PAGE_BITS <= MAX_GAP_PAGES)
			page = l->page + PAGE_LOW_MASK + 1;
	}
	if (out->pages.len + ((last - page) >> PAGE_BITS) >= MAX_PAGES) {
		l->excess = "1048576 pages of 64 KiB";
		page = last;
	}
	for (;; page += PAGE_LOW_MASK + 1) {
		l->out_of_memory |=
			!vec_push(&out->page_keys, (struct deltac_otel_page_key){ l->key, page }) ||
			!vec_push(&out->pages, (struct deltac_otel_page){ out->words.len, 0, 0 });
		if (page == last)
			break;
	}
	l->page = last;
}

static inline void put_delta(struct lowering *l, uint64_t vaddr, uint16_t info)
{
	u32_vec *deltas = &l->out->words;

	if (unlikely((vaddr & ~PAGE_LOW_MASK) != l->page) && !l->out_of_memory)
		open_page(l, vaddr);
	deltas->at[deltas->len++] = (uint32_t)info << 16 | (uint16_t)vaddr;
}

static inline void put_alone(struct lowering *l, uint64_t vaddr, struct choice *choice)
{
	if (unlikely(choice->info == NO_INFO))
		choice->info = number_record(l, choice->entry.info, 0);
	put_delta(l, vaddr, choice->info);
}

/* Puts two rows as one delta, if the second is a push or a pop just after the first. */
static inline bool put_merged(struct lowering *l, uint64_t vaddr, struct choice *first,
			      uint64_t distance, const struct choice *second)
{
	int64_t change = (int64_t)second->entry.info.param - first->entry.info.param;
	uint16_t *info;

	/* Across the end of a page, the unwinder computes a wrong distance from the delta. */
	if (distance > MAX_MERGE_DISTANCE || first->family != second->family || !first->family ||
	    (change != 8 && change != -8) || (vaddr & PAGE_LOW_MASK) + distance > PAGE_LOW_MASK)
		return false;
	info = &first->merged[distance - 1][change < 0];
	if (unlikely(*info == NO_INFO))
		*info = number_record(l, first->entry.info,
				      distance | (change < 0 ? DELTAC_OTEL_MERGE_DOWN : 0));
	put_delta(l, vaddr, *info);
	return true;
}

static inline bool same_entry(const struct choice *a, const struct choice *b)
{
	return a->entry.info.param == b->entry.info.param && a->entry.command == b->entry.command &&
	       memcmp(&a->entry.info, &b->entry.info, sizeof(a->entry.info)) == 0;
}

static void count_loss(struct losses *losses, const struct otel_entry *entry, uint64_t size)
{
	*(entry->fit == OTEL_INVALID ? &losses->invalid_bytes : &losses->no_fp_bytes) += size;
	++*(entry->fit == OTEL_INVALID ? &losses->invalid_rows : &losses->no_fp_rows);
}

static void put_rows(struct lowering *l, const struct table *table)
{
	struct choice *const none = &l->choices[RULE_NONE];
	const struct choice *current = none; /* what applies where the last row ended */
	struct choice *held = NULL;	     /* not yet put, since it may merge with the next */
	struct row row = table_rows(table);
	uint64_t held_at = 0;

	while (row_next(&row)) {
		struct choice *choice = &l->choices[row.rule_id];

		if (unlikely(choice->entry.fit != OTEL_EXACT))
			count_loss(&l->out->losses, &choice->entry, row.end - row.start);
		/* Older unwinders look up the address after a function's final call. */
		if (choice == none && row.end - row.start < OTEL_SHORT_GAP &&
		    !current->entry.command)
			continue;
		if (same_entry(choice, current))
			continue;
		current = choice;
		if (held && put_merged(l, held_at, held, row.start - held_at, choice)) {
			held = NULL;
			continue;
		}
		if (held)
			put_alone(l, held_at, held);
		held = choice;
		held_at = row.start;
	}
	if (held)
		put_alone(l, held_at, held);
	if (!same_entry(current, none))
		put_alone(l, row.end, none);
}

bool otel_lower(const struct layout *layout, const struct blob *blob, struct lowered *lowered,
		struct deltac_error *err)
{
	const struct table *table = &blob->table;
	uint64_t key = file_key(&blob->info.identity.id);
	scoped_free struct choice *choices = calloc(table->rules.count, sizeof(*choices));
	struct lowering l = {
		.codec = layout->codec,
		.out = lowered,
		.choices = choices,
		.key = key,
		.page = UINT64_MAX,
	};

	*lowered = (struct lowered){ .infos = INTERN_OF(struct deltac_otel_info) };
	if (table->arch->number >= DELTAC_OTEL_ARCHES)
		return fail(err, DELTAC_UNSUITABLE, "layout %s is not defined for %s", layout->name,
			    table->arch->name);
	if (!choices || !choose_entries(&l, table) || !vec_reserve(&lowered->words, table->rows))
		return fail_memory(err);
	put_rows(&l, table);
	if (l.out_of_memory)
		return fail_memory(err);
	if (!lowered->words.len)
		return true;
	close_page(&l);
	if (lowered->words.len > MAX_DELTAS)
		l.excess = "8388608 rows";
	if (l.excess)
		return fail(err, DELTAC_TOO_LARGE, "too large for layout %s: it has more than %s",
			    layout->name, l.excess);

	while (lowered->words.len > 1U << (DELTAC_OTEL_FIRST_BUCKET + lowered->outer))
		lowered->outer++;
	lowered->entries = 1U << (DELTAC_OTEL_FIRST_BUCKET + lowered->outer);
	lowered->used_bytes = 8 * lowered->words.len;
	vec_each (page, &lowered->pages)
		page->bucket = DELTAC_OTEL_FIRST_BUCKET + lowered->outer;
	return true;
}

void otel_fill(const struct lowered *lowered, const uint16_t *slots, uint8_t *memory)
{
	for (size_t i = 0; i < lowered->words.len; i++) {
		struct deltac_otel_delta delta = { lowered->words.at[i],
						   lowered->words.at[i] >> 16 };

		if (delta.info < DELTAC_OTEL_INVALID)
			delta.info = slots[delta.info];
		memcpy(memory + 8 * i, &delta, sizeof(delta));
	}
}
