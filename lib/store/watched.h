/*
 * The subfolder `watched` of the store, in which `deltac watch` keeps what it compiles.
 * Look-ups search it, and a bare `load` does not, or it would load all that anyone ever
 * ran. It is a cache of bounded size, from which the least recently used blobs go.
 *
 * The blobs of root's files on the host lie in it directly. All others are in a folder for
 * containers or for the file's owner, and only a file of the same author (store/author.h) finds
 * them. That is why other commands too keep here what they compile from users' files.
 */
#ifndef STORE_WATCHED_H
#define STORE_WATCHED_H

#include "store/store.h"

/* Who could have made a file. Any user can show a file of the host under a root of their own. */
enum trust {
	TRUST_NONE,
	TRUST_CONTAINER, /* only root can write it, but it was not found under the host's root */
	TRUST_HOST,
};

enum trust trust_in(const struct file *file);

bool watched_exists(const struct store *store);
bool watched_create(struct store *store, struct deltac_error *err);

/* Replaces *best with the subfolder's blob, if that matches the input and has a higher rank. */
void watched_pick(const struct store *store, struct input *input, struct stored *best);
/* False if a blob for this file cannot be kept, since it could not be found again safely. */
bool watched_takes(const struct store *store, const struct file *file);
bool watched_save(const struct store *store, const struct file *file, uint64_t key,
		  const byte_vec *bytes, struct deltac_error *err);
/* Appends the blobs with this key, of any owner, and the paths that their files had. */
void watched_list(const struct store *store, uint64_t key, string_vec *blobs, string_vec *paths);

/* Removes the blobs that nothing has used for 30 days. */
void watched_expire(const struct store *store);

/* What a blob of this size takes on disk. */
uint64_t watched_disk_bytes(uint64_t size);
/* Removes blobs until at most max_bytes are left, each from the owner who has most. Sets *left. */
bool watched_trim(const struct store *store, uint64_t max_bytes, uint64_t *left,
		  struct deltac_error *err);

#endif
