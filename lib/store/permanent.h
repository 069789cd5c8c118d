/*
 * A permanent blob is one that was built for other hosts, or copied from one. `gc` leaves it alone.
 *
 * A builder marks it by making it read-only. That needs no lock between builders, and a bare `load`
 * takes such a blob only once its file is known here. But a copy may lose the mode, so `gc` does
 * not depend on it: it removes only a blob that has paths, and a permanent blob that gets paths is
 * entered in the store's list `kept`, which is copied whenever they are.
 */
#ifndef STORE_PERMANENT_H
#define STORE_PERMANENT_H

#include "store/store.h"

/* Marks a blob that was read from the store. */
void permanent_mark(struct store *store, const struct stored *stored);

/* Replaces the list with the store's. Its entries have a key and an empty path. */
void permanent_read(struct path_list *list, const struct store *store);
/*
 * Brings the list in step with store->changes. It must run before the noted paths are written,
 * and no other thread may be using the store.
 */
bool permanent_flush(struct store *store, struct deltac_error *err);

/*
 * Saves an encoded blob as a permanent one, and sets stored->path. Unless force is set, a blob that
 * another builder has saved meanwhile stays if it is as good: then *was_written is false, and
 * stored->info describes that one. Another file's blob under the same ID is DELTAC_MISMATCH.
 */
bool permanent_save(struct store *store, struct stored *stored, bool force, bool *was_written,
		    struct deltac_error *err);

/*
 * True for a permanent blob of the store if none of the paths that are
 * listed for it has its file.
 */
bool permanent_is_for_elsewhere(struct store *store, const char *blob_path, uint64_t key);

#endif
