/*
 * `deltac build`: compiles files in parallel, into the store or to -o, and reports in order.
 * Archives are reported after the files.
 */
#include "build.h"

#include <glob.h>

#include "archive/manifest.h"
#include "base/parallel.h"
#include "delayed.h"
#include "process/procfs.h"

struct task {
	bool ok;
	bool is_archive;
	struct built built;
	struct deltac_error err;
};

struct build {
	const struct options *options;
	struct compile_options how;
	struct store store;
	operand_vec operands; /* with --vdso, one more task follows these */
	struct task **tasks;
	size_t count;
	struct batch batch;
	struct batch_input **inputs; /* by operand; NULL unless it is read as an archive */
	string_vec images; /* the folders of the OCI images that were named, with a slash */
	struct build_totals totals;
};

static const char *path_of(const struct build *build, size_t index)
{
	return index < build->operands.len ? build->operands.at[index].path : VDSO_NAME;
}

static bool is_open_as(const char *path, const struct stat *open_file)
{
	struct stat status;

	return stat(path, &status) == 0 && is_same_inode(&status, open_file);
}

/*
 * If the path is our standard output, as with -o /dev/stdout, writes the blob there and then
 * redirects standard output to standard error, so that the report does not follow the blob.
 */
static bool write_output(const char *path, const byte_vec *bytes, struct deltac_error *err)
{
	struct stat output;

	if (fstat(STDOUT_FILENO, &output) != 0 || S_ISCHR(output.st_mode) ||
	    !is_open_as(path, &output))
		return file_write_output(path, bytes->at, bytes->len, err);
	return (fwrite(bytes->at, 1, bytes->len, stdout) == bytes->len && fflush(stdout) == 0 &&
		dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) ||
	       fail_errno(err, "cannot write %s", path);
}

static bool build_into_outputs(const struct build *build, const struct file *file,
			       struct task *task)
{
	const string_vec *outputs = &build->options->outputs;
	scoped_free byte_vec bytes = { 0 };
	bool ok = true;

	vec_each (output, outputs)
		if (is_open_as(*output, &file->stat))
			return fail(&task->err, DELTAC_INVALID, "the output would overwrite it");
	if (!build_into_memory(file, &build->how, &task->built, &bytes, &task->err))
		return false;
	vec_each (output, outputs)
		ok &= write_output(*output, &bytes, &task->err);
	return ok;
}

static bool was_named(const struct build *build, size_t index)
{
	return index >= build->operands.len || build->operands.at[index].was_named;
}

/* Whether the operand is to be read if it turns out to be an archive. */
static bool takes_archive(const struct build *build, size_t index)
{
	const char *path = path_of(build, index);

	vec_each (image, &build->images)
		if (strncmp(path, *image, strlen(*image)) == 0)
			return true;
	return build->options->archives || was_named(build, index);
}

/* A search of folders follows no links, but Bazel, for one, makes an image's blobs links. */
static bool add_linked_blobs(operand_vec *operands, const char *image)
{
	scoped(globfree) glob_t found = { 0 };
	scoped_free byte_vec pattern = { 0 };
	struct stat status;
	bool ok = true;

	for (; ok && *image; image++)
		ok = (*image == '/' || bytes_append(&pattern, "\\", 1)) &&
		     bytes_append(&pattern, image, 1);
	if (!ok || !bytes_append(&pattern, "blobs/*/*", sizeof("blobs/*/*")) ||
	    glob((char *)pattern.at, 0, NULL, &found) == GLOB_NOSPACE)
		return false;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (lstat(found.gl_pathv[i], &status) == 0 && S_ISLNK(status.st_mode) &&
		    !(vec_push(operands, (struct operand){ 0 }) &&
		      (vec_last(operands)->path = strdup(found.gl_pathv[i]))))
			return false;
	return true;
}

static bool list_images(struct build *build)
{
	const struct options *options = build->options;
	char path[PATH_MAX];

	for (size_t i = 0; i < options->arg_count; i++) {
		const char *folder = options->args[i];
		const char *slash = *folder && strchr(folder, '\0')[-1] == '/' ? "" : "/";

		if (path_format(path, "%s/oci-layout", folder) && access(path, F_OK) == 0 &&
		    path_format(path, "%s%s", folder, slash) &&
		    !(strings_add(&build->images, path) &&
		      add_linked_blobs(&build->operands, path)))
			return false;
	}
	return true;
}

/* An image's folder that lacks a part fails as an archive does, under the name of its marker. */
static bool check_images(struct build *build)
{
	for (size_t i = 0; i < build->operands.len; i++) {
		const char *path = path_of(build, i);
		struct deltac_error err;

		if (was_named(build, i) || !name_is_image_marker(path) ||
		    !takes_archive(build, i) || image_check_folder(path, &err))
			continue;
		build->inputs[i] = batch_add(&build->batch, path);
		if (!build->inputs[i])
			return false;
		*build->inputs[i] =
			(struct batch_input){ .path = path, .was_read = true, .err = err };
	}
	return true;
}

