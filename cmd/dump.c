/* `deltac dump`: prints every row of a target. */
#include "commands.h"
#include "deltas/hints.h"

static enum exit_status run(const struct options *options)
{
	scoped(blob_free) struct blob blob = { 0 };
	scoped(table_free) struct table plain = { 0 };
	scoped_free hint_vec hints = { 0 };
	struct deltac_error err;

	if (!open_target(options, options->args[0], &blob))
		return EXIT_FAILED;
	/* Hints are not printed, so merge neighbouring rows that differ only in their hint. */
	if (!table_split_hints(&blob.table, &plain, &hints, &err))
		return status_of(print_error(options->args[0], &err));
	if (options->json)
		report_begin("rows");
	for (struct row row = table_rows(&plain); !output_has_failed() && row_next(&row);) {
		if (options->json) {
			report_item(json_merged(json_pack("{s:o, s:o}", "start",
							  json_address(row.start), "end",
							  json_address(row.end)),
						json_rule(blob.info.arch, row_rule(&row))));
			continue;
		}
		printf("0x%" PRIx64 " 0x%" PRIx64 " ", row.start, row.end);
		print_rule(blob.info.arch, row_rule(&row), options->long_form);
	}
	if (options->json)
		report_end(NULL);
	return EXIT_DONE;
}

const struct command command_dump = {
	.name = "dump",
	.arguments = "TARGET",
	.summary = "Print every row",
	.details =
		"A line is a row's first address, the address after its last, and its rule; --long adds its source, and rbx where that is tracked. " TARGET_HELP,
	.min_args = 1,
	.max_args = 1,
	.options = { TARGET_OPTIONS, OPT_LONG, OPT_JSON },
	.run = run,
};
