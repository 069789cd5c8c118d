/*
 * A list of (file key, path) pairs that is kept as a file in the store, such as `paths` or
 * `unloaded`. Any number of processes may read, extend and filter one list at the same time. A
 * struct path_list is one process's copy, and owns the paths of its entries.
 */
#ifndef STORE_PATHS_H
#define STORE_PATHS_H

#include "base/file.h"

#define PRIVATE_MODE 0600
#define PUBLIC_MODE 0644
#define PERMANENT_MODE 0444

struct path_entry {
	uint64_t key;
	const char *path;
};

struct list_file {
	const char *name;
	mode_t mode;
};

/*
 * `paths` is for the store's owner alone, since a path can be a secret. `public-paths` repeats
 * those that every user could find anyway.
 */
extern const struct list_file paths_file, public_paths_file, unloaded_file, permanent_file;

/* A zeroed list is empty, and may be freed. */
struct path_list {
	const char *dir; /* the caller's string */
	const struct list_file *file;
	struct stat status;		/* of the file as read; zeros if it could not be */
	VEC(struct path_entry) entries; /* as read: sorted by key and path, each once */
	byte_vec text;			/* holds their paths */
	byte_vec added;			/* records that are not yet written */
};

/* Replaces the list with that file of the folder. If that cannot be read, it is empty: false. */
bool paths_read(struct path_list *list, const char *dir, const struct list_file *file);
/* Would paths_read give the same again? */
bool paths_are_current(const struct path_list *list);
void paths_free(struct path_list *list);

/* Returns the first of the *count consecutive entries with this key, or NULL if there is none. */
const struct path_entry *paths_of(const struct path_list *list, uint64_t key, size_t *count);
bool paths_have(const struct path_list *list, uint64_t key, const char *path);

/* Queues a pair for paths_flush, unless it is listed. Lookups see it only after a paths_read. */
void paths_add(struct path_list *list, uint64_t key, const char *path);
/* Appends the queued pairs to the file. They leave the queue even if that fails. */
bool paths_flush(struct path_list *list, struct deltac_error *err);

/*
 * Rewrites the file without the entries for which `is_dropped` is true, and
 * keeps those that other processes have added since it was read. The predicate
 * runs under the store's lock, so it must not touch files outside the store:
 * one hung file system would block every writer.
 */
bool paths_drop(struct path_list *list,
		bool (*is_dropped)(void *context, const struct path_entry *entry), void *context,
		struct deltac_error *err);

#endif
