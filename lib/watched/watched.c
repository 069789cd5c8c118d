/* Finds, saves and trims the blobs of `deltac watch`. */
#include "watched/watched.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "base/clock.h"

#define WATCHED_NAME "watched"
/* Unlike a list of paths, an extended attribute goes with its blob. */
#define PATH_ATTRIBUTE "user.path"
#define BLOCK_BYTES 4096
#define UNUSED_SECONDS (30L * 24 * 3600)

static bool top_folder(const struct watched *watched, char *path)
{
	return *watched->store_dir && path_format(path, "%s/" WATCHED_NAME, watched->store_dir);
}

/* Only root writes it, and only root may see what its users have run. */
static bool watched_exists(const struct watched *watched)
{
	char path[PATH_MAX];

	return top_folder(watched, path) && access(path, X_OK) == 0;
}

void watched_open(struct watched *watched, const char *store_dir)
{
	watched->store_dir = store_dir;
	watched->exists = watched_exists(watched);
}

static bool make_top_folder(const struct watched *watched, struct deltac_error *err)
{
	char path[PATH_MAX];

	return make_folders(watched->store_dir, err) &&
	       ((top_folder(watched, path) && (mkdir(path, 0700) == 0 || errno == EEXIST)) ||
		fail_errno(err, "cannot create %s/" WATCHED_NAME, watched->store_dir));
}

bool watched_create(struct watched *watched, struct deltac_error *err)
{
	if (!*watched->store_dir)
		return true;
	watched->exists = make_top_folder(watched, err);
	return watched->exists;
}

/* False for a file that cannot be told from others later, and so has no blob here. */
static bool blob_path(const struct watched *watched, const struct file *file, uint64_t key,
		      char *path)
{
	uint64_t author = author_of(file);
	char owner[24] = "", version[24] = "";

	if (author == AUTHOR_UNKNOWN || (!author_is_user(author) && !file->stat.st_nlink))
		return false;
	if (trust_in(file) == TRUST_CONTAINER)
		snprintf(owner, sizeof(owner), "/containers");
	else if (author != AUTHOR_TRUSTED)
		snprintf(owner, sizeof(owner), "/uid-%u", file->stat.st_uid);
	if (!author_is_user(author))
		snprintf(version, sizeof(version), "-" KEY_FORMAT, author);
	return path_format(path, "%s/" WATCHED_NAME "%s/" KEY_FORMAT "%s" BLOB_SUFFIX,
			   watched->store_dir, owner, key, version);
}

bool watched_takes(const struct watched *watched, const struct file *file)
{
	char path[PATH_MAX];

	return *watched->store_dir && blob_path(watched, file, 0, path);
}

void watched_pick(const struct watched *watched, struct input *input, warning_sink *warn,
		  struct stored *best)
{
	char path[PATH_MAX];

	if (!watched->exists ||
	    !blob_path(watched, input->binary.image.file, file_key(&input->identity.id), path))
		return;
	stored_consider(path, MUST_TRUST, input, warn, best);
	if (!best->bytes.len || strcmp(best->path, path) != 0)
		return;
	best->is_watched = true;
	utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
}

bool watched_save(const struct watched *watched, const struct file *file, uint64_t key,
		  const byte_vec *bytes, struct deltac_error *err)
{
	char path[PATH_MAX], folder[PATH_MAX];

	if (!blob_path(watched, file, key, path))
		return fail_errno(err, "cannot write in %s", watched->store_dir);
	if (!make_top_folder(watched, err))
		return false;
	mkdir(dirname(memcpy(folder, path, sizeof(path))), 0700);
	if (!file_replace(path, bytes->at, bytes->len, err))
		return false;
	(void)lsetxattr(path, PATH_ATTRIBUTE, file->path, strlen(file->path), 0);
	return true;
}

