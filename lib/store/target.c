#include "store/target.h"

static void try_to_save(struct store *store, const struct input *input, unsigned int threads,
			struct blob *blob)
{
	scoped(stored_free) struct stored stored = { 0 };
	struct deltac_error ignored;

	stored.info = blob->info;
	if (blob_encode(blob, threads, &stored.bytes, &ignored))
		store_save(store, input, &stored, false, &ignored);
}

bool target_from_input(struct store *store, struct input *input, struct stored *found,
		       const struct target_options *options, struct blob *blob,
		       struct deltac_error *err)
{
	const struct compile_options *how = &options->compile;

	*blob = (struct blob){ 0 };
	if (found->bytes.len) {
		if (blob_decode(&found->bytes, blob, err))
			return !how->no_infer || blob_drop_inferred(blob, err);
		warn_about(how->warn, found->path, "ignored: %s", err->cause);
		blob_free(blob);
	}
	if (!compile(input, how, blob, err))
		return false;
	/* Later commands would take a blob without inference as it is, so it is not kept. */
	if (options->save && store->trusted && !how->no_infer)
		try_to_save(store, input, how->threads, blob);
	return true;
}

bool target_open(struct store *store, const struct file *file, const struct target_options *options,
		 struct blob *blob, struct deltac_error *err)
{
	scoped(input_close) struct input input = { 0 };
	scoped(stored_free) struct stored found = { 0 };

	*blob = (struct blob){ 0 };
	if (file_is_blob(file))
		return blob_read(file, blob, err) &&
		       (!options->compile.no_infer || blob_drop_inferred(blob, err));
	if (!target_open_input(&input, file, err))
		return false;
	target_find(store, &input, options, &found);
	return target_from_input(store, &input, &found, options, blob, err);
}

void target_find(struct store *store, struct input *input, const struct target_options *options,
		 struct stored *found)
{
	const uint8_t debug_file = SOURCE_BIT(DELTAC_FROM_DEBUG_FILE);

	/* Whoever names debug files wants them used. */
	if (store_find(store, input, found) && options->compile.debug.dirs.len &&
	    !(found->info.sources & debug_file) &&
	    compile_sources(input, &options->compile) & debug_file)
		stored_free(found);
}

bool target_open_input(struct input *input, const struct file *file, struct deltac_error *err)
{
	if (input_open(input, file, err))
		return true;
	if (err->code == DELTAC_WRONG_TYPE)
		error_set(err, DELTAC_WRONG_TYPE, 0, "%snot an ELF file or a deltac blob",
			  file->stat.st_size ? "" : "empty file, ");
	return false;
}
