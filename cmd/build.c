#include "store/build.h"
#include "base/parallel.h"
#include "commands.h"
#include "process/process.h"

struct task {
	bool ok;
	struct built built;
	struct deltac_error err;
};

struct build {
	const struct options *options;
	struct build_options how;
	struct store store;
	operand_vec operands; /* the vDSO comes after them */
	struct task **tasks;
	size_t count;
	size_t written, kept, skipped, failed;
	uint64_t rows, bytes;
};

static const char *path_of(const struct build *build, size_t index)
{
	return index < build->operands.len ? build->operands.at[index].path : VDSO_NAME;
}

static void work(void *context, size_t index)
{
	struct build *build = context;
	scoped(file_close) struct file file = FILE_CLOSED;
	struct task *task = build->tasks[index] = calloc(1, sizeof(*task));

	if (task)
		task->ok = (index < build->operands.len
				    ? file_open(&file, path_of(build, index), &task->err)
				    : vdso_open(&file, &task->err)) &&
			   build_file(&build->store, &file, &build->how, &task->built, &task->err);
}

static void report_built(struct build *build, const char *path, const struct built *built)
{
	const struct coverage *details = built->has_details ? &built->details : NULL;
	const struct blob_info *info = &built->info;

	++*(built->was_written ? &build->written : &build->kept);
	build->rows += info->rows;
	build->bytes += info->size;
	print_built(build->options, path, built->was_written, built->blob_path, info, details);
	if (built->was_written || build->count == 1)
		warn_of_low_coverage(path, info);
}

static void finish(void *context, size_t index)
{
	struct build *build = context;
	scoped_free struct task *task = build->tasks[index];
	bool was_named = index >= build->operands.len || build->operands.at[index].was_named;
	const char *path = path_of(build, index);

	if (task && task->ok)
		report_built(build, path, &task->built);
	else if (report_unusable(build->options, &(struct operand){ (char *)path, was_named },
				 task ? &task->err : NULL))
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

	if (build->options->json)
		report_end(json_pack("{s:I, s:I, s:I, s:I}", "built", build->written, "current",
				     build->kept, "skipped", build->skipped, "failed",
				     build->failed));
	else if (!build->options->quiet && !is_one_file)
		print_line("%zu built, %zu up to date, %zu skipped, %zu failed; %" PRIu64
			   " rows in %" PRIu64 " bytes",
			   build->written, build->kept, build->skipped, build->failed, build->rows,
			   build->bytes);
}

static void build_free(struct build *build)
{
	free(build->tasks);
	operands_free(&build->operands);
	store_close(&build->store);
}

static enum exit_status run(const struct options *options)
{
	scoped(build_free) struct build build = {
		.options = options,
		.how = { options->target.compile, options->output, options->force },
	};
	struct deltac_error err;
	bool listed;

	if (!options->arg_count && !options->vdso)
		return usage_error("expected FILE|DIR...");
	listed = expand_folders(options, &build.operands);
	build.count = build.operands.len + options->vdso;
	if (options->output &&
	    (build.count != 1 || (build.operands.len && !build.operands.at[0].was_named)))
		return usage_error("-o needs exactly one file to compile");
	if (!options->output && !open_store(options, &build.store))
		return EXIT_FAILED;
	build.tasks = calloc(build.count + 1, sizeof(struct task *));
	if (!build.tasks)
		return status_of(fail_memory(&err) || print_error(NULL, &err));
	if (build.count > 1)
		build.how.compile.threads = 1;

	if (options->json)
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
		"Each blob goes into the store as ID.deltac, unless the store or a package has one that is as good. With -o, the one file is always compiled, and its blob goes there. Folders are searched without following links.",
	.max_args = ANY_NUMBER,
	.options = { TARGET_OPTIONS, OPT_OUTPUT, OPT_JOBS, OPT_FORCE, OPT_VDSO, OPT_QUIET,
		     OPT_JSON },
	.run = run,
};
