/*
 * Gets an ELF file's rules in two steps. target_plan finds the best existing blob, and decides
 * from its header whether compiling would do better. target_follow_plan then decodes that blob
 * or else fetches or compiles one. The loader can thus skip a file that is loaded already after
 * step one.
 */
#include "store/target.h"

#include "remote/remote.h"

#define FROM_DEBUG_FILE SOURCE_BIT(DELTAC_FROM_DEBUG_FILE)

/* In the store proper, a blob serves every file with its digests, which any user can forge. */
static void try_to_save(struct store *store, const struct plan *plan, unsigned int threads,
			struct blob *blob)
{
	scoped(stored_free) struct stored stored = { 0 };
	const struct input *input = plan->input;
	struct deltac_error ignored;

	stored.info = blob->info;
	if (!blob_encode(blob, threads, &stored.bytes, &ignored))
		return;
	if (plan->author == AUTHOR_TRUSTED)
		store_save(store, input, &stored, false, &ignored);
	else if (watched_save(&store->watched, input->binary.image.file,
			      file_key(&input->identity.id), &stored.bytes, &ignored))
		store_note_path(store, input);
}

/* Returns the header as it will be once no_infer has dropped the inferred rules. */
static struct blob_info as_served(struct blob_info info, const struct compile_options *options)
{
	if (options->no_infer)
		blob_info_drop_inferred(&info);
	return info;
}

bool blob_is_outdated(const struct blob_info *info, const struct compile_options *options)
{
	return info->revision < COMPILER_REVISION ||
	       compile_wanted_sources(options) & ~info->sources;
}

bool blob_can_serve(const struct blob_info *info, const struct compile_options *options)
{
	return !blob_is_outdated(info, options) &&
	       !(options->no_infer && info->sources & SOURCE_BIT(DELTAC_FROM_REPAIR));
}

/* A container's debug files are untrusted, so they are not used if the host has a blob. */
static struct compile_options options_for(const struct plan *plan, struct compile_options options)
{
	options.debug.host_only |= plan->found.bytes.len && !plan->found.info.is_untrusted;
	return options;
}

static struct blob_info forecast(const struct plan *plan, const struct compile_options *options)
{
	const struct compile_options how = options_for(plan, *options);

	return compile_forecast(plan->input, &how);
}

void target_plan(struct plan *plan, struct store *store, struct input *input,
		 const struct compile_options *options)
{
	const struct blob_info *found = &plan->found.info;

	plan->input = input;
	plan->author = author_of(input->binary.image.file);
	plan->found.bytes = (byte_vec){ 0 };
	if (plan->store_only)
		store_find_own(store, input, &plan->found);
	else if (!store_find(store, input, &plan->found) &&
		 input->binary.image.file->in_container && !options->debug.host_only)
		sidecars_pick_in_container(input, store->warn, &plan->found);
	plan->found.info.author =
		plan->found.bytes.len && (plan->found.is_watched || found->is_untrusted)
			? plan->author
			: AUTHOR_TRUSTED;
	plan->must_compile = !plan->found.bytes.len || blob_is_outdated(found, options) ||
			     (!(found->sources & FROM_DEBUG_FILE) &&
			      forecast(plan, options).sources & FROM_DEBUG_FILE);
}

struct blob_info target_expect(const struct plan *plan, const struct compile_options *options)
{
	const struct blob_info *found = &plan->found.info;
	struct blob_info info;

	if (!plan->must_compile)
		return as_served(*found, options);
	info = forecast(plan, options);
	info.author = plan->author;
	if (plan->found.bytes.len && found->sources & ~info.sources & FROM_DEBUG_FILE) {
		/* The debug file is gone, but its rows will be carried over from the old blob. */
		info.sources |= FROM_DEBUG_FILE;
		info.is_untrusted = found->is_untrusted;
	}
	return info;
}

bool target_will_save(const struct store *store, const struct input *input,
		      const struct target_options *options)
{
	/* A rescan loads the whole store, so a container's blob would outlive the container. */
	return options->save && store->trusted && !options->compile.no_infer &&
	       !input->binary.image.file->in_container &&
	       (author_of(input->binary.image.file) == AUTHOR_TRUSTED ||
		watched_takes(&store->watched, input->binary.image.file));
}

static bool decode_found(const struct plan *plan, warning_sink *warn, struct blob *blob)
{
	struct deltac_error err;

	if (blob_decode(&plan->found.bytes, blob, &err)) {
		blob->info.is_untrusted = plan->found.info.is_untrusted;
		blob->info.author = plan->found.info.author;
		return true;
	}
	warn_about(warn, plan->found.path, "ignored: %s", err.cause);
	blob_free(blob);
	return false;
}