void watched_list(const struct watched *watched, uint64_t key, string_vec *blobs, string_vec *paths)
{
	char top[PATH_MAX], pattern[2 * PATH_MAX + 64], path[PATH_MAX];
	glob_t found = { 0 };
	size_t size = 0;

	if (!watched_exists(watched) || !top_folder(watched, top))
		return;
	for (const char *at = top; *at; at++) {
		if (strchr("\\*?[{},", *at))
			pattern[size++] = '\\';
		pattern[size++] = *at;
	}
	snprintf(pattern + size, sizeof(pattern) - size, "/{,*/}" KEY_FORMAT "*" BLOB_SUFFIX, key);
	glob(pattern, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		ssize_t length =
			lgetxattr(found.gl_pathv[i], PATH_ATTRIBUTE, path, sizeof(path) - 1);

		path[MAX(length, 0)] = '\0';
		if (*path && strings_add(blobs, found.gl_pathv[i]))
			strings_add(paths, path);
	}
	globfree(&found);
}

void watched_expire(const struct watched *watched)
{
	scoped(strings_free) string_vec paths = { 0 };
	struct deltac_error ignored;
	size_t unreadable = 0;
	char top[PATH_MAX];
	struct stat status;

	if (!watched->exists || !top_folder(watched, top) ||
	    !walk_folder(top, &paths, NULL, &unreadable, &ignored))
		return;
	vec_each (path, &paths)
		if (lstat(*path, &status) == 0 && status.st_mtime < time(NULL) - UNUSED_SECONDS)
			unlink(*path);
}

uint64_t watched_disk_bytes(uint64_t size)
{
	return roundup(size, BLOCK_BYTES);
}

struct cached_blob {
	uint64_t used_ns; /* first, since it is the key for sorting */
	uint64_t bytes;
	char *path;
};

/* The blobs of one folder, oldest first. */
struct owner {
	VEC(struct cached_blob) blobs;
	size_t removed;
	uint64_t bytes;
};

typedef VEC(struct owner) owner_vec;

static void owners_free(owner_vec *owners)
{
	vec_each (owner, owners)
		vec_free(&owner->blobs);
	vec_free(owners);
}

/* The paths are in the order of a walk, so those of one folder are together. */
static bool group_by_owner(const string_vec *paths, owner_vec *owners, uint64_t *total)
{
	const char *last = "";

	vec_each (path, paths) {
		size_t folder_size = strrchr(*path, '/') + 1 - *path;
		struct cached_blob blob = { .path = *path };
		struct stat status;

		if (lstat(*path, &status) != 0)
			continue;
		if (strncmp(last, *path, folder_size) != 0 &&
		    !vec_push(owners, (struct owner){ 0 }))
			return false;
		last = *path;
		blob.used_ns = timespec_ns(status.st_mtim);
		blob.bytes = watched_disk_bytes(status.st_size);
		if (!vec_push(&vec_last(owners)->blobs, blob))
			return false;
		vec_last(owners)->bytes += blob.bytes;
		*total += blob.bytes;
	}
	vec_each (owner, owners)
		vec_sort(&owner->blobs, compare_u64);
	return true;
}

bool watched_trim(const struct watched *watched, uint64_t max_bytes, uint64_t *left,
		  struct deltac_error *err)
{
	scoped(strings_free) string_vec paths = { 0 };
	scoped(owners_free) owner_vec owners = { 0 };
	size_t unreadable = 0;
	char top[PATH_MAX];

	*left = 0;
	if (!watched->exists || !top_folder(watched, top))
		return true;
	if (!walk_folder(top, &paths, NULL, &unreadable, err))
		return false;
	if (!group_by_owner(&paths, &owners, left))
		return fail_memory(err);
	while (owners.len && *left > max_bytes) {
		struct owner *largest = owners.at;
		struct cached_blob *oldest;

		vec_each (owner, &owners)
			largest = owner->bytes > largest->bytes ? owner : largest;
		oldest = &largest->blobs.at[largest->removed++];
		if (unlink(oldest->path) != 0 && errno != ENOENT)
			return fail_errno(err, "cannot remove %s", oldest->path);
		largest->bytes -= oldest->bytes;
		*left -= oldest->bytes;
		if (largest->removed == largest->blobs.len &&
		    strcmp(dirname(oldest->path), top) != 0)
			rmdir(oldest->path);
	}
	return true;
}
