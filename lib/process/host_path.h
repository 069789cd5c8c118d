/* Finds where the host has a container's file, so that it can be opened once the container has
 * gone. */
#ifndef PROCESS_HOST_PATH_H
#define PROCESS_HOST_PATH_H

#include "base/file.h"

/*
 * Follows a bind mount to its source, and overlayfs to the layer that holds the file. `pid` is a
 * live process in the container, and `path` has PATH_MAX bytes. False if the host has no such
 * file, as for a tmpfs of the container's own.
 */
bool find_host_path(const struct file *file, pid_t pid, char *path);

#endif
