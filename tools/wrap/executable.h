/*
 * What exec will run, and whether wrap's library can go into that. Both the command and the library
 * are built with this, so it needs only libc.
 */
#ifndef WRAP_EXECUTABLE_H
#define WRAP_EXECUTABLE_H

#include <limits.h>
#include <stdbool.h>

/*
 * Sets `path` to the file that the kernel will map: for a script, its interpreter. With `search`,
 * the name is looked up in PATH as by execvp. False if there is no such file.
 */
bool executable_find(const char *name, bool search, char path[PATH_MAX]);

/*
 * True for a program that is static, set-ID, or for another machine or C library. It would pass
 * LD_PRELOAD on to its children, or fail on it.
 */
bool executable_refuses_preload(const char *path);

#endif
