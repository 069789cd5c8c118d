/* The invariants that the fuzz targets check. fuzz.h states each. */
#include <stdio.h>

#include "deltas/starts.h"
#include "fuzz.h"

void fuzz_failed(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
	abort();
}

void check_refusal(const struct deltac_error *err)
{
	require(err->code != DELTAC_OK && *err->cause);
	require(err->sys_errno != ENOMEM);
}

void check_table(const struct table *table, const struct image *image)
{
	uint32_t before = RULE_NONE;

	for (uint32_t id = 0; id < table->rules.count; id++)
		require(rule_is_valid(table->arch, table_rule(table, id)));
	for (struct row row = table_rows(table); row_next(&row); before = row.rule_id) {
		require(row.start < row.end && row.rule_id != before);
		require(table_lookup(table, row.end - 1) == row_rule(&row));
		if (image && row.rule_id != RULE_NONE) {
			const struct range *code = image_code_at(image, row.start);

			require(code && row.end <= code->end);
		}
	}
	require(!table->rows || table->rule_ids[table->rows - 1] == RULE_NONE);
}

void check_round_trip(struct blob *blob)
{
	scoped(blob_free) struct blob read = { 0 };
	scoped(view_free) struct blob_view view = { 0 };
	scoped_free byte_vec bytes = { 0 };
	struct deltac_error err;
	struct row copy;
	uint64_t start;

	require(blob_encode(blob, 1, &bytes, &err));
	require(blob_decode(&bytes, &read, &err));
	require(identity_matches(&read.info.identity, &blob->info.identity));
	require(view_open(&view, &bytes, &err));
	copy = table_rows(&read.table);
	for (struct row row = table_rows(&blob->table); row_next(&row);) {
		const struct deltac_rule lazy = view_lookup(&view, row.end - 1);

		require(rule_equal(&lazy, row_rule(&row)));
		require(row_next(&copy) && copy.start == row.start && copy.end == row.end);
		require(rule_equal(row_rule(&copy), row_rule(&row)));
	}
	require(!view_find_start(&view, copy.start, &start) || start <= copy.start);
	require(!row_next(&copy));
}

static void check_warning(const char *path, const char *text)
{
	require(*path && *text);
}

void check_compile(const void *elf, size_t size, bool infer)
{
	/* With a root that holds nothing, no input can name one of the host's files. */
	const struct compile_options options = {
		.debug.root = "/nonexistent",
		.no_infer = !infer,
		.threads = 1,
		.warn = check_warning,
	};
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	scoped(blob_free) struct blob blob = { 0 };
	struct deltac_error err = { 0 };

	require(file_from_memory(&file, elf, size, "input", &err));
	if (!input_open(&input, &file, &err) || !compile(&input, &options, &blob, &err)) {
		check_refusal(&err);
		return;
	}
	check_table(&blob.table, &input.binary.image);
	check_round_trip(&blob);
}
