/*
 * Decodes a blob's header and sections. A blob may come from anywhere, and its checksum catches
 * only accidents, so every size, count and rule is checked.
 */
#include "base/hash.h"
#include "deltas/format.h"

static bool begins_like_blob(const void *data, size_t size)
{
	return size && memcmp(data, BLOB_MAGIC, MIN(size, MAGIC_BYTES)) == 0;
}

static bool fail_not_blob(uint64_t size, struct deltac_error *err)
{
	return fail(err, DELTAC_WRONG_TYPE, "%snot a deltac blob", size ? "" : "empty file, ");
}

/* Checks the first 24 bytes, which every version of the format lays out alike. */
static bool check_common_header(const byte_vec *bytes, struct deltac_error *err)
{
	struct cursor c = cursor_from(cursor_over(bytes->at, bytes->len), CHECKSUM_AT);
	uint64_t checksum = cursor_u64(&c);
	uint16_t version = cursor_u16(&c);
	uint32_t size = (cursor_u16(&c), cursor_u32(&c));

	if (!begins_like_blob(bytes->at, bytes->len))
		return fail_not_blob(bytes->len, err);
	if (version > BLOB_VERSION)
		return fail(
			err, DELTAC_TOO_NEW,
			"blob format version %u is newer than this deltac reads (%u): upgrade deltac",
			version, BLOB_VERSION);
	if (c.failed || bytes->len < MAX(size, HEADER_BYTES))
		return fail(err, DELTAC_TRUNCATED, "the blob is cut short after %zu bytes",
			    bytes->len);
	if (bytes->len > size)
		return fail_damaged(err, "it is longer than its header says");
	if (checksum != XXH3_64bits(bytes->at + CHECKED_FROM, size - CHECKED_FROM))
		return fail_damaged(err, "its checksum does not match");
	return true;
}

/* The sections follow the build ID, whose length is the last byte of the fixed header. */
static struct cursor sections_of(const byte_vec *bytes)
{
	struct cursor c = cursor_from(cursor_over(bytes->at, bytes->len), HEADER_BYTES - 1);
	uint8_t build_id_size = cursor_u8(&c);

	return cursor_from(c, build_id_size);
}

static uint8_t next_section(struct cursor *sections, struct cursor *contents)
{
	uint8_t tag = cursor_u8(sections);

	*contents = cursor_cut(sections, cursor_uleb(sections));
	return tag;
}

static uint32_t excerpt_digest_of(const byte_vec *bytes)
{
	for (struct cursor c = sections_of(bytes), contents; cursor_left(&c);)
		if (next_section(&c, &contents) == SECTION_EXCERPT)
			return cursor_u32(&contents);
	return 0;
}

bool blob_decode_info(const byte_vec *bytes, struct blob_info *info, struct deltac_error *err)
{
	struct cursor c = cursor_from(cursor_over(bytes->at, bytes->len), CHECKED_FROM);
	struct identity *identity = &info->identity;
	const uint8_t *id, *build_id;
	uint16_t machine;

	*info = (struct blob_info){ 0 };
	if (!check_common_header(bytes, err))
		return false;
	info->version = cursor_u16(&c);
	machine = cursor_u16(&c);
	info->size = cursor_u32(&c);
	id = cursor_take(&c, sizeof(identity->id.bytes));
	identity->digest = cursor_u64(&c);
	identity->code_digest = cursor_u64(&c);
	info->code_bytes = cursor_u64(&c);
	info->covered_bytes = cursor_u64(&c);
	info->inferred_bytes = cursor_u64(&c);
	info->unsupported_bytes = cursor_u64(&c);
	info->rows = cursor_u32(&c);
	info->pages = cursor_u32(&c);
	info->revision = cursor_u16(&c);
	info->sources = cursor_u8(&c);
	identity->build_id.size = cursor_u8(&c);
	build_id = cursor_take(&c, identity->build_id.size);

	info->arch = arch_by_machine(machine);
	if (!info->arch)
		return fail(err, DELTAC_TOO_NEW,
			    "the blob is for ELF machine %u, which this deltac does not handle",
			    machine);
	if (!id || !build_id || !info->version || identity->build_id.size > LIMIT_BUILD_ID_BYTES ||
	    info->rows > LIMIT_ROWS || info->code_bytes > LIMIT_CODE_BYTES ||
	    !lies_within(info->covered_bytes, info->unsupported_bytes, info->code_bytes) ||
	    info->inferred_bytes > info->covered_bytes)
		return fail_damaged(err, "its header is impossible");
	memcpy(identity->id.bytes, id, sizeof(identity->id.bytes));
	memcpy(identity->build_id.bytes, build_id, identity->build_id.size);
	identity->excerpt_digest = excerpt_digest_of(bytes);
	return true;
}

char *blob_decode_path(const byte_vec *bytes)
{
	for (struct cursor c = sections_of(bytes), contents; cursor_left(&c);)
		if (next_section(&c, &contents) == SECTION_PATH && cursor_left(&contents))
			return strndup((const char *)contents.at,
				       MIN(cursor_left(&contents), PATH_MAX));
	return NULL;
}

