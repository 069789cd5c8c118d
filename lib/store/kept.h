/*
 * A kept blob is one that was built for other hosts, or copied from one. `gc` leaves it alone.
 *
 * A builder marks it by its mode: nobody may write it. That needs no lock between builders, and a
 * bare `load` takes such a blob only once its file is known here. But a copy may lose the mode,
 * so `gc` does not depend on it: it removes only a blob that has paths, and a kept blob that gets
 * paths is entered in the store's list `kept`, which is copied whenever they are.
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

/* Marks a blob that was read from the store. */
void kept_mark(struct store *store, const struct stored *stored);

/* Replaces the list with the store's. Its entries have a key and an empty path. */
void kept_read(struct path_list *list, const struct store *store);
/*
 * Brings the list in step with store->changes. It must run before the noted paths are written,
 * and no other thread may be using the store.
 */
bool kept_flush(struct store *store, struct deltac_error *err);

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
