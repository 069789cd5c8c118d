/*
 * A kept blob is one that was built for other hosts, from an archive. No path leads to its
 * file, so `gc` leaves it alone, and a bare `load` takes it only once that file is known here.
 *
 * The mark is the blob's mode: nobody may write it. Unlike a list beside the blobs, that needs no
 * lock between builders, appears together with the blob, and follows it through cp, rsync and tar.
 */
#ifndef STORE_KEPT_H
#define STORE_KEPT_H

#include "store/store.h"

#define KEPT_MODE 0444
/* deltac 0.1.0 gave the mode no meaning, and for its blobs it still has none. */
#define FIRST_KEPT_REVISION 2

static inline bool mode_is_kept(mode_t mode)
{
	return !(mode & (S_IWUSR | S_IWGRP | S_IWOTH));
}

/* Marks a blob that was read from the store, unless it is kept already. */
void kept_mark(const struct stored *stored);

/*
 * Saves an encoded blob as a kept one, and sets stored->path. Unless force is set, a blob that
 * another builder has saved meanwhile stays if it is as good: then *was_written is false, and
 * stored->info describes that one. Another file's blob under the same ID is DELTAC_MISMATCH.
 */
bool kept_save(struct store *store, struct stored *stored, bool force, bool *was_written,
	       struct deltac_error *err);

/* True for a kept blob of the store if none of the paths that are listed for it has its file. */
bool kept_is_for_elsewhere(struct store *store, const char *blob_path, uint64_t key);

#endif
