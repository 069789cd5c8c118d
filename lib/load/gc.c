/* Looks for each candidate on disk first, and in the VMAs of all processes only if need be. */
#include "load/gc.h"

#include "base/parallel.h"
#include "process/procfs.h"
#include "store/permanent.h"

void gc_free(struct gc *gc)
{
	strings_free(&gc->names);
	strings_free(&gc->blobs);
	vec_free(&gc->candidates);
	paths_free(&gc->permanent);
}

static bool sidecar_names_it(const char *sidecar, const struct identity *identity)
{
	scoped(stored_free) struct stored stored = { 0 };
	scoped_free char *installed = NULL;
	struct deltac_error ignored;

	stored_read(&stored, sidecar, false, &ignored);
	installed = blob_decode_path(&stored.bytes);
	return installed && file_may_have_identity(installed, identity);
}

static bool is_at_its_name(const struct gc_candidate *candidate)
{
	scoped(strings_free) string_vec paths = { 0 };

	if (!candidate->name_is_cut)
		return file_may_have_identity(candidate->name, &candidate->identity);
	complete_path(candidate->name, &paths);
	vec_each (path, &paths)
		if (file_may_have_identity(*path, &candidate->identity))
			return true;
	return false;
}

static bool is_on_disk(const struct gc *gc, struct gc_candidate *candidate)
{
	const sidecar_vec *sidecars = &gc->store->sidecars;
	size_t count;
	const struct path_entry *known = paths_of(store_paths(gc->store), candidate->key, &count);

	if (!candidate->blob_path) {
		if (candidate->exists || is_at_its_name(candidate))
			return true;
	} else {
		scoped(stored_free) struct stored stored = { 0 };
		struct deltac_error err;

		/* Keep a blob of a later release, and one with no path: a user put it there. */
		if (!stored_read(&stored, candidate->blob_path, false, &err))
			return err.code != DELTAC_CORRUPT && err.code != DELTAC_TRUNCATED;
		candidate->identity = stored.info.identity;
		if (!count || stored.is_permanent || paths_have(&gc->permanent, candidate->key, ""))
			return true;
	}
	for (size_t i = 0; i < count; i++)
		if (file_may_have_identity(known[i].path, &candidate->identity))
			return true;
	for (size_t i = vec_count_up_to(sidecars, candidate->key);
	     i-- && sidecars->at[i].key == candidate->key;)
		if (sidecar_names_it(sidecars->at[i].path, &candidate->identity))
			return true;
	return false;
}

static void look_on_disk(void *context, size_t index)
{
	struct gc *gc = context;

	gc->candidates.at[index].exists = is_on_disk(gc, &gc->candidates.at[index]);
}

static void keep_if_mapped(void *context, const struct file *file)
{
	struct deltac_error ignored;
	struct gc *gc = context;
	struct file_id id;
	uint64_t key;

	if (!file_id_of(file, &id, &ignored))
		return;
	key = file_key(&id);
	for (size_t i = vec_count_up_to(&gc->candidates, key);
	     i-- && gc->candidates.at[i].key == key;) {
		struct gc_candidate *candidate = &gc->candidates.at[i];
		scoped(input_close) struct input input = { 0 };

		candidate->exists = candidate->exists ||
				    (input_open(&input, file, &ignored) &&
				     input_check_match(&input, &candidate->identity, &ignored));
	}
}

static bool add_blobs(struct gc *gc, struct deltac_error *err)
{
	if (gc->store->trusted && !list_blobs(gc->store->dir, &gc->blobs, err))
		return false;
	vec_each (path, &gc->blobs) {
		uint64_t key = strtoull(basename(*path), NULL, 16);

		if (!strings_add(&gc->names, store_name_of(gc->store, key) ?: *path) ||
		    !vec_push(&gc->candidates, (struct gc_candidate){ .key = key,
								      .name = *vec_last(&gc->names),
								      .blob_path = *path }))
			return fail_memory(err);
	}
	return true;
}

bool gc_survey(struct gc *gc, unsigned int threads, struct deltac_error *err)
{
	bool any_missing = false;

	if (!add_blobs(gc, err))
		return false;
	/* Writers list a blob as permanent before they give it paths, so this reads in the other
	 * order.
	 */
	store_paths(gc->store);
	permanent_read(&gc->permanent, gc->store);
	vec_sort(&gc->candidates, compare_u64);
	parallel_run(&(struct parallel){
		.count = gc->candidates.len,
		.threads = threads,
		.context = gc,
		.work = look_on_disk,
	});
	vec_each (candidate, &gc->candidates)
		any_missing |= !candidate->exists;
	return !any_missing || visit_mapped_files(keep_if_mapped, gc, err);
}
