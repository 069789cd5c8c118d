/*
 * Saves and recognises permanent blobs.
 * Builders on many hosts may share a store, and take no lock.
 */
#include "store/permanent.h"

#include "store/maintenance.h"

static bool install(const struct stored *stored, bool must_be_new, struct deltac_error *err)
{
	return file_install(stored->path, PERMANENT_MODE, must_be_new, stored->bytes.at,
			    stored->bytes.len, err);
}

void permanent_read(struct path_list *list, const struct store *store)
{
	paths_read(list, store->dir, &permanent_file);
}

static bool was_created(void *changes, const struct path_entry *entry)
{
	return vec_find(&((struct store_changes *)changes)->created, &entry->key, compare_u64);
}

/* A blob that was there before its first path came from elsewhere. */
static void add_copied(struct path_list *list, struct store *store)
{
	scoped(paths_free) struct path_list now = { 0 };
	char path[PATH_MAX];
	size_t count;

	vec_each (key, &store->changes.first_noted) {
		if (was_created(&store->changes, &(struct path_entry){ .key = *key }) ||
		    !store_blob_path(store, *key, path) || access(path, F_OK) != 0)
			continue;
		/* Another process may have compiled it since this one read the paths. */
		if (!now.dir)
			paths_read(&now, store->dir, &paths_file);
		if (!paths_of(&now, *key, &count))
			paths_add(list, *key, "");
	}
}

bool permanent_flush(struct store *store, struct deltac_error *err)
{
	scoped(paths_free) struct path_list list = { 0 };
	struct store_changes *changes = &store->changes;
	bool ok;

	if (!changes->first_noted.len && !changes->created.len && !changes->exported.len)
		return true;
	permanent_read(&list, store);
	vec_sort(&changes->created, compare_u64);
	add_copied(&list, store);
	vec_each (key, &changes->exported)
		paths_add(&list, *key, "");
	/* Whoever met a new blob of this process before its paths has taken it for a copy. */
	ok = paths_drop(&list, was_created, changes, err) && paths_flush(&list, err);
	changes->first_noted.len = changes->created.len = changes->exported.len = 0;
	return ok;
}

static void list_if_it_has_paths(struct store *store, const struct stored *stored)
{
	uint64_t key = file_key(&stored->info.identity.id);
	size_t count;

	if (paths_of(store_paths(store), key, &count))
		store_record(store, &store->changes.exported, key);
}

void permanent_mark(struct store *store, const struct stored *stored)
{
	struct deltac_error ignored;

	list_if_it_has_paths(store, stored);
	/* Not chmod: the blob may be another user's, or a symlink. */
	if (!stored->is_permanent)
		install(stored, false, &ignored);
}

static bool replace_unless_as_good(struct store *store, struct stored *stored, bool *was_written,
				   struct deltac_error *err)
{
	scoped(stored_free) struct stored old = { 0 };
	const struct blob_info *ours = &stored->info, *theirs = &old.info;
	struct deltac_error ignored;

	if (store->trusted && stored_read(&old, stored->path, !store->named, &ignored)) {
		if (!identity_matches(&theirs->identity, &ours->identity)) {
			if (!store_may_replace(store, &old, err))
				return false;
		} else if (blob_rank(theirs->sources, theirs->revision) >=
			   blob_rank(ours->sources, ours->revision)) {
			permanent_mark(store, &old);
			stored->info = *theirs;
			*was_written = false;
			return true;
		}
	}
	return install(stored, false, err);
}

bool permanent_save(struct store *store, struct stored *stored, bool force, bool *was_written,
		    struct deltac_error *err)
{
	*was_written = true;
	list_if_it_has_paths(store, stored);
	/* A builder that lacks the debug package must not undo the work of one that has it. */
	return store_prepare(store, file_key(&stored->info.identity.id), stored->path, err) &&
	       (install(stored, !force, err) ||
		(err->sys_errno == EEXIST &&
		 replace_unless_as_good(store, stored, was_written, err)));
}

bool permanent_is_for_elsewhere(struct store *store, const char *blob_path, uint64_t key)
{
	scoped(stored_free) struct stored stored = { 0 };
	struct deltac_error ignored;
	struct stat status;
	size_t count;
	const struct path_entry *known = paths_of(store_paths(store), key, &count);

	if (stat(blob_path, &status) != 0 || !mode_is_permanent(status.st_mode))
		return false;
	for (size_t i = 0; i < count; i++)
		if (path_entry_is_current(&known[i]))
			return false;
	return stored_read(&stored, blob_path, false, &ignored) && stored.is_permanent;
}
