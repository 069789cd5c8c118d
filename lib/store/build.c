/* Compiles one ELF file for `deltac build`, and encodes its blob into the store or into memory. */
#include "store/build.h"

#include "store/permanent.h"

static bool encode(struct blob *blob, unsigned int threads, struct built *built, byte_vec *bytes,
		   struct deltac_error *err)
{
	if (!blob_encode(blob, threads, bytes, err))
		return false;
	*built =
		(struct built){ .info = blob->info, .was_written = true, .details = blob->details };
	return true;
}

bool build_into_memory(const struct file *file, const struct compile_options *options,
		       struct built *built, byte_vec *bytes, struct deltac_error *err)
{
	scoped(input_close) struct input input = { 0 };
	scoped(blob_free) struct blob blob = { 0 };

	*built = (struct built){ 0 };
	return input_open(&input, file, err) && compile(&input, options, &blob, err) &&
	       encode(&blob, options->threads, built, bytes, err);
}

static bool save(struct store *store, struct plan *plan, bool force, struct built *built,
		 struct deltac_error *err)
{
	struct stored *stored = &plan->found;

	if (!plan->store_only)
		return store_save(store, plan->input, stored, force, err);
	if (!permanent_save(store, stored, force, &built->was_written, err))
		return false;
	built->info = stored->info;
	return true;
}

static bool build(struct store *store, const struct file *file,
		  const struct compile_options *options, bool force, bool is_export,
		  struct built *built, struct deltac_error *err)
{
	scoped(input_close) struct input input = { 0 };
	scoped(plan_free) struct plan plan = { .input = &input,
					       .store_only = is_export,
					       .must_compile = true };
	scoped(blob_free) struct blob blob = { 0 };
	struct stored *stored = &plan.found;

	*built = (struct built){ 0 };
	if (!input_open(&input, file, err))
		return false;
	if (!force)
		target_plan(&plan, store, &input, options);
	if (plan.must_compile) {
		if (!target_follow_plan(&plan, store, &(struct target_options){ *options, false },
					&blob, err))
			return false;
		stored_free(stored);
		if (!encode(&blob, options->threads, built, &stored->bytes, err))
			return false;
		stored->info = blob.info;
		if (!save(store, &plan, force, built, err))
			return false;
	} else if (is_export) {
		built->info = stored->info;
		permanent_mark(store, stored);
	} else {
		built->info = stored->info;
		store_note_path(store, &input);
		if ((stored->is_watched || (!stored->is_public && input_is_public(&input))) &&
		    !store_save(store, &input, stored, false, err))
			return false;
	}
	built->blob_path = strdup(stored->path);
	return built->blob_path || fail_memory(err);
}

bool build_into_store(struct store *store, const struct file *file,
		      const struct compile_options *options, bool force, struct built *built,
		      struct deltac_error *err)
{
	return build(store, file, options, force, false, built, err);
}

bool build_for_export(struct store *store, const struct file *file,
		      const struct compile_options *options, bool force, struct built *built,
		      struct deltac_error *err)
{
	return build(store, file, options, force, true, built, err);
}
