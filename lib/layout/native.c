/*
 * deltac's own layout, which loses nothing of a blob. Each file is one inner map: a
 * header, an index with an entry for each 1 KiB of addresses (a bucket), the rules,
 * and the rows of each bucket. format-spec/maps.md gives the bytes.
 */
#include <deltac/inodes.h>
#include <deltac/native.h>
#include <sys/random.h>

#include "base/cursor.h"
#include "layout/layout.h"

#define CHUNK DELTAC_NATIVE_CHUNK
#define BUCKET DELTAC_NATIVE_BUCKET
#define MAX_TABLE_BYTES (256U << 20)
/* A gap of this size costs a chunk of index, so it is worth a range of its own. */
#define RANGE_GAP_BYTES (1U << 20)

static void describe(const struct capacities *capacities, struct map maps[MAP_ROLES])
{
	maps[MAP_OUTER] = (struct map){
		.name = "deltac_tables",
		.shape = { BPF_MAP_TYPE_HASH_OF_MAPS, 8, 4, capacities->files ?: DELTAC_MAX_TABLES,
			   0 },
		.inner = { BPF_MAP_TYPE_ARRAY, 4, CHUNK, 1, BPF_F_MMAPABLE | BPF_F_INNER_MAP },
		.option = "--max-files",
	};
}

struct writer {
	const struct table *table;
	struct deltac_native_header header;
	byte_vec bytes;
	size_t row, page; /* the first row that is not written yet, and its page */
	/* Buckets with a single row share it. For each rule, that row's offset, or 0. */
	uint32_t *alone;
};

/* Splits the addresses into ranges at large gaps. Returns the offset where the index ends. */
static uint64_t choose_ranges(struct writer *w)
{
	struct deltac_native_range *range = w->header.ranges;
	const struct table *table = w->table;
	uint64_t at = sizeof(w->header);

	range->start = table_page_start(table, 0) & -(uint64_t)BUCKET;
	/* A gap that is large enough spans pages, so it begins with the last row of one. */
	for (size_t page = 0;; page++) {
		const size_t last = table_page_end(table, page) - 1;
		const uint64_t end = table->pages.at[page].base | table->lows[last];
		const bool more = page + 1 < table->pages.len;
		uint64_t buckets;

		if (more && (table->rule_ids[last] != RULE_NONE ||
			     table_page_start(table, page + 1) - end < RANGE_GAP_BYTES ||
			     range == w->header.ranges + DELTAC_NATIVE_RANGES - 1))
			continue;
		buckets = (end - 1 - range->start) / BUCKET + 1;
		range->buckets = buckets;
		range->index_at = at;
		at += 4 * buckets;
		if (!more || at > MAX_TABLE_BYTES)
			return at;
		(++range)->start = table_page_start(table, page + 1) & -(uint64_t)BUCKET;
	}
}

/*
 * Writes the rows of the bucket that begins at address `start`, and returns how many there are.
 * It may write a zero byte after them.
 */
static size_t put_rows(struct writer *w, uint64_t start, uint8_t *to)
{
	const struct table *table = w->table;
	const uint32_t *rule_ids = table->rule_ids, row_size = w->header.row_size;
	const uint16_t *lows = table->lows;
	const uint32_t low = start & PAGE_LOW_MASK;
	size_t row = w->row, end = row, count = 1;
	uint32_t first;

	/* Pass the rows that begin at or before the bucket. The last of them is in force. */
	while (w->page < table->pages.len && (table->pages.at[w->page].base | lows[row]) <= start)
		w->page += ++row == table_page_end(table, w->page);
	first = (row ? rule_ids[row - 1] : RULE_NONE) * BUCKET;
	if (w->page < table->pages.len && table->pages.at[w->page].base == start - low)
		end = table_page_end(table, w->page);
	for (; row < end && lows[row] < low + BUCKET; row++, count++) {
		const uint32_t word = rule_ids[row] * BUCKET + lows[row] % BUCKET;

		memcpy(to + count * row_size, &word, sizeof(word));
	}
	w->page += count > 1 && row == end;
	w->row = row;
	first += count - 1;
	if (row_size == 3)
		memcpy(to, &first, 3);
	else
		memcpy(to, &first, 4);
	return count;
}

static bool put_bucket(struct writer *w, uint64_t start, uint32_t index_at)
{
	const uint32_t row_size = w->header.row_size;
	uint32_t at = w->bytes.len, word = 0, *shared;
	size_t count;

	if (!vec_reserve(&w->bytes, CHUNK + 4 * BUCKET + 1))
		return false;
	count = put_rows(w, start, w->bytes.at + at);
	memcpy(&word, w->bytes.at + at, sizeof(word));
	shared = count == 1 ? &w->alone[deltac_native_row_rule(word, row_size)] : NULL;
	if (shared && *shared) {
		at = *shared;
	} else {
		/* A reader loads each row as 4 bytes, which must all lie in the bucket's chunk. */
		if (at % CHUNK + (count - 1) * row_size + 4 > CHUNK) {
			at = roundup(at, CHUNK);
			memmove(w->bytes.at + at, w->bytes.at + w->bytes.len, count * row_size);
			memset(w->bytes.at + w->bytes.len, 0, at - w->bytes.len);
		}
		w->bytes.len = at + count * row_size;
		if (shared)
			*shared = at;
	}
	memcpy(w->bytes.at + index_at, &at, 4);
	return true;
}

