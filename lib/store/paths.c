/* A record is the key in 16 hex digits, a space, the path and a NUL. */
#include "store/paths.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cursor.h"
#include "fileid/fileid.h"

#define LIST_NAME "paths"
#define PATH_AT 17

static int compare_entries(const void *a, const void *b)
{
	const struct path_entry *first = a, *second = b;

	return first->key != second->key ? COMPARE(first->key, second->key)
					 : strcmp(first->path, second->path);
}

void paths_read(struct path_list *list, const char *store_dir)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error ignored;
	char path[PATH_MAX];

	*list = (struct path_list){ 0 };
	if (!path_format(path, "%s/" LIST_NAME, store_dir) || !file_open(&file, path, &ignored) ||
	    !file_read_vec(&file, 0, file.stat.st_size, &list->text, &ignored))
		return;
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

void paths_add(struct path_list *list, uint64_t key, const char *path)
{
	struct path_entry entry = { key, path };
	size_t size = PATH_AT + strlen(path) + 1;

	if (vec_find(&list->entries, &entry, compare_entries) || !vec_reserve(&list->added, size))
		return;
	snprintf((char *)list->added.at + list->added.len, size, KEY_FORMAT " %s", key, path);
	list->added.len += size;
}

bool paths_flush(struct path_list *list, const char *store_dir, struct deltac_error *err)
{
	size_t size = list->added.len;
	scoped_fd int fd = -1;
	char path[PATH_MAX];

	if (!size)
		return true;
	list->added.len = 0;
	if (path_format(path, "%s/" LIST_NAME, store_dir))
		fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
			  0644);
	return (fd >= 0 && write(fd, list->added.at, size) == (ssize_t)size) ||
	       fail_errno(err, "cannot write %s", path);
}

bool paths_rewrite(struct path_list *list, const char *store_dir, struct deltac_error *err)
{
	size_t size = list->added.len;
	char path[PATH_MAX];

	list->added.len = 0;
	if (!path_format(path, "%s/" LIST_NAME, store_dir))
		return fail_errno(err, "cannot write in %s", store_dir);
	return file_replace(path, list->added.at, size, err);
}
