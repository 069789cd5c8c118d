/* The folder on a bpffs that holds a set of pins, and the lock that serialises its writers. */
#ifndef PINS_BPFFS_H
#define PINS_BPFFS_H

#include "base/file.h"

/* Creates the folder if need be. If it lies under PIN_ROOT, mounts a bpffs there if none is. */
bool bpffs_make_folder(const char *dir, struct deltac_error *err);
/* Does the path exist, on a file system other than a bpffs? */
bool bpffs_excludes(const char *path);

/*
 * Waits for the folder's lock, which only its owner and root can take. Closing *fd
 * releases it. *fd is -1 if the folder does not exist.
 */
bool bpffs_lock(const char *dir, int *fd, struct deltac_error *err);
/* Removes the lock, and the folder if that leaves it empty. */
void bpffs_remove_folder(const char *dir);

#endif
