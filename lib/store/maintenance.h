/* Keeps the store's lists current as files are installed, upgraded, removed or made private. */
#ifndef STORE_MAINTENANCE_H
#define STORE_MAINTENANCE_H

#include "store/store.h"

/*
 * For each listed path whose file has been replaced, lists the new file under its own key, so
 * that `deltac load` without arguments compiles it. No other thread may be using the store.
 */
void store_follow_upgrades(struct store *store);

/* True if the file at the entry's path still has the entry's key. */
bool path_entry_is_current(const struct path_entry *entry);

/*
 * Follows upgrades, removes old temporary files, and forgets the entries that have neither a
 * blob nor their ELF file. No other thread may be using the store.
 */
bool store_tidy(struct store *store, struct deltac_error *err);

/* Takes from others the right to read the lists, which some ways of copying a store give. */
void store_protect_lists(struct store *store);

#endif
