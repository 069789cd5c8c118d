/* Judges files by their modes, and keeps the store's lists as private as those files are. */
#include "store/public.h"

#include <fcntl.h>
#include <string.h>

static bool has_mode(const char *path, mode_t bits)
{
	struct stat status;

	return stat(path, &status) == 0 && (status.st_mode & bits) == bits;
}

bool path_is_public(const char *path)
{
	char folder[PATH_MAX];

	if (*path != '/' || !has_mode(path, S_IROTH) || !path_format(folder, "%s", path))
		return false;
	for (char *slash; (slash = strrchr(folder, '/')) != folder;) {
		*slash = '\0';
		if (!has_mode(folder, S_IROTH | S_IXOTH))
			return false;
	}
	return true;
}

static bool is_withdrawn(void *withdrawn, const struct path_entry *entry)
{
	return paths_have(withdrawn, entry->key, entry->path);
}

bool public_paths_update(struct store *store, struct deltac_error *err)
{
	scoped(paths_free) struct path_list public = { 0 };
	scoped(paths_free) struct path_list withdrawn = { 0 };
	const struct path_list *all;

	/* In this order, so that what another process adds to both meanwhile is not withdrawn. */
	paths_read(&public, store->dir, &public_paths_file);
	store_sync_paths(store);
	all = &store->paths;
	vec_each (entry, &public.entries)
		if ((!paths_have(all, entry->key, entry->path) || !path_is_public(entry->path)) &&
		    !vec_push(&withdrawn.entries, *entry))
			return fail_memory(err);
	vec_each (entry, &all->entries)
		if (!paths_have(&public, entry->key, entry->path) && path_is_public(entry->path))
			paths_add(&public, entry->key, entry->path);
	return paths_flush(&public, err) && paths_drop(&public, is_withdrawn, &withdrawn, err);
}

/* Returns whether it changed the mode. */
static bool protect(const struct store *store, const struct list_file *list)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error ignored;
	char path[PATH_MAX];
	struct stat status;

	return path_format(path, "%s/%s", store->dir, list->name) && lstat(path, &status) == 0 &&
	       status.st_mode & (S_IRWXG | S_IRWXO) &&
	       file_open_for(&file, path, O_RDONLY | O_NOFOLLOW, &ignored) &&
	       file.stat.st_uid == geteuid() && fchmod(file.fd, PRIVATE_MODE) == 0;
}

void store_protect_lists(struct store *store)
{
	struct deltac_error err;

	if (!*store->dir)
		return;
	protect(store, &unloaded_file);
	if (protect(store, &paths_file) && !public_paths_update(store, &err))
		warn_about(store->warn, store->dir, "%s", err.cause);
}
