#include "store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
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

static bool open_to_others(const struct stat *status)
{
	return status->st_uid != 0 || status->st_mode & (S_IWGRP | S_IWOTH);
}

bool others_can_write(const char *path)
{
	char copy[PATH_MAX], real[PATH_MAX];
	size_t depth = 0;
	struct stat status;

	if (geteuid() != 0 || !path_format(copy, "%s", path))
		return false;
	/* What is yet to be made is as safe as the folder that it will be made in. */
	for (char *known = copy; !realpath(known, real); known = dirname(known), depth++)
		if (strcmp(known, ".") == 0)
			return false;
	for (char *slash = strchr(real, '\0'); slash; slash = strrchr(real, '/'), depth++) {
		*slash = '\0';
		if (stat(*real ? real : "/", &status) != 0)
			return true;
		/* In a sticky folder such as /tmp, others can add entries but not replace ours. */
		if (depth && status.st_uid == 0 && status.st_mode & S_ISVTX)
			continue;
		if (open_to_others(&status))
			return true;
	}
	return false;
}

static int compare_sidecars(const void *a, const void *b)
{
	int order = compare_u64(a, b);

	return order ? order
		     : strcmp(((const struct sidecar *)a)->path, ((const struct sidecar *)b)->path);
}

bool sidecars_find(const char *folder, sidecar_vec *sidecars, struct deltac_error *err)
{
	scoped(globfree) glob_t found = { 0 };
	char pattern[PATH_MAX];

	if (!path_format(pattern, "%s/*/????????????????" BLOB_SUFFIX, folder) ||
	    glob(pattern, GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE)
		return fail_errno(err, "cannot list %s", folder);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct sidecar sidecar = { strtoull(strrchr(found.gl_pathv[i], '/') + 1, NULL, 16),
					   NULL };

		if (!vec_push(sidecars, sidecar) ||
		    !(vec_last(sidecars)->path = strdup(found.gl_pathv[i])))
			return fail_memory(err);
	}
	vec_sort(sidecars, compare_sidecars);
	return true;
}

void sidecars_free(sidecar_vec *sidecars)
{
	vec_each (sidecar, sidecars)
		free(sidecar->path);
	vec_free(sidecars);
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

static int is_blob_name(const struct dirent *entry)
{
	return strspn(entry->d_name, "0123456789abcdef") == 16 &&
	       strcmp(entry->d_name + 16, BLOB_SUFFIX) == 0;
}

bool list_blobs(const char *dir, string_vec *paths, struct deltac_error *err)
{
	scoped_free struct dirent **entries = NULL;
	int count = scandir(dir, &entries, is_blob_name, alphasort);
	char path[PATH_MAX];
	bool ok = true;

	if (count < 0)
		return errno == ENOENT || fail_errno(err, "cannot list %s", dir);
	for (int i = 0; i < count; i++) {
		ok = ok && path_format(path, "%s/%s", dir, entries[i]->d_name) &&
		     strings_add(paths, path);
		free(entries[i]);
	}
	return ok || fail_errno(err, "cannot list %s", dir);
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

void stored_free(struct stored *stored)
{
	vec_free(&stored->bytes);
}

enum provenance {
	VOUCHED_FOR,
	MUST_TRUST,
	FOREIGN, /* it may be a link to a device, which opening might disturb */
};

static bool open_regular(struct file *file, const char *path, struct deltac_error *err)
{
	scoped(file_close) struct file handle = FILE_CLOSED;
	char again[PATH_MAX];

	return file_adopt(&handle, open(path, O_PATH | O_CLOEXEC), path, err) &&
	       path_format(again, "/proc/self/fd/%d", handle.fd) &&
	       file_adopt(file, open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path, err);
}

static bool read_stored(struct stored *stored, const char *path, enum provenance provenance,
			struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;

	if (!(provenance == FOREIGN ? open_regular : file_open)(&file, path, err))
		return false;
	if (provenance == MUST_TRUST && geteuid() == 0 && open_to_others(&file.stat))
		return fail(err, DELTAC_MISMATCH, "not trusted, since others can write to it");
	snprintf(stored->path, sizeof(stored->path), "%s", path);
	return blob_read_bytes(&file, &stored->bytes, err) &&
	       blob_decode_info(&stored->bytes, &stored->info, err);
}

bool stored_read(struct stored *stored, const char *path, bool must_trust, struct deltac_error *err)
{
	return read_stored(stored, path, must_trust ? MUST_TRUST : VOUCHED_FOR, err);
}

static uint32_t rank_of(const struct stored *stored)
{
	return blob_rank(stored->info.sources, stored->info.revision);
}

static void consider(const char *path, enum provenance provenance, struct input *input,
		     warning_sink *warn, struct stored *best)
{
	scoped(stored_free) struct stored candidate;
	struct deltac_error err;

	candidate.bytes = (byte_vec){ 0 };
	if (!read_stored(&candidate, path, provenance, &err)) {
		if (err.sys_errno != ENOENT && err.sys_errno != ENOTDIR)
			warn_about(warn, path, "ignored: %s", err.cause);
	} else if ((!best->bytes.len || rank_of(&candidate) > rank_of(best)) &&
		   candidate.info.arch == input->binary.image.arch &&
		   input_check_match(input, &candidate.info.identity, &err)) {
		stored_free(best);
		*best = candidate;
		candidate.bytes = (byte_vec){ 0 };
	}
}

void sidecars_pick(const sidecar_vec *sidecars, bool must_trust, struct input *input,
		   warning_sink *warn, struct stored *best)
{
	uint64_t key = file_key(&input->identity.id);

	for (size_t i = vec_count_up_to(sidecars, key); i-- && sidecars->at[i].key == key;) {
		const char *path = sidecars->at[i].path;

		if (must_trust && sidecar_is_exposed(path))
			warn_about(warn, path,
				   "ignored: not trusted, since others can write to its folder");
		else
			consider(path, must_trust ? MUST_TRUST : FOREIGN, input, warn, best);
	}
}

bool sidecar_is_exposed(const char *path)
{
	char folder[PATH_MAX];

	return !path_format(folder, "%.*s", (int)(strrchr(path, '/') - path), path) ||
	       others_can_write(folder);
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
		consider(path, store->named ? VOUCHED_FOR : MUST_TRUST, input, store->warn, best);
	sidecars_pick(&store->sidecars, true, input, store->warn, best);
	return best->bytes.len;
}

bool file_may_have_identity(const char *path, const struct identity *identity)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	scoped(stored_free) struct stored stored = { 0 };
	struct deltac_error err = { 0 };

	if (file_open(&file, path, &err) &&
	    (file_is_blob(&file) ? stored_read(&stored, path, false, &err) &&
					   identity_matches(&stored.info.identity, identity)
				 : input_open(&input, &file, &err) &&
					   input_check_match(&input, identity, &err)))
		return true;
	return err.code == DELTAC_SYSTEM && err.sys_errno != ENOENT && err.sys_errno != ENOTDIR;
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