static bool put_table(struct writer *w, uint32_t index_end)
{
	const uint32_t rule_size = sizeof(struct deltac_rule);
	uint32_t rules = w->table->rules.count;
	uint32_t first = index_end / CHUNK * DELTAC_NATIVE_RULES_PER_CHUNK +
			 MIN(howmany(index_end % CHUNK, rule_size), DELTAC_NATIVE_RULES_PER_CHUNK);
	uint32_t rows_at = deltac_native_rule_at(first + rules - 1) + rule_size;

	w->header.first_rule = first;
	w->header.row_size = rules <= (1U << 24) / BUCKET ? 3 : 4;
	if (!vec_reserve(&w->bytes, rows_at + 4 * w->table->rows + (size_t)3 * CHUNK))
		return false;
	memset(w->bytes.at, 0, rows_at);
	w->bytes.len = rows_at;
	memcpy(w->bytes.at, &w->header, sizeof(w->header));
	for (uint32_t id = 0; id < rules; id++)
		memcpy(w->bytes.at + deltac_native_rule_at(first + id), table_rule(w->table, id),
		       rule_size);
	for (size_t i = 0; i < DELTAC_NATIVE_RANGES; i++) {
		const struct deltac_native_range *range = &w->header.ranges[i];

		for (uint32_t bucket = 0; bucket < range->buckets; bucket++)
			if (!put_bucket(w, range->start + (uint64_t)bucket * BUCKET,
					range->index_at + 4 * bucket))
				return false;
	}
	return true;
}

static bool lower(const struct layout *layout, const struct blob *blob, struct lowered *lowered,
		  struct deltac_error *err)
{
	const struct identity *identity = &blob->info.identity;
	const struct table *table = &blob->table;
	scoped_free uint32_t *alone = calloc(table->rules.count, sizeof(*alone));
	struct writer w = {
		.table = table,
		.header = { .file = file_key(&identity->id),
			    .digest = identity->digest,
			    .code_digest = identity_code_digests(identity) },
		.alone = alone,
	};
	uint64_t index_end = table->rows ? choose_ranges(&w) : 0;
	bool ok;

	*lowered = (struct lowered){ 0 };
	if (!table->rows)
		return true;
	if (index_end > MAX_TABLE_BYTES)
		return fail(err, DELTAC_TOO_LARGE,
			    "too large for layout %s: its code is spread over more than 64 GiB",
			    layout->name);
	ok = alone && put_table(&w, index_end);
	lowered->words.at = (uint32_t *)w.bytes.at;
	lowered->used_bytes = w.bytes.len;
	lowered->entries = howmany(w.bytes.len, CHUNK);
	return ok || fail_memory(err);
}

static void fill(const struct lowered *lowered, const uint16_t *slots, uint8_t *memory)
{
	struct deltac_native_header *header = (void *)memory;

	(void)slots;
	memcpy(memory, lowered->words.at, lowered->used_bytes);
	/* If this fails the stamp stays 0, and the table's rules are not cached. */
	(void)!getrandom(&header->stamp, sizeof(header->stamp), GRND_NONBLOCK);
}

static bool read_rule(struct cursor all, const struct deltac_native_header *header, uint32_t number,
		      struct deltac_rule *rule)
{
	struct cursor place = cursor_from(all, deltac_native_rule_at(header->first_rule + number));
	const uint8_t *bytes = cursor_take(&place, sizeof(*rule));

	if (!bytes)
		return false;
	memcpy(rule, bytes, sizeof(*rule));
	return true;
}

static bool add_bucket(struct cursor all, const struct deltac_native_header *header, uint64_t start,
		       uint32_t at, struct table *table)
{
	struct cursor rows = cursor_from(all, at);
	uint32_t word = cursor_uint(&rows, header->row_size), low = 0;

	for (uint32_t left = deltac_native_row_low(word) + 1; left--;) {
		struct deltac_rule rule;
		bool has_rule = read_rule(all, header,
					  deltac_native_row_rule(word, header->row_size), &rule);
		uint32_t end = BUCKET;

		if (left)
			end = deltac_native_row_low(word = cursor_uint(&rows, header->row_size));
		if (rows.failed || !has_rule || !rule_is_valid(table->arch, &rule) || end <= low)
			return false;
		table_add_rule(table, start + low, start + end, rule);
		low = end;
	}
	return true;
}

static bool read_back(const struct layout *layout, const struct map maps[MAP_ROLES], uint64_t key,
		      unsigned int outer, struct table *table, struct deltac_error *err)
{
	scoped(array_view_close) struct array_view view = { 0 };
	const struct deltac_native_header *header;
	struct cursor all;
	bool ok;

	if (!inner_view_open(&view, &maps[outer], key, err))
		return false;
	all = cursor_over(view.at, view.size);
	header = (const void *)view.at;
	ok = header->file == key && (header->row_size == 3 || header->row_size == 4);
	for (size_t i = 0; ok && i < DELTAC_NATIVE_RANGES; i++) {
		const struct deltac_native_range *range = &header->ranges[i];
		struct cursor index = cursor_from(all, range->index_at);

		for (uint64_t bucket = 0; ok && bucket < range->buckets; bucket++)
			ok = range->start + bucket * BUCKET >= table->end &&
			     add_bucket(all, header, range->start + bucket * BUCKET,
					cursor_u32(&index), table) &&
			     !index.failed;
	}
	return ok || fail(err, DELTAC_CORRUPT, "its table in layout %s is damaged", layout->name);
}

static struct deltac_rule express(const struct layout *layout, const struct arch *arch,
				  const struct deltac_rule *rule)
{
	(void)layout;
	(void)arch;
	return *rule;
}

const struct layout layout_native = {
	.name = "native",
	.number = DELTAC_LAYOUT_NATIVE,
	.version = DELTAC_NATIVE_PINS_VERSION,
	.describe = describe,
	.lower = lower,
	.fill = fill,
	.read_back = read_back,
	.express = express,
};
