#include "store/store.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>

static bool choose_dir(struct store *store, const char *dir)
{
	const char *cache = secure_getenv("XDG_CACHE_HOME");
	const char *home = secure_getenv("HOME");

	store->named = dir;
	if (!dir)
		dir = secure_getenv("DELTAC_STORE");
	if (dir && *dir)
		return path_format(store->dir, "%s", dir);
	if (geteuid() == 0)
		return path_format(store->dir, "/var/cache/deltac");
	if (cache && *cache == '/')
		return path_format(store->dir, "%s/deltac", cache);
	return !home || !*home || path_format(store->dir, "%s/.cache/deltac", home);
}

bool store_open(struct store *store, const char *dir, warning_sink *warn, struct deltac_error *err)
{
	*store = (struct store){ .warn = warn, .lock = PTHREAD_MUTEX_INITIALIZER };
	for (size_t i = 0; i < ARRAY_LEN(store->saving); i++)
		pthread_mutex_init(&store->saving[i], NULL);
	if (!choose_dir(store, dir))
		return fail_errno(err, "cannot use the store");
	store->trusted = store->named || !others_can_write(store->dir);
	if (!store->trusted)
		warn_about(
			warn, store->dir,
			"others can write to this store, so its blobs are not trusted; name it with --store to use them");
	return sidecars_find(SIDECAR_DIR, &store->sidecars, err);
}

void store_close(struct store *store)
{
	struct deltac_error err;

	/* A store that the user may only read serves well without new paths. */
	if (!paths_flush(&store->paths, store->dir, &err) && store->has_dir)
		warn_about(store->warn, store->dir, "%s", err.cause);
	paths_free(&store->paths);
	sidecars_free(&store->sidecars);
}

const struct path_list *store_paths(struct store *store)
{
	pthread_mutex_lock(&store->lock);
	if (!store->has_paths && *store->dir)
		paths_read(&store->paths, store->dir);
	store->has_paths = true;
	pthread_mutex_unlock(&store->lock);
	return &store->paths;
}

void store_note_path(struct store *store, const struct input *input)
{
	const struct file *file = input->binary.image.file;
	char real[PATH_MAX];

	/* An image in memory or a deleted file keeps its name, by which nothing will be found. */
	if (!file->stat.st_nlink || !realpath(file->path, real))
		snprintf(real, sizeof(real), "%s", file->path);
	store_paths(store);
	pthread_mutex_lock(&store->lock);
	paths_add(&store->paths, file_key(&input->identity.id), real);
	pthread_mutex_unlock(&store->lock);
}

static bool blob_path(const struct store *store, uint64_t key, char *path)
{
	return path_format(path, "%s/" KEY_FORMAT BLOB_SUFFIX, store->dir, key);
}

bool store_find(struct store *store, struct input *input, struct stored *best)
{
	char path[PATH_MAX];

	stored_free(best);
	if (*store->dir && store->trusted && blob_path(store, file_key(&input->identity.id), path))
		stored_consider(path, store->named ? VOUCHED_FOR : MUST_TRUST, input, store->warn,
				best);
	sidecars_pick(&store->sidecars, true, input, store->warn, best);
	return best->bytes.len;
}

/* May the blob of another file with this ID be replaced? Only if that file is known to be gone. */
static bool check_rival_is_gone(struct store *store, const struct stored *rival,
				struct deltac_error *err)
{
	size_t count;
	const struct path_entry *entries =
		paths_of(&store->paths, file_key(&rival->info.identity.id), &count);
	const char *name = count ? NULL : "another file";

	for (size_t i = 0; i < count && !name; i++)
		if (file_may_have_identity(entries[i].path, &rival->info.identity))
			name = entries[i].path;
	return !name ||
	       fail(err, DELTAC_MISMATCH,
		    "its ID " KEY_FORMAT
		    " is also that of %s, but their digests differ; the store keeps that file's blob (--force replaces it, -o writes this one elsewhere)",
		    file_key(&rival->info.identity.id), name);
}

static bool save_locked(struct store *store, const struct input *input, struct stored *stored,
			bool force, struct deltac_error *err)
{
	scoped(stored_free) struct stored old = { 0 };
	struct deltac_error ignored;

	if (stored_read(&old, stored->path, false, &ignored) &&
	    !identity_matches(&old.info.identity, &stored->info.identity)) {
		if (!force && !check_rival_is_gone(store, &old, err))
			return false;
		warn_about(
			store->warn, input->binary.image.file->path,
			"replacing the blob of another file with the same ID but a different digest");
	}
	return file_replace(stored->path, stored->bytes.at, stored->bytes.len, err);
}

bool store_save(struct store *store, const struct input *input, struct stored *stored, bool force,
		struct deltac_error *err)
{
	pthread_mutex_t *lock =
		&store->saving[input->identity.id.bytes[0] % ARRAY_LEN(store->saving)];
	bool ok;

	if (!*store->dir)
		return fail(err, DELTAC_INVALID,
			    "there is no store: set HOME or DELTAC_STORE, or use --store");
	if (!blob_path(store, file_key(&input->identity.id), stored->path))
		return fail_errno(err, "cannot write in %s", store->dir);
	store_paths(store);
	pthread_mutex_lock(&store->lock);
	ok = store->has_dir = store->has_dir || make_folders(store->dir, err);
	pthread_mutex_unlock(&store->lock);

	pthread_mutex_lock(lock);
	ok = ok && save_locked(store, input, stored, force, err);
	pthread_mutex_unlock(lock);
	if (ok)
		store_note_path(store, input);
	return ok;
}

/* What a killed writer left. One that is at work finishes long before. */
static void remove_old_temporaries(const struct store *store)
{
	DIR *dir = opendir(store->dir);
	struct stat status;

	if (!dir)
		return;
	for (struct dirent *entry; (entry = readdir(dir));)
		if (fnmatch(FILE_TEMPORARY_PREFIX "??????", entry->d_name, 0) == 0 &&
		    fstatat(dirfd(dir), entry->d_name, &status, 0) == 0 &&
		    status.st_mtime < time(NULL) - 3600)
			unlinkat(dirfd(dir), entry->d_name, 0);
	closedir(dir);
}

bool store_tidy(struct store *store, struct deltac_error *err)
{
	scoped(paths_free) struct path_list now = { 0 };
	scoped(paths_free) struct path_list kept = { 0 };
	bool changed = false;
	char path[PATH_MAX];

	remove_old_temporaries(store);
	paths_read(&now, store->dir);
	vec_each (entry, &now.entries) {
		if (blob_path(store, entry->key, path) && access(path, F_OK) == 0)
			paths_add(&kept, entry->key, entry->path);
		else
			changed = true;
	}
	return !changed || paths_rewrite(&kept, store->dir, err);
}
