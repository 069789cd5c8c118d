/* Locates the store, finds and saves blobs in it, and records the paths of their ELF files. */
#include "store/store.h"

#include <stdio.h>

#include "remote/remote.h"
#include "store/maintenance.h"
#include "store/permanent.h"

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
	store->public_paths = (struct path_list){ .dir = store->dir, .file = &public_paths_file };
	store_protect_lists(store);
	watched_open(&store->watched, store->trusted ? store->dir : "");
	return sidecars_find(&store->sidecars, NULL, err);
}

void store_use_servers(struct store *store, uint64_t daemon_limit_ns)
{
	store->remote = remote_open(store->trusted ? store->dir : "", daemon_limit_ns, store->warn);
}

static void flush_paths(struct store *store)
{
	struct deltac_error err;

	if (!*store->dir)
		return;
	if (!permanent_flush(store, &err) && store->has_dir)
		warn_about(store->warn, store->dir, "%s", err.cause);
	if (!store->paths.added.len)
		return;
	/* A read-only store works without new paths, so warn only if we came to save a blob. */
	if (!(make_folders(store->dir, &err) && paths_flush(&store->paths, &err) &&
	      paths_flush(&store->public_paths, &err)) &&
	    store->has_dir)
		warn_about(store->warn, store->dir, "%s", err.cause);
}

void store_close(struct store *store)
{
	flush_paths(store);
	paths_free(&store->paths);
	vec_free(&store->changes.first_noted);
	vec_free(&store->changes.created);
	vec_free(&store->changes.exported);
	paths_free(&store->public_paths);
	sidecars_free(&store->sidecars);
	remote_close(store->remote);
}

void store_sync_paths(struct store *store)
{
	flush_paths(store);
	if (!paths_are_current(&store->paths) &&
	    !paths_read(&store->paths, store->dir, &paths_file) && errno == EACCES)
		paths_read(&store->paths, store->dir, &public_paths_file);
	store->has_paths = true;
}

const struct path_list *store_paths(struct store *store)
{
	pthread_mutex_lock(&store->lock);
	if (!store->has_paths)
		store_sync_paths(store);
	pthread_mutex_unlock(&store->lock);
	return &store->paths;
}

void store_record(struct store *store, u64_vec *keys, uint64_t key)
{
	pthread_mutex_lock(&store->lock);
	(void)vec_push(keys, key);
	pthread_mutex_unlock(&store->lock);
}

/* `verdict` is that of path_is_public, or NULL if the caller does not have it. */
static void note(struct store *store, uint64_t key, const char *path, const bool *verdict)
{
	const struct path_list *known = store_paths(store);
	bool is_public;
	size_t count;

	if (known->file != &paths_file || paths_have(known, key, path))
		return;
	if (!paths_of(known, key, &count))
		store_record(store, &store->changes.first_noted, key);
	is_public = verdict ? *verdict : path_is_public(path);
	pthread_mutex_lock(&store->lock);
	paths_add(&store->paths, key, path);
	if (is_public)
		paths_add(&store->public_paths, key, path);
	pthread_mutex_unlock(&store->lock);
}

/*
 * Records the path of a symlink, with only its folder resolved. An upgrade may point a link
 * such as python3 at a file with another name, and only the link's path finds that file.
 */
static void note_link(struct store *store, uint64_t key, const char *link)
{
	char folder[PATH_MAX], real[PATH_MAX];

	if (path_format(folder, "%.*s.", (int)(basename(link) - link), link) &&
	    realpath(folder, real) &&
	    path_format(folder, "%s/%s", real[1] ? real : "", basename(link)))
		note(store, key, folder, NULL);
}

static void note_input(struct store *store, const struct input *input, const bool *is_public)
{
	const struct file *file = input->binary.image.file;
	uint64_t key = file_key(&input->identity.id);
	const char *real = image_real_path(&input->binary.image);

	/* A memfd or a deleted file has no real path. Its name is recorded only for display. */
	if (!real) {
		note(store, key, file->path, NULL);
		return;
	}
	note(store, key, real, is_public);
	if (strcmp(basename(real), basename(file->path)) != 0 &&
	    strncmp(file->path, "/proc/", 6) != 0 && strncmp(file->path, "/dev/", 5) != 0)
		note_link(store, key, file->path);
}

void store_note_path(struct store *store, const struct input *input)
{
	note_input(store, input, NULL);
}

