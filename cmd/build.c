/* `deltac build`: compiles files in parallel, into the store or to -o, and reports in order. */
#include "store/build.h"
#include "base/parallel.h"
#include "commands.h"
#include "process/procfs.h"

struct task {
	bool ok;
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
	size_t written, kept, skipped, failed;
	struct skipped unsuitable;
	uint64_t rows, bytes;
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

static void work(void *context, size_t index)
{
	struct build *build = context;
	const struct options *options = build->options;
	scoped(file_close) struct file file = FILE_CLOSED;
	struct task *task = build->tasks[index] = calloc(1, sizeof(*task));

	if (!task ||
	    !(index < build->operands.len ? file_open(&file, path_of(build, index), &task->err)
					  : vdso_open(&file, &task->err)))
		return;
	task->ok = options->outputs.len
			   ? build_into_outputs(build, &file, task)
			   : build_into_store(&build->store, &file, &build->how, options->force,
					      &task->built, &task->err);
}

static void report_built(struct build *build, const char *path, const struct built *built)
{
	const struct coverage *details = built->was_written ? &built->details : NULL;
	const struct blob_info *info = &built->info;

	++*(built->was_written ? &build->written : &build->kept);
	build->rows += info->rows;
	build->bytes += info->size;
	vec_each (output, &build->options->outputs)
		print_built(build->options, path, true, *output, info, details);
	if (built->blob_path)
		print_built(build->options, path, built->was_written, built->blob_path, info,
			    details);
	if (built->was_written || build->count == 1)
		warn_of_low_coverage(path, info);
}

static void finish(void *context, size_t index)
{
	struct build *build = context;
	scoped_free struct task *task = build->tasks[index];
	bool was_named = index >= build->operands.len || build->operands.at[index].was_named;
	const char *path = path_of(build, index);

	/* Begin only after the first task, which may have redirected standard output. */
	if (!index && build->options->json)
		report_begin("files");
	if (task && task->ok)
		report_built(build, path, &task->built);
	else if (report_unusable(build->options, &(struct operand){ (char *)path, was_named },
				 task ? &task->err : NULL, &build->unsuitable))
		build->skipped++;
	else
		build->failed++;
	if (task)
		free(task->built.blob_path);
	if (build->count > 1)
		print_progress("%zu of %zu files", index + 1, build->count);
}

static void report_summary(const struct build *build)
{
	bool is_one_file = build->count == 1 && !build->skipped &&
			   (!build->operands.len || build->operands.at[0].was_named);

	skipped_print(&build->unsuitable, build->options->long_form);
	if (build->options->json)
		report_end(json_pack("{s:I, s:I, s:I, s:I, s:o}", "built", build->written,
				     "current", build->kept, "skipped", build->skipped, "failed",
				     build->failed, "skipped_files",
				     skipped_json(&build->unsuitable, json_array())));
	else if (!build->options->quiet && !is_one_file)
		print_line("%zu built, %zu up to date, %zu skipped, %zu failed; %" PRIu64
			   " rows in %" PRIu64 " bytes",
			   build->written, build->kept, build->skipped, build->failed, build->rows,
			   build->bytes);
}

static void build_free(struct build *build)
{
	free(build->tasks);
	skipped_free(&build->unsuitable);
	operands_free(&build->operands);
	store_close(&build->store);
}

static enum exit_status run(const struct options *options)
{
	scoped(build_free) struct build build = {
		.options = options,
		.how = options->target.compile,
	};
	bool listed;

	if (!options->arg_count && !options->vdso)
		return usage_error("expected FILE|DIR...");
	listed = expand_folders(options, &build.operands);
	build.count = build.operands.len + options->vdso;
	if (options->outputs.len &&
	    (build.count != 1 || (build.operands.len && !build.operands.at[0].was_named)))
		return usage_error("-o needs exactly one file to compile");
	if (!options->outputs.len && !open_store(options, &build.store))
		return EXIT_FAILED;
	build.tasks = calloc(build.count + 1, sizeof(struct task *));
	if (!build.tasks)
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
	report_summary(&build);
	return status_of(listed && !build.failed);
}

const struct command command_build = {
	.name = "build",
	.arguments = "FILE|DIR...",
	.summary = "Compile ELF files into blobs",
	.details =
		"Each blob goes into the store as ID.deltac, unless the store or a package has one that is as good. With -o, the one file is always compiled, and its blob goes there. Folders are searched without following links; --long lists every file that is skipped there.",
	.max_args = ANY_NUMBER,
	.options = { TARGET_OPTIONS, OPT_OUTPUT, OPT_JOBS, OPT_FORCE, OPT_VDSO, OPT_LONG, OPT_QUIET,
		     OPT_JSON },
	.run = run,
};
