/* `deltac validate`: checks blobs, and compares them with libdw and with the pinned maps. */
#include "commands.h"
#include "kernel.h"
#include "validate/against_libdw.h"

struct validation {
	const struct options *options;
	struct file file; /* of --against */
	struct input input;
	frame_vec debug_frames;
	struct registry *registry; /* if pins are named */
};

/* One comparison of one blob. */
struct comparison {
	const char *witness;
	bool was_made;
	struct verdict verdict;
};

static json_t *json_verdict(const struct verdict *verdict)
{
	json_t *differences = json_array(), *counts;

	for (size_t i = 0; i < verdict->first_count; i++)
		json_array_append_new(differences,
				      json_pack("{s:o, s:s, s:s}", "address",
						json_address(verdict->first[i].vaddr), "rule",
						verdict->first[i].ours.text, "witness",
						verdict->first[i].theirs.text));
	counts = json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "exact_bytes", verdict->exact,
			   "repaired_bytes", verdict->repaired, "none_bytes", verdict->gaps,
			   "unsupported_bytes", verdict->unsupported, "unchecked_bytes",
			   verdict->unchecked, "wrong_bytes", verdict->wrong, "differences",
			   differences);
	return !verdict->has_inodes
		       ? counts
		       : json_merged(counts, json_pack("{s:I, s:I}", "inodes", verdict->inodes,
						       "checked_inodes", verdict->checked_inodes));
}

static void print_verdict(const struct comparison *comparison)
{
	const struct verdict *verdict = &comparison->verdict;

	printf("  against %s: %" PRIu64 " bytes exact, %" PRIu64 " none, %" PRIu64
	       " unsupported, %" PRIu64 " unchecked, %" PRIu64 " wrong",
	       comparison->witness, verdict->exact, verdict->gaps, verdict->unsupported,
	       verdict->unchecked, verdict->wrong);
	if (verdict->repaired)
		printf("; %" PRIu64 " repaired", verdict->repaired);
	putchar('\n');
	for (const struct difference *d = verdict->first; d < verdict->first + verdict->first_count;
	     d++)
		printf("    0x%" PRIx64 ": blob: %s; %s: %s\n", d->vaddr, d->ours.text,
		       comparison->witness, d->theirs.text);
	if (verdict->inodes)
		printf("  inodes: %zu entered, %zu checked against their files\n", verdict->inodes,
		       verdict->checked_inodes);
}

static bool check_verdict(const struct comparison *comparison, bool strict,
			  struct deltac_error *err)
{
	const struct verdict *verdict = &comparison->verdict;

	if (verdict->wrong)
		return fail(err, DELTAC_MISMATCH,
			    "differs from %s on %" PRIu64 " byte%s, first at 0x%" PRIx64,
			    comparison->witness, verdict->wrong, plural(verdict->wrong),
			    verdict->first[0].vaddr);
	return !strict || !verdict->unchecked ||
	       fail(err, DELTAC_MISMATCH,
		    "%" PRIu64 " bytes have no witness, and --strict is given", verdict->unchecked);
}

static bool compare(struct validation *v, const struct blob *blob, struct comparison *with_libdw,
		    struct comparison *with_kernel, struct deltac_error *err)
{
	const struct options *options = v->options;

	if (options->against) {
		if (!input_check_match(&v->input, &blob->info.identity, err))
			return fail_in(err, options->against);
		with_libdw->was_made = verify_blob(blob, &v->input.binary, &v->debug_frames,
						   &with_libdw->verdict, err);
		if (!with_libdw->was_made || !check_verdict(with_libdw, options->strict, err))
			return false;
	}
	if (!options_name_pins(options))
		return true;
	with_kernel->was_made = kernel_compare(v->registry, blob, &with_kernel->verdict, err);
	return with_kernel->was_made && check_verdict(with_kernel, options->strict, err);
}

static bool read_blob(const struct options *options, const char *path, struct blob *blob,
		      struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;

	return file_open(&file, path, err) && blob_read(&file, blob, err) &&
	       (!options->target.compile.no_infer || blob_drop_inferred(blob, err));
}

static bool validate(struct validation *v, const char *path)
{
	struct comparison comparisons[] = { { .witness = "libdw" }, { .witness = "kernel" } };
	const struct options *options = v->options;
	scoped(blob_free) struct blob blob = { 0 };
	struct deltac_error err;
	json_t *item = NULL;
	bool ok;

	if (!read_blob(options, path, &blob, &err))
		return report_failure(options, path, &err);
	ok = compare(v, &blob, &comparisons[0], &comparisons[1], &err);
	if (options->json)
		item = json_merged(
			ok ? json_pack("{s:o, s:s}", "path", json_name(path), "status", "ok")
			   : json_failure(path, &err),
			json_pack("{s:o, s:i}", "id", json_key(file_key(&blob.info.identity.id)),
				  "rows", blob.info.rows));
	else if (!options->quiet && (ok || comparisons[0].was_made || comparisons[1].was_made))
		print_line("%s: %s (ID " KEY_FORMAT ", %u row%s)", path, ok ? "ok" : "failed",
			   file_key(&blob.info.identity.id), blob.info.rows,
			   plural(blob.info.rows));
	for (size_t i = 0; i < ARRAY_LEN(comparisons); i++) {
		if (comparisons[i].was_made && item)
			json_object_set_new(item, comparisons[i].witness,
					    json_verdict(&comparisons[i].verdict));
		else if (comparisons[i].was_made && !options->quiet)
			print_verdict(&comparisons[i]);
	}
	if (item)
		report_item(item);
	return ok || print_error(path, &err);
}

static void validation_close(struct validation *v)
{
	kernel_close(&v->registry);
	frames_free(&v->debug_frames);
	input_close(&v->input);
	file_close(&v->file);
}

static enum exit_status run(const struct options *options)
{
	scoped(validation_close) struct validation v = { .options = options, .file = FILE_CLOSED };
	struct deltac_error err;
	bool ok = true;

	if (options->against &&
	    (!file_open(&v.file, options->against, &err) || !input_open(&v.input, &v.file, &err) ||
	     !input_read_debug_frames(&v.input, &options->target.compile, &v.debug_frames, &err)))
		return status_of(print_error(options->against, &err));
	if (options_name_pins(options) && !(v.registry = kernel_open(options)))
		return EXIT_FAILED;
	if (options->json)
		report_begin("files");
	for (size_t i = 0; i < options->arg_count; i++)
		ok &= validate(&v, options->args[i]);
	if (options->json)
		report_end(NULL);
	return status_of(ok);
}

const struct command command_validate = {
	.name = "validate",
	.arguments = "BLOB...",
	.summary = "Check blobs, against their files and the kernel's maps",
	.details =
		"Checks each blob's checksum and structure. With --against, compares it with libdw's own evaluation of the file's CFI; rows that libdw cannot judge are counted as unchecked, and fail only with --strict. With --pin-dir or --layout, compares it with the kernel's maps, and in layout native checks the entries of its inodes.",
	.min_args = 1,
	.max_args = ANY_NUMBER,
	.options = { OPT_AGAINST, TARGET_OPTIONS, PIN_OPTIONS, OPT_STRICT, OPT_QUIET, OPT_JSON },
	.run = run,
};
