/*
 * The store's list of the files that its blobs were made from. Blobs hold no
 * path, so this is what names them, and what tells when they are of no more use.
 */
#ifndef STORE_PATHS_H
#define STORE_PATHS_H

#include "base/file.h"

struct path_entry {
	uint64_t key;
	const char *path;
};

struct path_list {
	VEC(struct path_entry) entries; /* as read, sorted by key */
	byte_vec text;			/* holds their paths */
	byte_vec added;			/* records that are not yet written */
};

/* A list that is missing or unreadable is empty. A zeroed one may be freed. */
void paths_read(struct path_list *list, const char *store_dir);
void paths_free(struct path_list *list);

/* The entries for a key; *count may be 0. */
const struct path_entry *paths_of(const struct path_list *list, uint64_t key, size_t *count);

/* Notes an absolute path, unless it is listed. */
void paths_add(struct path_list *list, uint64_t key, const char *path);
/* Appends what was noted, in one write, so that any number of processes may. */
bool paths_flush(struct path_list *list, const char *store_dir, struct deltac_error *err);
/* Replaces the list by what was noted. */
bool paths_rewrite(struct path_list *list, const char *store_dir, struct deltac_error *err);

#endif
