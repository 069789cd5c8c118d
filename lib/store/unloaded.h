/*
 * The files that were unloaded by name. A bare `deltac load`, which every rescan
 * runs, leaves them out of those pins until they are loaded by name again.
 */
#ifndef STORE_UNLOADED_H
#define STORE_UNLOADED_H

#include "store/store.h"

/* Each entry pairs a file's key with the real path of a folder of pins. */
void unloaded_read(struct path_list *list, const struct store *store);

bool unloaded_record(const struct store *store, const char *pin_dir, const u64_vec *keys,
		     struct deltac_error *err);
/* The keys are sorted; NULL stands for all. */
bool unloaded_forget(const struct store *store, const char *pin_dir, const u64_vec *keys,
		     struct deltac_error *err);

#endif