/*
 * Archives go first, so that their debug files serve the files beside them. This opens only
 * those with a telling name. The others show themselves when they turn out not to be ELF files.
 */
static bool add_evident_archives(struct build *build)
{
	for (size_t i = 0; i < build->operands.len; i++) {
		scoped(file_close) struct file file = FILE_CLOSED;
		const char *path = path_of(build, i);
		struct deltac_error ignored;

		if (((was_named(build, i) && path_is_of_stream(path)) ||
		     (name_is_of_archive(path) && takes_archive(build, i) &&
		      file_open(&file, path, &ignored) && file_is_archive(&file, true))) &&
		    !(build->inputs[i] = batch_add(&build->batch, path)))
			return false;
	}
	return true;
}

static void work(void *context, size_t index)
{
	struct build *build = context;
	const struct options *options = build->options;
	scoped(file_close) struct file file = FILE_CLOSED;
	struct task *task = build->inputs[index] ? NULL : calloc(1, sizeof(*task));

	build->tasks[index] = task;
	if (!task ||
	    !(index < build->operands.len ? file_open(&file, path_of(build, index), &task->err)
					  : vdso_open(&file, &task->err)))
		return;
	if (options->outputs.len)
		task->ok = build_into_outputs(build, &file, task);
	else
		task->ok = (options->export ? build_for_export : build_into_store)(
			&build->store, &file, &build->how, options->force, &task->built,
			&task->err);
	if (task->ok)
		warn_of_payload(&file, build->how.warn);
	task->is_archive = !task->ok && task->err.code == DELTAC_WRONG_TYPE &&
			   file_is_archive(&file, was_named(build, index));
	if (!task->ok && task->err.code == DELTAC_WRONG_TYPE && !task->is_archive &&
	    was_named(build, index))
		explain_installer(&file, &task->err);
	if (task->is_archive && options->outputs.len)
		error_set(
			&task->err, DELTAC_WRONG_TYPE, 0,
			"not an ELF file, which -o needs: build an archive into a folder with --store");
}

static void report_built(struct build *build, const char *path, const struct built *built)
{
	const struct coverage *details = built->was_written ? &built->details : NULL;
	const struct blob_info *info = &built->info;

	count_built(&build->totals, info, built->was_written);
	vec_each (output, &build->options->outputs)
		print_built(build->options, path, true, *output, info, details);
	if (built->blob_path)
		print_built(build->options, path, built->was_written, built->blob_path, info,
			    details);
	if (built->was_written || build->count == 1)
		warn_of_low_coverage(path, info);
}

static void report_task(struct build *build, size_t index, const struct task *task)
{
	const struct operand operand = { (char *)path_of(build, index), was_named(build, index) };
	struct build_totals *totals = &build->totals;

	if (task && task->ok) {
		report_built(build, operand.path, &task->built);
		return;
	}
	if (task && task->is_archive && !build->options->outputs.len) {
		if (!takes_archive(build, index))
			totals->passed_over++;
		else if ((build->inputs[index] = batch_add(&build->batch, operand.path)))
			return;
		else
			task = NULL;
	}
	if (report_unusable(build->options, &operand, task ? &task->err : NULL,
			    &totals->unsuitable))
		totals->skipped++;
	else
		totals->failed++;
}

static void finish(void *context, size_t index)
{
	struct build *build = context;
	scoped_free struct task *task = build->tasks[index];

	/* Begin only after the first task, which may have redirected standard output. */
	if (!index && build->options->json)
		report_begin("files");
	if (!build->inputs[index])
		report_task(build, index, task);
	if (task)
		free(task->built.blob_path);
	if (build->count > 1)
		print_progress("%zu of %zu files", index + 1, build->count);
}

static void show_progress(size_t done, size_t count)
{
	print_progress("%zu of %zu archives", done, count);
}

static void report_summary(const struct build *build)
{
	const struct build_totals *totals = &build->totals;
	bool is_one_file =
		build->count == 1 && !totals->skipped && !totals->archives && was_named(build, 0);
	char archives[96] = "";

	skipped_print(&totals->unsuitable, build->options->long_form);
	if (totals->passed_over)
		snprintf(archives, sizeof(archives),
			 "; passed over %zu archive%s, which --archives would read",
			 totals->passed_over, plural(totals->passed_over));
	if (build->options->json)
		report_end(json_pack("{s:I, s:I, s:I, s:I, s:o, s:I, s:I}", "built",
				     totals->written, "current", totals->current, "skipped",
				     totals->skipped, "failed", totals->failed, "skipped_files",
				     skipped_json(&totals->unsuitable, json_array()), "archives",
				     totals->archives, "skipped_archives", totals->passed_over));
	else if (!build->options->quiet && !is_one_file)
		print_line("%zu built, %zu up to date, %zu skipped, %zu failed; %" PRIu64
			   " rows in %" PRIu64 " bytes%s",
			   totals->written, totals->current, totals->skipped, totals->failed,
			   totals->rows, totals->bytes, archives);
}

