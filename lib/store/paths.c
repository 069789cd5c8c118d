/*
 * A list's file is a sequence of records: the key in 16 hex digits, a space, the path and a
 * NUL. Writers hold an flock on the store's lock file, and either append or replace the file
 * by renaming. Readers take no lock, and ignore malformed and repeated records.
 */
#include "store/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/cursor.h"
#include "fileid/fileid.h"

/*
 * Anyone who can open a file can flock it. One list is world-readable, so locking them would
 * let any user block the writers. The lock is a separate file with mode 0600.
 */
#define LOCK_NAME "lock"
#define PATH_AT 17 /* the path's offset in a record */

const struct list_file paths_file = { "paths", PRIVATE_MODE };
const struct list_file public_paths_file = { "public-paths", PUBLIC_MODE };
const struct list_file unloaded_file = { "unloaded", PRIVATE_MODE };
const struct list_file permanent_file = { "kept", PRIVATE_MODE };

static int compare_entries(const void *a, const void *b)
{
	const struct path_entry *first = a, *second = b;

	return first->key != second->key ? COMPARE(first->key, second->key)
					 : strcmp(first->path, second->path);
}

static void parse(struct path_list *list)
{
	size_t kept = 0;

	for (struct cursor c = cursor_over(list->text.at, list->text.len); cursor_left(&c);) {
		const char *record = cursor_string(&c);
		char *end;
		struct path_entry entry = { strtoull(record, &end, 16), NULL };

		if (end != record + PATH_AT - 1 || *end != ' ')
			continue;
		entry.path = record + PATH_AT;
		if (!vec_push(&list->entries, entry))
			break;
	}
	vec_sort(&list->entries, compare_entries);
	vec_each (entry, &list->entries)
		if (!kept || compare_entries(entry, &list->entries.at[kept - 1]) != 0)
			list->entries.at[kept++] = *entry;
	list->entries.len = kept;
}

bool paths_read(struct path_list *list, const char *dir, const struct list_file *which)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error ignored;
	char path[PATH_MAX];

	paths_free(list);
	*list = (struct path_list){ .dir = dir, .file = which };
	if (!*dir || !path_format(path, "%s/%s", dir, which->name) ||
	    !file_open(&file, path, &ignored) ||
	    !file_read_vec(&file, 0, file.stat.st_size, &list->text, &ignored))
		return false;
	list->status = file.stat;
	parse(list);
	return true;
}

bool paths_are_current(const struct path_list *list)
{
	char path[PATH_MAX];
	struct stat now;

	return list->status.st_nlink && path_format(path, "%s/%s", list->dir, list->file->name) &&
	       stat(path, &now) == 0 && is_same_version(&list->status, &now);
}

void paths_free(struct path_list *list)
{
	vec_free(&list->entries);
	vec_free(&list->text);
	vec_free(&list->added);
}

const struct path_entry *paths_of(const struct path_list *list, uint64_t key, size_t *count)
{
	size_t end = vec_count_up_to(&list->entries, key);

	for (*count = 0; *count < end && list->entries.at[end - *count - 1].key == key;)
		++*count;
	return *count ? list->entries.at + end - *count : NULL;
}

bool paths_have(const struct path_list *list, uint64_t key, const char *path)
{
	const struct path_entry entry = { key, path };

	return vec_find(&list->entries, &entry, compare_entries);
}

static bool append_record(byte_vec *records, uint64_t key, const char *path)
{
	size_t size = PATH_AT + strlen(path) + 1;

	if (!vec_reserve(records, size))
		return false;
	snprintf((char *)records->at + records->len, size, KEY_FORMAT " %s", key, path);
	records->len += size;
	return true;
}

void paths_add(struct path_list *list, uint64_t key, const char *path)
{
	if (!paths_have(list, key, path))
		append_record(&list->added, key, path);
}

/*
 * Opens a file of the store for appending, and creates it if need be, whatever the umask.
 * Refuses a symlink, device or FIFO that someone has put under its name.
 */
static bool open_own(struct file *file, const char *dir, const char *name, mode_t mode,
		     struct deltac_error *err)
{
	char path[PATH_MAX];
	int created = -1;

	if (path_format(path, "%s/%s", dir, name))
		created = open(path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (created < 0 && errno != EEXIST)
		return fail_errno(err, "cannot write in %s", dir);
	if (created >= 0)
		(void)fchmod(created, mode);
	if (created >= 0 ? !file_adopt(file, created, path, err)
			 : !file_open_for(file, path, O_WRONLY | O_APPEND | O_NOFOLLOW, err))
		return fail_in(err, path);
	file->path = name;
	return true;
}

static bool take_lock(struct file *lock, const char *dir, struct deltac_error *err)
{
	return open_own(lock, dir, LOCK_NAME, PRIVATE_MODE, err) &&
	       (TEMP_FAILURE_RETRY(flock(lock->fd, LOCK_EX)) == 0 ||
		fail_errno(err, "cannot lock %s", dir));
}

bool paths_flush(struct path_list *list, struct deltac_error *err)
{
	scoped(file_close) struct file lock = FILE_CLOSED;
	scoped(file_close) struct file file = FILE_CLOSED;
	size_t size = list->added.len;

	if (!size)
		return true;
	list->added.len = 0;
	return take_lock(&lock, list->dir, err) &&
	       open_own(&file, list->dir, list->file->name, list->file->mode, err) &&
	       (write(file.fd, list->added.at, size) == (ssize_t)size ||
		fail_errno(err, "cannot write %s/%s", list->dir, list->file->name));
}

bool paths_drop(struct path_list *list,
		bool (*is_dropped)(void *context, const struct path_entry *entry), void *context,
		struct deltac_error *err)
{
	scoped(file_close) struct file lock = FILE_CLOSED;
	scoped(paths_free) struct path_list now = { 0 };
	scoped_free byte_vec kept = { 0 };
	bool has_work = false;
	char path[PATH_MAX];

	vec_each (entry, &list->entries)
		has_work = has_work || is_dropped(context, entry);
	if (!has_work)
		return true;
	if (!take_lock(&lock, list->dir, err))
		return false;
	paths_read(&now, list->dir, list->file);
	vec_each (entry, &now.entries)
		if (!is_dropped(context, entry) && !append_record(&kept, entry->key, entry->path))
			return fail_memory(err);
	path_format(path, "%s/%s", list->dir, list->file->name);
	return file_install(path, list->file->mode, false, kept.at, kept.len, err);
}
