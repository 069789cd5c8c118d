/* `deltac id`: prints the file ID of any regular file. */
#include "base/text.h"
#include "commands.h"

static bool print_id(const struct options *options, const char *path)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error err;
	struct file_id id;
	char full[33];

	if (!file_open(&file, path, &err) || !file_id_of(&file, &id, &err))
		return report_failure(options, path, &err);
	if (options->json)
		report_item(json_pack("{s:o, s:o, s:s}", "path", json_name(path), "id",
				      json_key(file_key(&id)), "full_id",
				      text_hex(full, id.bytes, sizeof(id.bytes))));
	else
		print_line(KEY_FORMAT "  %s", file_key(&id), path);
	return true;
}

static enum exit_status run(const struct options *options)
{
	bool ok = true;

	if (options->json)
		report_begin("files");
	for (size_t i = 0; i < options->arg_count; i++)
		ok &= print_id(options, options->args[i]);
	if (options->json)
		report_end(NULL);
	return status_of(ok);
}

const struct command command_id = {
	.name = "id",
	.arguments = "FILE...",
	.summary = "Print the IDs of files",
	.details =
		"The ID is the first half of OpenTelemetry's file ID. It hashes a file's first and last 4 KiB and its size, so stripping a file changes it.",
	.min_args = 1,
	.max_args = ANY_NUMBER,
	.options = { OPT_JSON },
	.run = run,
};
