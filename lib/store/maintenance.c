/* Follows upgraded files to their new keys, and drops stale or private entries from the lists. */
#include "store/maintenance.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "store/unloaded.h"

#define TEMPORARY_AGE_SECONDS 3600

/*
 * Opens the file at a listed path. An upgrade replaces libz.so.1.2.13 by
 * libz.so.1.3, so for a library that is gone this tries the link with its
 * soname, libz.so.1. `name` is a buffer of PATH_MAX bytes.
 */
static bool open_in_place_of(struct file *file, const char *path, char *name)
{
	struct deltac_error err;
	char *version;

	if (*path != '/' || !path_format(name, "%s", path))
		return false;
	version = strstr(basename(name), ".so.");
	while (!file_open(file, name, &err)) {
		char *dot = strrchr(name, '.');

		if (err.sys_errno != ENOENT || !version || dot == version + 3)
			return false;
		*dot = '\0';
	}
	return true;
}

/* If the user unloaded the old version of a file, the new version stays unloaded too. */
static void inherit_unloading(struct path_list *unloaded, uint64_t old_key, uint64_t new_key)
{
	size_t count;
	const struct path_entry *entries = paths_of(unloaded, old_key, &count);

	for (size_t i = 0; i < count; i++)
		paths_add(unloaded, new_key, entries[i].path);
}

/* If another ELF file has taken the place of the entry's, notes its path under its own key. */
static void follow(struct store *store, const struct path_entry *entry, struct path_list *unloaded)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	struct deltac_error ignored;
	char name[PATH_MAX];
	uint64_t key;

	if (!open_in_place_of(&file, entry->path, name) ||
	    (strcmp(name, entry->path) == 0 && file_has_key(&file, entry->key)) ||
	    !input_open(&input, &file, &ignored))
		return;
	key = file_key(&input.identity.id);
	if (paths_have(&store->paths, key, name))
		return;
	/* A rescan runs unattended as root, and must not compile what any user puts there. */
	if (others_can_write(name)) {
		if (!store_has_key(store, entry->key))
			warn_about(
				store->warn, name,
				"it has changed and is not loaded again, since others can write to it: name it to `deltac load`");
		return;
	}
	store_note_path(store, &input);
	inherit_unloading(unloaded, entry->key, key);
}

void store_follow_upgrades(struct store *store)
{
	scoped(paths_free) struct path_list unloaded = { 0 };
	struct deltac_error err;

	if (!store->trusted)
		return;
	unloaded_read(&unloaded, store);
	vec_each (entry, &store_paths(store)->entries)
		follow(store, entry, &unloaded);
	if (!paths_flush(&unloaded, &err))
		warn_about(store->warn, store->dir, "%s", err.cause);
	store_sync_paths(store);
}

/* A killed writer leaves its temporary file. A live one renames it long before this age. */
static void remove_old_temporaries(const struct store *store)
{
	DIR *dir = opendir(store->dir);
	struct stat status;

	if (!dir)
		return;
	for (struct dirent *entry; (entry = readdir(dir));)
		if (fnmatch(FILE_TEMPORARY_PREFIX "??????", entry->d_name, 0) == 0 &&
		    fstatat(dirfd(dir), entry->d_name, &status, 0) == 0 &&
		    status.st_mtime < time(NULL) - TEMPORARY_AGE_SECONDS)
			unlinkat(dirfd(dir), entry->d_name, 0);
	closedir(dir);
}

static bool is_withdrawn(void *withdrawn, const struct path_entry *entry)
{
	return paths_have(withdrawn, entry->key, entry->path);
}

/* Makes `public-paths` agree with `paths` and with today's modes of the files. */
static bool public_paths_update(struct store *store, struct deltac_error *err)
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

struct tidying {
	struct store *store;
	struct path_list gone; /* borrows its paths from the store's list */
};

/* The key is checked again under the lock, since another process may have just saved its blob. */
static bool is_gone(void *context, const struct path_entry *entry)
{
	const struct tidying *t = context;

	return paths_have(&t->gone, entry->key, entry->path) &&
	       !store_has_key(t->store, entry->key);
}

static bool is_unknown(void *store, const struct path_entry *entry)
{
	size_t count;

	return !paths_of(store_paths(store), entry->key, &count) &&
	       !store_has_key(store, entry->key);
}

bool path_entry_is_current(const struct path_entry *entry)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error ignored;

	return *entry->path == '/' && file_open(&file, entry->path, &ignored) &&
	       file_has_key(&file, entry->key);
}

bool store_tidy(struct store *store, struct deltac_error *err)
{
	scoped(paths_free) struct path_list unloaded = { 0 };
	struct tidying t = { .store = store };
	bool ok;

	remove_old_temporaries(store);
	watched_expire(&store->watched);
	store_follow_upgrades(store);
	vec_each (entry, &store->paths.entries)
		if (!store_has_key(store, entry->key) && !path_entry_is_current(entry))
			(void)vec_push(&t.gone.entries, *entry);
	ok = paths_drop(&store->paths, is_gone, &t, err);
	paths_free(&t.gone);
	ok = ok && public_paths_update(store, err);
	unloaded_read(&unloaded, store);
	return ok && paths_drop(&unloaded, is_unknown, store, err);
}
