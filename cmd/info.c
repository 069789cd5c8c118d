/* `deltac info`: prints the header and the coverage of each target's blob. */
#include "base/text.h"
#include "commands.h"

static void print_text(const char *path, const struct blob *blob)
{
	const struct blob_info *info = &blob->info;
	const struct identity *identity = &info->identity;
	char hex[2 * LIMIT_BUILD_ID_BYTES + 1];

	print_line("%s:", path);
	printf("  ID:          " KEY_FORMAT "\n", file_key(&identity->id));
	printf("  full ID:     %s\n",
	       text_hex(hex, identity->id.bytes, sizeof(identity->id.bytes)));
	text_hex(hex, identity->build_id.bytes, identity->build_id.size);
	printf("  build ID:    %s\n", *hex ? hex : "none");
	printf("  digest:      %016" PRIx64 "\n", identity->digest);
	if (identity->code_digest)
		printf("  code digest: %016" PRIx64 "\n", identity->code_digest);
	if (identity->excerpt_digest)
		printf("  excerpt:     %08" PRIx32 "\n", identity->excerpt_digest);
	if (blob->path)
		print_line("  installed:   %s", blob->path);
	printf("  machine:     %s\n", info->arch->name);
	printf("  blob:        %u bytes, format version %u, compiler revision %u\n", info->size,
	       info->version, info->revision);
	printf("  sources:     %s\n", sources_text(info->sources).text);
	printf("  CFI checked: %s\n", checked_text(info));
	printf("  rows:        %u\n", info->rows);
	printf("  pages:       %u\n", info->pages);
	printf("  code:        %" PRIu64 " bytes\n", info->code_bytes);
	printf("  coverage:    %s\n", coverage_text(info, &blob->details).text);
	for (unsigned int source = 1; source <= SOURCE_OTHER; source++)
		if (blob->details.by_source[source])
			printf("    %-12s %s\n", source_name(source),
			       percent(blob->details.by_source[source], info->code_bytes).text);
}

static bool print_info(struct store *store, const struct options *options, const char *path)
{
	const struct target_options target = { options->target.compile, .save = true };
	scoped(blob_free) struct blob blob = { 0 };
	scoped_free byte_vec bytes = { 0 };
	struct deltac_error err;

	/* A blob that was compiled just now and not saved has no size until it is encoded. */
	if (!read_target(store, &target, path, &blob, &err) ||
	    (!blob.info.size && !blob_encode(&blob, 0, &bytes, &err)))
		return report_failure(options, path, &err);
	if (options->json)
		report_item(json_merged(json_pack("{s:o, s:o?}", "path", json_name(path),
						  "installed_path",
						  blob.path ? json_name(blob.path) : NULL),
					json_blob_info(&blob.info, &blob.details)));
	else
		print_text(path, &blob);
	warn_of_low_coverage(path, &blob.info);
	return true;
}

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	bool ok = true;

	if (!open_store(options, &store))
		return EXIT_FAILED;
	if (options->json)
		report_begin("files");
	for (size_t i = 0; i < options->arg_count; i++)
		ok &= print_info(&store, options, options->args[i]);
	if (options->json)
		report_end(NULL);
	return status_of(ok);
}

const struct command command_info = {
	.name = "info",
	.arguments = "TARGET...",
	.summary = "Print a blob's header and coverage",
	.details = TARGET_HELP KEEP_HELP,
	.min_args = 1,
	.max_args = ANY_NUMBER,
	.options = { TARGET_OPTIONS, OPT_JSON },
	.run = run,
};