static bool list_part(struct cursor section, const struct table *table, part_vec *parts,
		      struct deltac_error *err)
{
	struct view_part part = { .section = section };

	if (parts->len == ROWS_SECTIONS_MAX)
		return fail_damaged(err, "it has too many rows sections");
	if (table->rules.count <= 1)
		return fail_damaged(err, "its rows come before any rules");
	/* rows_decode checks these. */
	part.base = cursor_uleb(&section) << PAGE_BITS;
	part.rows = cursor_uleb(&section);
	return vec_push(parts, part) || fail_memory(err);
}

bool blob_decode_outline(const byte_vec *bytes, struct blob *blob, part_vec *parts, hint_vec *hints,
			 struct deltac_error *err)
{
	struct table *table = &blob->table;

	*blob = (struct blob){ 0 };
	if (!blob_decode_info(bytes, &blob->info, err))
		return false;
	blob->path = blob_decode_path(bytes);
	table_init(table, blob->info.arch);
	if (table->failure)
		return fail_memory(err);
	for (struct cursor c = sections_of(bytes), contents; cursor_left(&c);) {
		uint8_t tag = next_section(&c, &contents);

		if (c.failed)
			return fail_damaged(err, "a section runs past its end");
		if (tag == SECTION_RULES) {
			if (table->rules.count > 1)
				return fail_damaged(err, "it has two rules sections");
			if (!rules_decode(contents, table, err))
				return false;
		} else if (tag == SECTION_ROWS) {
			if (!list_part(contents, table, parts, err))
				return false;
		} else if (tag == SECTION_HINTS) {
			if (!hints_decode(contents, hints, err))
				return false;
		} else if (tag == SECTION_STARTS) {
			if (!starts_decode(contents, blob, err))
				return false;
		} else if (!(tag & SECTION_IGNORABLE)) {
			return fail(
				err, DELTAC_TOO_NEW,
				"the blob needs section %u, which is newer than this deltac: upgrade deltac",
				tag);
		}
	}
	return true;
}

static bool decode_rows(const part_vec *parts, struct blob *blob, struct deltac_error *err)
{
	scoped(phrase_lists_free) struct phrase_lists lists = { 0 };
	struct table *table = &blob->table;

	/* A real blob takes at least a bit for a row. That caps what a false count can allocate. */
	table_reserve(table, MIN(blob->info.rows, 8ULL * blob->info.size));
	vec_each (part, parts) {
		if (!rows_decode(part->section, table, blob->info.rows - table->rows, &lists, err))
			return false;
		if (table->pages.len > PAGES_MAX)
			return fail_damaged(err, "it has too many pages");
	}
	return true;
}

bool blob_decode(const byte_vec *bytes, struct blob *blob, struct deltac_error *err)
{
	struct blob_info *info = &blob->info;
	scoped_free part_vec parts = { 0 };
	scoped_free hint_vec hints = { 0 };
	struct blob_info stated;

	if (!blob_decode_outline(bytes, blob, &parts, &hints, err) ||
	    !decode_rows(&parts, blob, err))
		return false;
	stated = *info;
	if (blob->table.last_rule != RULE_NONE)
		return fail_damaged(err, "its last row does not end");
	if (!blob_count(blob, err))
		return false;
	if (info->rows != stated.rows || info->pages != stated.pages ||
	    info->covered_bytes != stated.covered_bytes ||
	    info->inferred_bytes != stated.inferred_bytes ||
	    info->unsupported_bytes != stated.unsupported_bytes)
		return fail_damaged(err, "its rows do not add up to what its header says");
	/* The header counts the rows as stored. Replacing rules and adding hints change them. */
	if (!hints.len && !rules_have_placeholders(&blob->table))
		return true;
	return rules_replace_placeholders(&blob->table, err) &&
	       table_add_hints(&blob->table, &hints, err) && blob_count(blob, err);
}

bool file_is_blob(const struct file *file)
{
	size_t size = MIN(file_size(file), MAGIC_BYTES);
	struct deltac_error ignored;
	char magic[MAGIC_BYTES];

	return file_read(file, 0, magic, size, &ignored) && begins_like_blob(magic, size);
}

bool blob_read_bytes(const struct file *file, byte_vec *bytes, struct deltac_error *err)
{
	if (!file_is_blob(file))
		return fail_not_blob(file_size(file), err);
	if (file_size(file) > LIMIT_BLOB_BYTES)
		return fail(err, DELTAC_TOO_LARGE, "the blob is past the limit of %u MiB",
			    LIMIT_BLOB_BYTES >> 20);
	return file_read_vec(file, 0, file_size(file), bytes, err);
}

bool blob_read(const struct file *file, struct blob *blob, struct deltac_error *err)
{
	scoped_free byte_vec bytes = { 0 };

	*blob = (struct blob){ 0 };
	return blob_read_bytes(file, &bytes, err) && blob_decode(&bytes, blob, err);
}
