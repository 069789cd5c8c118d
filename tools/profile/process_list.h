/* Finds the processes that a profile is of: the descendants of some, or the members of a cgroup. */
#ifndef PROFILE_PROCESS_LIST_H
#define PROFILE_PROCESS_LIST_H

#include <limits.h>

#include "base/file.h"

/* Appends the descendants of those in the list, but for our own process. Each is listed once. */
bool add_descendants(pid_vec *pids, struct deltac_error *err);

/*
 * Sets the folder, of PATH_MAX bytes, of a version 2 cgroup. `name` is its path, with or without
 * the mount point; a unit's name, with or without ".service"; or the start of a container's ID.
 */
bool cgroup_find(const char *name, char *folder, struct deltac_error *err);
/* Appends the processes in a cgroup and in those below it, but for our own. */
bool cgroup_add_members(const char *folder, pid_vec *pids, struct deltac_error *err);
/* Copies the ID or name of the container that a cgroup lies in, if it does, by the names that
 * runtimes give. */
bool cgroup_container(const char *path, char container[NAME_MAX + 1]);

#endif
