/*
 * A file in the store that pairs file keys with paths. Any number of processes
 * may read, extend and filter one list at the same time.
 */
#ifndef STORE_PATHS_H
#define STORE_PATHS_H

#include "base/file.h"

struct path_entry {
	uint64_t key;
	const char *path;
};

/* A zeroed list is empty, and may be freed. */
struct path_list {
	const char *dir, *name;		/* the caller's strings */
	VEC(struct path_entry) entries; /* as read: sorted by key and path, each once */
	byte_vec text;			/* holds their paths */
	byte_vec added;			/* records that are not yet written */
};

/* Frees what the list held. A file that is missing or unreadable gives an empty list. */
void paths_read(struct path_list *list, const char *dir, const char *name);
void paths_free(struct path_list *list);

/* The entries for a key; *count may be 0. */
const struct path_entry *paths_of(const struct path_list *list, uint64_t key, size_t *count);
bool paths_have(const struct path_list *list, uint64_t key, const char *path);

/* Notes a pair for the next flush, unless it is listed. */
void paths_add(struct path_list *list, uint64_t key, const char *path);
bool paths_flush(struct path_list *list, struct deltac_error *err);

/*
 * Rewrites the file without the entries for which `is_dropped` is true, and
 * keeps those that other processes have added since it was read. The predicate
 * runs under the store's lock, so it must not touch files outside the store.
 */
bool paths_drop(struct path_list *list,
		bool (*is_dropped)(void *context, const struct path_entry *entry), void *context,
		struct deltac_error *err);

#endif
