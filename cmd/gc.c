/* `deltac gc`: unloads, and removes from the store, the rules of files that have gone. */
#include "commands.h"
#include "kernel.h"
#include "store/maintenance.h"

static void report(const struct options *options, const struct gc_candidate *gone)
{
	const char *blob_path = gone->blob_path;

	if (options->json)
		report_item(json_pack("{s:o, s:s, s:o, s:o?}", "path", json_name(gone->name),
				      "status", blob_path ? "removed" : "unloaded", "id",
				      json_key(gone->key), "blob",
				      blob_path ? json_name(blob_path) : NULL));
	else if (!options->quiet)
		print_line("%s: %s%s (ID " KEY_FORMAT ")", gone->name,
			   options->dry_run ? "would be " : "",
			   blob_path ? "removed from the store" : "unloaded", gone->key);
}

static bool remove_blobs(struct gc *gc)
{
	struct deltac_error err;
	bool ok = true;

	vec_each (candidate, &gc->candidates) {
		if (candidate->exists || !candidate->blob_path ||
		    unlink(candidate->blob_path) == 0 || errno == ENOENT)
			continue;
		candidate->exists = true;
		ok = fail_errno(&err, "cannot remove %s", candidate->blob_path) ||
		     print_error(NULL, &err);
	}
	return (!gc->store->trusted || store_tidy(gc->store, &err) || print_error(NULL, &err)) &&
	       ok;
}

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(kernel_close) struct registry *registry = NULL;
	scoped(gc_free) struct gc gc = { .store = &store };
	size_t unloaded = 0, removed = 0;
	struct deltac_error err;
	bool ok = true;

	if (!kernel_list_for_gc(options, &registry, &gc) || !open_store(options, &store))
		return EXIT_FAILED;
	if (!gc_survey(&gc, options->target.compile.threads, &err))
		return status_of(print_error(NULL, &err));
	if (!options->dry_run) {
		ok = kernel_unload_for_gc(registry, &gc);
		ok &= remove_blobs(&gc);
	}
	if (options->json)
		report_begin("files");
	vec_each (candidate, &gc.candidates) {
		if (candidate->exists)
			continue;
		++*(candidate->blob_path ? &removed : &unloaded);
		report(options, candidate);
	}
	if (gc.stale_inodes && !options->json && !options->quiet)
		print_line("%zu inode%s of changed or deleted files %sdropped", gc.stale_inodes,
			   plural(gc.stale_inodes), options->dry_run ? "would be " : "");
	if (options->json)
		report_end(json_pack("{s:I, s:I, s:b, s:I}", "unloaded", unloaded, "removed",
				     removed, "dry_run", options->dry_run, "stale_inodes",
				     gc.stale_inodes));
	else if (!options->quiet)
		print_line("%s%zu unloaded, %zu removed from the store",
			   options->dry_run ? "dry run: " : "", unloaded, removed);
	return status_of(ok);
}

const struct command command_gc = {
	.name = "gc",
	.summary = "Drop the rules of files that no longer exist",
	.details =
		"Unloads them, and removes their blobs from the store. A file that a running process still maps stays. In layout native, the inodes of changed and deleted files are dropped too. For a user other than root who names no pins, only the store is cleaned.",
	.options = { PIN_OPTIONS, OPT_STORE, OPT_DRY_RUN, OPT_JOBS, OPT_QUIET, OPT_JSON },
	.run = run,
};
