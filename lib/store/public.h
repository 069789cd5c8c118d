/*
 * What a store shows to other users. Its list `paths` is for its owner alone, since a path can be
 * a secret. `public-paths` repeats those that every user could find anyway.
 */
#ifndef STORE_PUBLIC_H
#define STORE_PUBLIC_H

#include "store/store.h"

#define PRIVATE_MODE 0600
#define PUBLIC_MODE 0644

/* May every user read the file, and list each folder above it? The path is an absolute one. */
bool path_is_public(const char *path);

/* Makes `public-paths` agree with `paths` and with today's modes of the files. */
bool public_paths_update(struct store *store, struct deltac_error *err);

/* Takes from others the right to read our lists, which deltac 0.2.0 and some ways of copying give.
 */
void store_protect_lists(struct store *store);

#endif