const char *store_name_of(struct store *store, uint64_t key)
{
	size_t count;
	const struct path_entry *known = paths_of(store_paths(store), key, &count);
	struct stat status;

	for (size_t i = count; count > 1 && i--;)
		if (lstat(known[i].path, &status) != 0 || !S_ISLNK(status.st_mode))
			return known[i].path;
	return count ? known->path : NULL;
}

bool store_blob_path(const struct store *store, uint64_t key, char *path)
{
	return path_format(path, "%s/" KEY_FORMAT BLOB_SUFFIX, store->dir, key);
}

bool store_has_key(const struct store *store, uint64_t key)
{
	char path[PATH_MAX];

	return vec_find(&store->sidecars, &key, compare_u64) ||
	       (store_blob_path(store, key, path) && access(path, F_OK) == 0);
}

bool store_find_own(struct store *store, struct input *input, struct stored *best)
{
	char path[PATH_MAX];

	stored_free(best);
	if (*store->dir && store->trusted &&
	    store_blob_path(store, file_key(&input->identity.id), path))
		stored_consider(path, store->named ? NAMED_BY_USER : MUST_TRUST, input, store->warn,
				best);
	return best->bytes.len;
}

bool store_find(struct store *store, struct input *input, struct stored *best)
{
	store_find_own(store, input, best);
	sidecars_pick(&store->sidecars, input, store->warn, best);
	watched_pick(&store->watched, input, store->warn, best);
	return best->bytes.len;
}

bool store_may_replace(struct store *store, const struct stored *old, struct deltac_error *err)
{
	size_t count;
	const struct path_entry *entries =
		paths_of(store_paths(store), file_key(&old->info.identity.id), &count);
	const char *name = count && !old->is_permanent ? NULL : "another file";

	for (size_t i = 0; i < count && !name; i++)
		if (file_may_have_identity(entries[i].path, &old->info.identity))
			name = entries[i].path;
	return !name ||
	       fail(err, DELTAC_MISMATCH,
		    "its ID " KEY_FORMAT
		    " is also that of %s, but their digests differ; the store keeps that file's blob (--force replaces it, -o writes this one elsewhere)",
		    file_key(&old->info.identity.id), name);
}

static bool save_locked(struct store *store, const struct input *input, struct stored *stored,
			bool force, bool is_public, struct deltac_error *err)
{
	scoped(stored_free) struct stored old = { 0 };
	struct deltac_error ignored;
	bool has_old;

	/* Reading the paths writes out the changes, so it comes first. */
	store_paths(store);
	has_old = stored_read(&old, stored->path, false, &ignored);
	if (has_old && !identity_matches(&old.info.identity, &stored->info.identity)) {
		if (!force && !store_may_replace(store, &old, err))
			return false;
		has_old = old.is_permanent = old.is_public = false;
		warn_about(
			store->warn, input->binary.image.file->path,
			"replacing the blob of another file with the same ID but a different digest");
	}
	if (!has_old)
		store_record(store, &store->changes.created, file_key(&stored->info.identity.id));
	return file_install(stored->path,
			    old.is_permanent		 ? PERMANENT_MODE
			    : is_public || old.is_public ? PUBLIC_MODE
							 : PRIVATE_MODE,
			    false, stored->bytes.at, stored->bytes.len, err);
}

bool store_prepare(struct store *store, uint64_t key, char *path, struct deltac_error *err)
{
	bool ok;

	if (!*store->dir)
		return fail(err, DELTAC_INVALID,
			    "there is no store: set HOME or DELTAC_STORE, or use --store");
	if (!store_blob_path(store, key, path))
		return fail_errno(err, "cannot write in %s", store->dir);
	pthread_mutex_lock(&store->lock);
	ok = store->has_dir = store->has_dir || make_folders(store->dir, err);
	pthread_mutex_unlock(&store->lock);
	return ok;
}

bool input_is_public(const struct input *input)
{
	const char *real = image_real_path(&input->binary.image);

	return real && path_is_public(real);
}

bool store_save(struct store *store, const struct input *input, struct stored *stored, bool force,
		struct deltac_error *err)
{
	pthread_mutex_t *lock =
		&store->saving[input->identity.id.bytes[0] % ARRAY_LEN(store->saving)];
	const bool is_public = input_is_public(input);
	bool ok;

	if (!store_prepare(store, file_key(&input->identity.id), stored->path, err))
		return false;
	pthread_mutex_lock(lock);
	ok = save_locked(store, input, stored, force, is_public, err);
	pthread_mutex_unlock(lock);
	if (ok)
		note_input(store, input, &is_public);
	return ok;
}
