/*
 * Encodes a blob: a header, and then sections. read.c is the reverse.
 *
 * A file has many rows but few distinct rules, and its functions repeat a few prologues and
 * epilogues. The encoding uses both facts:
 *
 *   1. The distinct rules are sorted, numbered and stored field by field, each value as its
 *      difference from the rule before (rules.c).
 *   2. The rows become pairs of a distance and a rule number, and are cut into phrases, such as
 *      the pushes of one prologue. A phrase is written out once, and is then named by its index
 *      among the phrases that have followed the same rule. The long distances between phrases
 *      seldom repeat, and so are stored apart (rows_encode.c).
 *   3. Each kind of value goes to its own stream of bytes, called a column, and zstd compresses
 *      the columns (columns.c).
 *
 * The header's size and checksum are filled in last.
 */
#include "base/hash.h"
#include "base/parallel.h"
#include "deltas/format.h"

/* A rows section ends with the first page that brings it to this many rows. */
#define SECTION_ROWS_MIN (1U << 17)

struct rows_section {
	size_t first_page, end_page;
	struct output out;
};

struct writer {
	const struct table *table;
	const uint32_t *numbers;
	VEC(struct rows_section) sections;
	struct output out;
};

static void put_header(struct output *out, const struct blob_info *info)
{
	const struct identity *identity = &info->identity;

	put_bytes(out, BLOB_MAGIC, MAGIC_BYTES);
	put_uint(out, 0, 8); /* the checksum, filled in last */
	put_uint(out, BLOB_VERSION, 2);
	put_uint(out, info->arch->machine, 2);
	put_uint(out, 0, 4); /* the size, likewise */
	put_bytes(out, identity->id.bytes, sizeof(identity->id.bytes));
	put_uint(out, identity->digest, 8);
	put_uint(out, identity->code_digest, 8);
	put_uint(out, info->code_bytes, 8);
	put_uint(out, info->covered_bytes, 8);
	put_uint(out, info->inferred_bytes, 8);
	put_uint(out, info->unsupported_bytes, 8);
	put_uint(out, info->rows, 4);
	put_uint(out, info->pages, 4);
	put_uint(out, info->revision, 2);
	put_u8(out, info->sources);
	put_u8(out, identity->build_id.size);
	put_bytes(out, identity->build_id.bytes, identity->build_id.size);
}

/* Frees `contents`, and leaves it ready for the next section. */
static void put_section(struct output *out, enum section_tag tag, struct output *contents)
{
	put_u8(out, tag);
	put_uleb(out, contents->bytes.len);
	put_bytes(out, contents->bytes.at, contents->bytes.len);
	out->failed |= contents->failed;
	vec_free(&contents->bytes);
}

static void encode_rows_section(void *context, size_t index)
{
	struct writer *writer = context;
	struct rows_section *section = &writer->sections.at[index];

	rows_encode(writer->table, writer->numbers, section->first_page, section->end_page,
		    &section->out);
}

/*
 * Cuts the pages into sections, and encodes those in parallel. A remainder of under half a
 * section joins the last one. The cuts depend only on the rows, never on the threads.
 */
static void put_rows(struct writer *writer, unsigned int threads)
{
	const struct table *table = writer->table;
	size_t first = 0;

	for (size_t page = 0; page < table->pages.len; page++) {
		size_t end = table_page_end(table, page);

		if (end < table->rows &&
		    (end - table->pages.at[first].first_row < SECTION_ROWS_MIN ||
		     table->rows - end < SECTION_ROWS_MIN / 2))
			continue;
		writer->out.failed |=
			!vec_push(&writer->sections, (struct rows_section){ first, page + 1, {} });
		first = page + 1;
	}
	parallel_run(&(struct parallel){
		.count = writer->sections.len,
		.threads = threads,
		.context = writer,
		.work = encode_rows_section,
	});
	vec_each (section, &writer->sections)
		put_section(&writer->out, SECTION_ROWS, &section->out);
	vec_free(&writer->sections);
}

/* The blob's table must have no hints in its rules: they are passed as `hints`. */
static bool encode(struct blob *blob, const hint_vec *hints, unsigned int threads, byte_vec *bytes,
		   struct deltac_error *err)
{
	scoped_free uint32_t *numbers = calloc(blob->table.rules.count + 1, sizeof(*numbers));
	struct writer writer = { .table = &blob->table, .numbers = numbers };
	struct output contents = { 0 };
	uint64_t checksum;
	uint32_t size;

	if (!numbers)
		return fail_memory(err);
	put_header(&writer.out, &blob->info);
	if (blob->path) {
		put_bytes(&contents, blob->path, strlen(blob->path));
		put_section(&writer.out, SECTION_PATH, &contents);
	}
	if (blob->info.identity.excerpt_digest) {
		put_uint(&contents, blob->info.identity.excerpt_digest, 4);
		put_section(&writer.out, SECTION_EXCERPT, &contents);
	}
	if (blob->table.rows) {
		rules_encode(&blob->table, numbers, &contents);
		put_section(&writer.out, SECTION_RULES, &contents);
		put_rows(&writer, threads);
	}
	if (blob->has_starts) {
		starts_encode(blob, &contents);
		put_section(&writer.out, SECTION_STARTS, &contents);
	}
	if (hints->len) {
		hints_encode(hints, &contents);
		put_section(&writer.out, SECTION_HINTS, &contents);
	}
	vec_free(bytes);
	*bytes = writer.out.bytes;
	if (writer.out.failed)
		return fail_memory(err);
	if (bytes->len > LIMIT_BLOB_BYTES)
		return fail(err, DELTAC_TOO_LARGE, "its blob would be past the limit of %u MiB",
			    LIMIT_BLOB_BYTES >> 20);

	blob->info.size = bytes->len;
	size = htole32(bytes->len);
	memcpy(bytes->at + SIZE_AT, &size, sizeof(size));
	checksum = htole64(XXH3_64bits(bytes->at + CHECKED_FROM, bytes->len - CHECKED_FROM));
	memcpy(bytes->at + CHECKSUM_AT, &checksum, sizeof(checksum));
	return true;
}

bool blob_encode(struct blob *blob, unsigned int threads, byte_vec *bytes, struct deltac_error *err)
{
	scoped(table_free) struct table table = { 0 };
	scoped_free hint_vec hints = { 0 };
	struct blob plain = *blob;

	/* Hints get a section of their own, and the header counts the rows without them. */
	if (!table_has_hints(&blob->table))
		return encode(blob, &hints, threads, bytes, err);
	if (!table_split_hints(&blob->table, &table, &hints, err))
		return false;
	if (hints.len > HINTS_MAX)
		return fail(err, DELTAC_TOO_LARGE, "it has more than %u ranges with hints",
			    HINTS_MAX);
	plain.table = table;
	if (!blob_count(&plain, err) || !encode(&plain, &hints, threads, bytes, err))
		return false;
	blob->info.size = plain.info.size;
	return true;
}
