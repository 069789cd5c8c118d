/* Saves and recognises kept blobs. Builders on many hosts may share a store, and take no lock. */
#include "store/kept.h"

#include "store/upkeep.h"

static bool install(const struct stored *stored, bool must_be_new, struct deltac_error *err)
{
	return file_install(stored->path, KEPT_MODE, must_be_new, stored->bytes.at,
			    stored->bytes.len, err);
}

void kept_mark(const struct stored *stored)
{
	struct deltac_error ignored;

	/* Not chmod: the blob may be another user's, or a symlink. */
	if (!stored->is_kept)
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
			kept_mark(&old);
			stored->info = *theirs;
			*was_written = false;
			return true;
		}
	}
	return install(stored, false, err);
}

bool kept_save(struct store *store, struct stored *stored, bool force, bool *was_written,
	       struct deltac_error *err)
{
	*was_written = true;
	/* A builder that lacks the debug package must not undo the work of one that has it. */
	return store_prepare(store, file_key(&stored->info.identity.id), stored->path, err) &&
	       (install(stored, !force, err) ||
		(err->sys_errno == EEXIST &&
		 replace_unless_as_good(store, stored, was_written, err)));
}

bool kept_is_for_elsewhere(struct store *store, const char *blob_path, uint64_t key)
{
	scoped(stored_free) struct stored stored = { 0 };
	struct deltac_error ignored;
	struct stat status;
	size_t count;
	const struct path_entry *known = paths_of(store_paths(store), key, &count);

	if (stat(blob_path, &status) != 0 || !mode_is_kept(status.st_mode))
		return false;
	for (size_t i = 0; i < count; i++)
		if (path_entry_is_current(&known[i]))
			return false;
	return stored_read(&stored, blob_path, false, &ignored) && stored.is_kept;
}
