/*
 * Input: a blob. Its size, checksum and totals are corrected before it is read, so that
 * mutations get past those checks. The custom mutator decompresses a section's columns,
 * mutates them and compresses them again, since mutated compressed data would rarely decode.
 */
#include <xxhash.h>

#include "deltas/format.h"
#include "deltas/starts.h"
#include "fuzz.h"
#include "layout/layout.h"

#define COVERED_AT 64
#define ROWS_AT 88
#define UNPACKED_MAX_BYTES (1U << 20)
#define GROWTH_BYTES 32

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);

static void set_uint(byte_vec *bytes, size_t at, uint64_t value, size_t size)
{
	value = htole64(value);
	memcpy(bytes->at + at, &value, size);
}

static bool seal_and_decode(byte_vec *bytes, struct blob *blob)
{
	struct deltac_error err = { 0 };

	if (bytes->len >= HEADER_BYTES) {
		set_uint(bytes, SIZE_AT, bytes->len, 4);
		set_uint(bytes, CHECKSUM_AT,
			 XXH3_64bits(bytes->at + CHECKED_FROM, bytes->len - CHECKED_FROM), 8);
	}
	blob_free(blob);
	if (blob_decode(bytes, blob, &err))
		return true;
	check_refusal(&err);
	return false;
}

/* When the decoder rejects a header's totals, it leaves the true ones in blob->info. */
static bool decode_with_true_totals(byte_vec *bytes, struct blob *blob)
{
	const struct blob_info *info = &blob->info;

	if (bytes->len < HEADER_BYTES)
		return false;
	set_uint(bytes, ROWS_AT, UNPACKED_MAX_BYTES, 4);
	if (seal_and_decode(bytes, blob))
		return true;
	if (info->rows != blob->table.rows)
		return false;
	set_uint(bytes, COVERED_AT, info->covered_bytes, 8);
	set_uint(bytes, COVERED_AT + 8, info->inferred_bytes, 8);
	set_uint(bytes, COVERED_AT + 16, info->unsupported_bytes, 8);
	set_uint(bytes, ROWS_AT, info->rows, 4);
	set_uint(bytes, ROWS_AT + 4, info->pages, 4);
	return seal_and_decode(bytes, blob);
}

static void check_lowering(const struct layout *layout, const struct blob *blob)
{
	static const uint16_t slots[MAX_RULE_SLOTS];
	scoped(lowered_free) struct lowered lowered = { 0 };
	scoped_free uint8_t *memory = NULL;
	struct deltac_error err = { 0 };

	if (!layout->lower(layout, blob, &lowered, &err)) {
		check_refusal(&err);
		return;
	}
	require(lowered.outer < MAX_OUTERS && lowered.infos.count <= MAX_RULE_SLOTS);
	if (!lowered.entries)
		return;
	memory = malloc(lowered.used_bytes);
	require(memory);
	layout->fill(&lowered, slots, memory);
}

/* A view accepts some blobs that blob_decode refuses, and must still give only valid rules. */
static void check_view(const byte_vec *sealed)
{
	scoped_free byte_vec bytes = fuzz_copy(cursor_over(sealed->at, sealed->len));
	scoped(view_free) struct blob_view view = { 0 };
	struct deltac_error err;

	if (!view_open(&view, &bytes, &err))
		return;
	vec_each (part, &view.parts) {
		for (uint64_t into = 0; into <= PAGE_LOW_MASK; into = 4 * into + 1) {
			const struct deltac_rule rule = view_lookup(&view, part->base + into);
			uint64_t start;

			require(rule_is_valid(view.blob.info.arch, &rule));
			require(!view_find_start(&view, part->base + into, &start) ||
				start <= part->base + into);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_free byte_vec bytes = fuzz_copy(cursor_over(data, size));
	scoped(blob_free) struct blob blob = { 0 };
	struct deltac_error err;
	bool is_whole;

	free(blob_decode_path(&bytes));
	is_whole = seal_and_decode(&bytes, &blob) || decode_with_true_totals(&bytes, &blob);
	check_view(&bytes);
	if (!is_whole)
		return 0;
	check_table(&blob.table, NULL);
	check_round_trip(&blob);
	for (const struct layout *const *layout = layouts; *layout; layout++)
		check_lowering(*layout, &blob);
	require(blob_drop_inferred(&blob, &err));
	check_table(&blob.table, NULL);
	return 0;
}

static void put_part(struct output *out, struct cursor part, bool mutate)
{
	byte_vec *bytes = &out->bytes;

	put_bytes(out, part.at, cursor_left(&part));
	if (mutate && vec_reserve(bytes, GROWTH_BYTES))
		bytes->len = LLVMFuzzerMutate(bytes->at, bytes->len, bytes->len + GROWTH_BYTES);
}

/* Copies a section, and may mutate its own header and each of its columns. */
static void put_mutated(struct output *out, uint8_t tag, struct cursor c, unsigned int *seed)
{
	size_t count = tag == SECTION_ROWS ? ROWS_COLUMNS : 1;
	struct output columns[ROWS_COLUMNS] = { 0 };
	struct cursor unpacked[ROWS_COLUMNS], whole = c;
	scoped_free byte_vec storage = { 0 };
	struct deltac_error ignored;

	cursor_uleb(&c);
	cursor_uleb(&c);
	cursor_take(&c, tag == SECTION_ROWS);
	if (!columns_unpack(c, UNPACKED_MAX_BYTES, &storage, unpacked, count, &ignored)) {
		put_part(out, whole, true);
		return;
	}
	put_part(out, cursor_cut(&whole, c.at - whole.at), rand_r(seed) % 4 == 0);
	for (size_t i = 0; i < count; i++)
		put_part(&columns[i], unpacked[i], rand_r(seed) % (count + 1) == 0);
	columns_pack(columns, count, out);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	struct cursor c = cursor_from(cursor_over(data, size), HEADER_BYTES - 1);
	scoped_free struct output out = { 0 };

	cursor_take(&c, cursor_u8(&c));
	put_bytes(&out, data, c.at - data);
	if (!cursor_left(&c) || rand_r(&seed) % 4 == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	while (cursor_left(&c)) {
		scoped_free struct output section = { 0 };
		uint8_t tag = cursor_u8(&c);

		put_mutated(&section, tag, cursor_cut(&c, cursor_uleb(&c)), &seed);
		put_u8(&out, tag);
		put_uleb(&out, section.bytes.len);
		put_bytes(&out, section.bytes.at, section.bytes.len);
	}
	size = MIN(out.bytes.len, max_size);
	memcpy(data, out.bytes.at, size);
	return size;
}
