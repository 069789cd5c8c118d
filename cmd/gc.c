#include "maps/gc.h"

#include "commands.h"

struct tally {
	const struct options *options;
	size_t unloaded, removed;
};

static void report(void *context, uint64_t key, const char *name, const char *blob_path)
{
	struct tally *tally = context;
	const struct options *options = tally->options;

	++*(blob_path ? &tally->removed : &tally->unloaded);
	if (options->json)
		report_item(json_pack("{s:o, s:s, s:o, s:o?}", "path", json_name(name), "status",
				      blob_path ? "removed" : "unloaded", "id", json_key(key),
				      "blob", blob_path ? json_name(blob_path) : NULL));
	else if (!options->quiet)
		print_line("%s: %s%s (ID " KEY_FORMAT ")", name,
			   options->dry_run ? "would be " : "",
			   blob_path ? "removed from the store" : "unloaded", key);
}

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(registry_close) struct registry registry = { 0 };
	struct tally tally = { .options = options };
	struct gc_options how = { options->dry_run, options->target.compile.threads, report,
				  &tally };
	struct deltac_error err;
	bool ok;

	if (((geteuid() == 0 || options_name_pins(options)) &&
	     !open_registry(options, PINS_CHANGE, &registry)) ||
	    !open_store(options, &store))
		return EXIT_FAILED;
	if (options->json)
		report_begin("files");
	ok = gc_run(&registry, &store, &how, &err) || print_error(NULL, &err);
	if (options->json)
		report_end(json_pack("{s:I, s:I, s:b}", "unloaded", tally.unloaded, "removed",
				     tally.removed, "dry_run", options->dry_run));
	else if (!options->quiet)
		print_line("%s%zu unloaded, %zu removed from the store",
			   options->dry_run ? "dry run: " : "", tally.unloaded, tally.removed);
	return status_of(ok);
}

const struct command command_gc = {
	.name = "gc",
	.summary = "Drop the rules of files that no longer exist",
	.details =
		"Unloads them, and removes their blobs from the store. A file that a running process still maps stays. For a user other than root who names no pins, only the store is cleaned.",
	.options = { PIN_OPTIONS, OPT_STORE, OPT_DRY_RUN, OPT_JOBS, OPT_QUIET, OPT_JSON },
	.run = run,
};
