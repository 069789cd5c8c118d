#include "store/build.h"

static bool is_same_file(const struct file *file, const char *path)
{
	struct stat other;

	return stat(path, &other) == 0 && other.st_dev == file->stat.st_dev &&
	       other.st_ino == file->stat.st_ino;
}

static bool write_blob(struct store *store, struct input *input,
		       const struct build_options *options, struct stored *stored,
		       struct built *built, struct deltac_error *err)
{
	scoped(blob_free) struct blob blob = { 0 };

	if (!compile(input, &options->compile, &blob, err) ||
	    !blob_encode(&blob, options->compile.threads, &stored->bytes, err))
		return false;
	stored->info = blob.info;
	built->was_written = built->has_details = true;
	built->details = blob.details;
	if (options->output)
		return file_replace(options->output, stored->bytes.at, stored->bytes.len, err);
	return store_save(store, input, stored, options->force, err);
}

bool build_file(struct store *store, const struct file *file, const struct build_options *options,
		struct built *built, struct deltac_error *err)
{
	scoped(input_close) struct input input = { 0 };
	scoped(stored_free) struct stored stored = { 0 };

	*built = (struct built){ 0 };
	if (!input_open(&input, file, err))
		return false;
	if (options->output && is_same_file(file, options->output))
		return fail(err, DELTAC_INVALID, "the output would overwrite it");
	if (!options->output && !options->force && store_find(store, &input, &stored) &&
	    blob_rank(stored.info.sources, stored.info.revision) >=
		    blob_rank(compile_sources(&input, &options->compile), COMPILER_REVISION))
		store_note_path(store, &input);
	else if (!write_blob(store, &input, options, &stored, built, err))
		return false;
	built->info = stored.info;
	built->blob_path = strdup(options->output ? options->output : stored.path);
	return built->blob_path || fail_memory(err);
}