static void build_free(struct build *build)
{
	free(build->tasks);
	free(build->inputs);
	batch_free(&build->batch);
	strings_free(&build->images);
	skipped_free(&build->totals.unsuitable);
	operands_free(&build->operands);
	store_close(&build->store);
}

static bool read_archives(struct build *build)
{
	/* Their members may use up our descriptors. */
	if (build->batch.inputs.len)
		delayed_load_for_compiler();
	return batch_read(&build->batch);
}

static bool begin_archives(struct build *build)
{
	const struct options *options = build->options;

	batch_init(&build->batch, &build->store, &build->how, options->force);
	build->batch.progress = show_progress;
	if (!check_images(build) || !add_evident_archives(build) || !read_archives(build))
		return false;
	if (build->batch.ctx.debug.offers.len)
		build->how.supplier = &build->batch.ctx.debug.supplier;
	return true;
}

static bool finish_archives(struct build *build)
{
	if (!read_archives(build) || !batch_catch_up(&build->batch))
		return print_no_memory();
	for (size_t i = 0; i < build->operands.len; i++)
		if (build->inputs[i])
			report_input(build->options, build->inputs[i], was_named(build, i),
				     &build->totals);
	return true;
}

static void warn_of_paths(struct store *store)
{
	if (store_paths(store)->entries.len)
		print_warning(
			store->dir,
			"its file `paths' names this host's files: remove that before you serve the folder");
}

static enum exit_status check_standard_input(const struct options *options)
{
	size_t count = 0;

	for (size_t i = 0; i < options->arg_count; i++)
		count += strcmp(options->args[i], STANDARD_INPUT) == 0;
	if (count > 1)
		return usage_error("standard input can be read only once");
	if (count && options->outputs.len)
		return usage_error(
			"-o needs a file: build standard input into a folder with --store");
	if (count && isatty(STDIN_FILENO))
		return usage_error("standard input is a terminal: pipe an archive into it");
	return EXIT_DONE;
}

static enum exit_status run(const struct options *options)
{
	scoped(build_free) struct build build = {
		.options = options,
		.how = options->target.compile,
	};
	bool ok;

	if (!options->arg_count && !options->vdso)
		return usage_error("expected FILE|DIR|ARCHIVE...");
	if (check_standard_input(options) != EXIT_DONE)
		return EXIT_USAGE;
	if (options->export && options->outputs.len)
		return usage_error("--export fills a folder: name it with --store, not -o");
	ok = expand_folders(options, &build.operands);
	if (!list_images(&build))
		return status_of(print_no_memory());
	build.count = build.operands.len + options->vdso;
	if (options->outputs.len &&
	    (build.count != 1 || (build.operands.len && !build.operands.at[0].was_named)))
		return usage_error("-o needs exactly one file to compile");
	if (!options->outputs.len && !open_store(options, &build.store))
		return EXIT_FAILED;
	build.tasks = calloc(build.count + 1, sizeof(struct task *));
	build.inputs = calloc(build.count + 1, sizeof(struct batch_input *));
	if (!build.tasks || !build.inputs || (!options->outputs.len && !begin_archives(&build)))
		return status_of(print_no_memory());
	if (build.count > 1)
		build.how.threads = 1;

	if (options->json && !build.count)
		report_begin("files");
	parallel_run(&(struct parallel){
		.count = build.count,
		.threads = options->target.compile.threads,
		.context = &build,
		.work = work,
		.finish = finish,
	});
	ok &= finish_archives(&build);
	if (options->export)
		warn_of_paths(&build.store);
	report_summary(&build);
	return status_of(ok && !build.totals.failed);
}

const struct command command_build = {
	.name = "build",
	.arguments = "FILE|DIR|ARCHIVE...",
	.summary = "Compile ELF files into blobs",
	.details =
		"Each blob goes into the store as ID.deltac, unless the store or a package has one that is as good. With -o, the one file is always compiled, and its blob goes there. Folders are searched without following links; --long lists every file that is skipped there. An ARCHIVE is a .deb, .rpm, .apk, .conda, wheel, jar, zip, tar or initramfs, a Docker or OCI image, or - for standard input. Its ELF files are compiled without unpacking it, with the debug files of all the archives given. Their blobs are read-only, and `gc' never removes them; --export does the same for FILE and DIR, and leaves a folder that is safe to serve.",
	.max_args = ANY_NUMBER,
	.options = { TARGET_OPTIONS, OPT_ARCHIVES, OPT_EXPORT, OPT_OUTPUT, OPT_JOBS, OPT_FORCE,
		     OPT_VDSO, OPT_LONG, OPT_QUIET, OPT_JSON },
	.run = run,
};
