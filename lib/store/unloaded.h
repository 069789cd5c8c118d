/*
 * The store's record of the files that the user unloaded by name. `deltac load` without
 * arguments, which every rescan runs, leaves them out of those pins until they are loaded by
 * name again. An untrusted store has no such record.
 */
#ifndef STORE_UNLOADED_H
#define STORE_UNLOADED_H

#include "store/store.h"

/* Each entry pairs a file's key with the real path of a pin folder. Free it with paths_free. */
void unloaded_read(struct path_list *list, const struct store *store);

bool unloaded_record(const struct store *store, const char *pin_dir, const u64_vec *keys,
		     struct deltac_error *err);
/* Removes the entries of this pin folder with these keys, which are sorted. NULL means all. */
bool unloaded_forget(const struct store *store, const char *pin_dir, const u64_vec *keys,
		     struct deltac_error *err);

#endif
