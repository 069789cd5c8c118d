/*
 * The subfolder `watched` of the store, in which `deltac watch` keeps what it compiles.
 * Look-ups search it, and a bare `load` does not, or it would load all that anyone ever
 * ran. It is a cache of bounded size, from which the least recently used blobs go.
 *
 * The blobs of root's files on the host lie in it directly. All others are in a folder for
 * containers or for the file's owner, and only a file of the same author (blobfile/trust.h) finds
 * them. That is why other commands too keep here what they compile from users' files.
 */
#ifndef WATCHED_WATCHED_H
#define WATCHED_WATCHED_H

#include "blobfile/stored.h"

struct watched {
	const char *store_dir; /* borrowed; "" if there is no store that can be trusted */
	bool exists;
};

void watched_open(struct watched *watched, const char *store_dir);
bool watched_create(struct watched *watched, struct deltac_error *err);

/* Replaces *best with the subfolder's blob, if that matches the input and has a higher rank. */
void watched_pick(const struct watched *watched, struct input *input, warning_sink *warn,
		  struct stored *best);
/* False if a blob for this file cannot be kept, since it could not be found again safely. */
bool watched_takes(const struct watched *watched, const struct file *file);
bool watched_save(const struct watched *watched, const struct file *file, uint64_t key,
		  const byte_vec *bytes, struct deltac_error *err);
/* Appends the blobs with this key, of any owner, and the paths that their files had. */
void watched_list(const struct watched *watched, uint64_t key, string_vec *blobs,
		  string_vec *paths);

/* Removes the blobs that nothing has used for 30 days. */
void watched_expire(const struct watched *watched);

/* What a blob of this size takes on disk. */
uint64_t watched_disk_bytes(uint64_t size);
/* Removes blobs until at most max_bytes are left, each from the owner who has most. Sets *left. */
bool watched_trim(const struct watched *watched, uint64_t max_bytes, uint64_t *left,
		  struct deltac_error *err);

#endif