/* As remote_fetch, and saves the blob. */
static bool fetch(const struct plan *plan, struct store *store,
		  const struct target_options *options, struct fetched *fetched)
{
	struct input *input = plan->input;
	const struct image *image = &input->binary.image;
	struct deltac_error ignored;
	struct blob_info expected;

	/* The vDSO is in no package. */
	if (!store->remote || *image->file->path == '[' ||
	    !input_add_digests(input, ALL_DIGESTS, &ignored))
		return false;
	expected = plan->must_compile ? target_expect(plan, &options->compile)
				      : forecast(plan, &options->compile);
	if (!remote_fetch(store->remote,
			  &(struct wanted_blob){ image->arch, input->identity,
						 file_size(image->file), expected.sources },
			  fetched) ||
	    !file_check_unchanged(image->file, &ignored))
		return false;
	if (target_will_save(store, input, options))
		store_save(store, input, &fetched->stored, false, &ignored);
	return true;
}

/* The watcher may drop its blobs, so one that a command needs is copied to the store proper. */
static bool will_copy_found(const struct plan *plan, const struct store *store,
			    const struct target_options *options)
{
	return plan->found.is_watched && plan->author == AUTHOR_TRUSTED &&
	       target_will_save(store, plan->input, options);
}

bool target_follow_plan(struct plan *plan, struct store *store,
			const struct target_options *options, struct blob *blob,
			struct deltac_error *err)
{
	struct compile_options how = options_for(plan, options->compile);
	scoped(fetched_free) struct fetched fetched = { 0 };
	scoped(blob_free) struct blob earlier = { 0 };

	*blob = (struct blob){ 0 };
	if (!plan->must_compile && blob_can_serve(&plan->found.info, &how) &&
	    decode_found(plan, how.warn, blob)) {
		if (will_copy_found(plan, store, options))
			store_save(store, plan->input, &plan->found, false,
				   &(struct deltac_error){ 0 });
		return !how.no_infer || blob_drop_inferred(blob, err);
	}
	if (fetch(plan, store, options, &fetched) && blob_can_serve(&fetched.blob.info, &how)) {
		*blob = fetched.blob;
		fetched.blob = (struct blob){ 0 };
		return !how.no_infer || blob_drop_inferred(blob, err);
	}
	if (plan->must_compile && plan->found.bytes.len &&
	    plan->found.info.sources & FROM_DEBUG_FILE && decode_found(plan, how.warn, &earlier))
		how.earlier = &earlier;
	else if (fetched.blob.info.arch)
		how.earlier = &fetched.blob;
	if (!compile(plan->input, &how, blob, err))
		return false;
	blob->info.author = plan->author;
	if (target_will_save(store, plan->input, options))
		try_to_save(store, plan, how.threads, blob);
	return true;
}

bool target_open(struct store *store, const struct file *file, const struct target_options *options,
		 struct blob *blob, struct deltac_error *err)
{
	scoped(input_close) struct input input = { 0 };
	scoped(plan_free) struct plan plan = { 0 };

	*blob = (struct blob){ 0 };
	if (file_is_blob(file))
		return blob_read(file, blob, err) &&
		       (!options->compile.no_infer || blob_drop_inferred(blob, err));
	if (!target_open_input(&input, file, err))
		return false;
	target_plan(&plan, store, &input, &options->compile);
	return target_follow_plan(&plan, store, options, blob, err);
}

bool target_open_view(struct store *store, const struct file *file,
		      const struct target_options *options, bool needs_starts,
		      struct blob_view *view, struct deltac_error *err)
{
	scoped(input_close) struct input input = { 0 };
	scoped(plan_free) struct plan plan = { 0 };

	*view = (struct blob_view){ 0 };
	if (!target_open_input(&input, file, err))
		return false;
	target_plan(&plan, store, &input, &options->compile);
	/* Only a blob that has been checked whole is copied. */
	if (!plan.must_compile && blob_can_serve(&plan.found.info, &options->compile) &&
	    !will_copy_found(&plan, store, options) && view_open(view, &plan.found.bytes, err)) {
		view->blob.info = plan.found.info;
		view->hides_inferred = options->compile.no_infer;
		if (view->blob.has_starts || !needs_starts)
			return true;
		plan.found.bytes = view->bytes;
		view->bytes = (byte_vec){ 0 };
		plan.must_compile = true;
	}
	view_free(view);
	return target_follow_plan(&plan, store, options, &view->blob, err);
}

bool target_refuse(const struct file *file, struct deltac_error *err)
{
	return fail(err, DELTAC_WRONG_TYPE, "%snot an ELF file or a deltac blob",
		    file_size(file) ? "" : "empty file, ");
}

bool target_open_input(struct input *input, const struct file *file, struct deltac_error *err)
{
	return input_open(input, file, err) ||
	       (err->code == DELTAC_WRONG_TYPE && target_refuse(file, err));
}
