/* Keeps the store's list of paths true while packages come, change and go. */
#ifndef STORE_UPKEEP_H
#define STORE_UPKEEP_H

#include "store/store.h"

/*
 * Lists each file that has taken the place of a listed one, under its own key,
 * so that a bare `load` compiles it. No other thread may use the store.
 */
void store_follow_upgrades(struct store *store);

/* Is the file at the entry's path still the one with its key? */
bool path_entry_is_current(const struct path_entry *entry);

/* Forgets the paths that have neither a blob nor their file, and removes old temporary files. */
bool store_tidy(struct store *store, struct deltac_error *err);

#endif
