/* `deltac sidecar`: adds blobs to a package's staging tree, and reports on each file. */
#include "commands.h"
#include "sidecars/package.h"

struct totals {
	const struct options *options;
	size_t by_event[PACKAGE_DROPPED + 1];
};

static void report_no_sidecar(const struct options *options, const struct package_report *report)
{
	if (options->json)
		report_item(json_failure(report->path, report->err));
	if (options->strict)
		print_error(report->path, report->err);
	else
		warn_about(print_warning, report->path, "no sidecar: %s", report->err->cause);
}

static void report_event(void *context, const struct package_report *report)
{
	struct totals *totals = context;
	const struct options *options = totals->options;

	totals->by_event[report->event]++;
	if (report->event == PACKAGE_UNUSABLE)
		report_no_sidecar(options, report);
	else if (report->event != PACKAGE_DROPPED)
		print_built(options, report->path, report->event == PACKAGE_WROTE,
			    report->blob_path, report->info, NULL);
	else if (options->json)
		report_item(json_pack("{s:n, s:s, s:o}", "path", "status", "removed", "blob",
				      json_name(report->blob_path)));
	else if (!options->quiet)
		print_line("%s: removed, since no file matches it", report->blob_path);
	if (report->event == PACKAGE_WROTE)
		warn_of_low_coverage(report->path, report->info);
}

static enum exit_status run(const struct options *options)
{
	struct totals totals = { .options = options };
	const size_t *counts = totals.by_event;
	struct package package = {
		.name = options->package,
		.root = options->args[0],
		.excluded = options->excluded,
		.compile = options->target.compile,
		.report = report_event,
		.context = &totals,
	};
	struct deltac_error err;
	size_t sidecars;
	bool ok;

	if (!options->package)
		return usage_error("expected --package NAME");
	if (!package_name_is_valid(options->package))
		return usage_error("'%s' cannot name a folder of sidecars", options->package);
	package.compile.is_thorough = true;
	if (options->json)
		report_begin("files");
	ok = package_write_sidecars(&package, &err) || print_error(package.root, &err);
	sidecars = counts[PACKAGE_WROTE] + counts[PACKAGE_CURRENT];
	if (options->json)
		report_end(json_pack("{s:I, s:I, s:I, s:I}", "built", counts[PACKAGE_WROTE],
				     "current", counts[PACKAGE_CURRENT], "removed",
				     counts[PACKAGE_DROPPED], "failed", counts[PACKAGE_UNUSABLE]));
	else if (ok && !options->quiet)
		print_line("%s: %zu sidecar%s, %zu removed, %zu unusable file%s", package.name,
			   sidecars, plural(sidecars), counts[PACKAGE_DROPPED],
			   counts[PACKAGE_UNUSABLE], plural(counts[PACKAGE_UNUSABLE]));
	return status_of(ok && !(options->strict && counts[PACKAGE_UNUSABLE]));
}

const struct command command_sidecar = {
	.name = "sidecar",
	.arguments = "--package NAME ROOT",
	.summary = "Add blobs to a package that is being built",
	.details =
		"Compiles each executable and library under ROOT into ROOT" SIDECAR_DIR
		"/NAME, unless its blob there is up to date, and removes those that match no file. Run it after the last step that rewrites a binary, such as strip. Debug files come only from ROOT and --debug-dir. A file that cannot be used is a warning, or with --strict an error.",
	.min_args = 1,
	.max_args = 1,
	.options = { OPT_PACKAGE, OPT_DEBUG_DIR, OPT_EXCLUDE, OPT_NO_INFER, OPT_STRICT, OPT_JOBS,
		     OPT_QUIET, OPT_JSON },
	.run = run,
};
