/* Formatting paths, and checking where they lead. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include "base/util.h"

/* Like snprintf into a buffer of PATH_MAX bytes. False, with ENAMETOOLONG, if it does not fit. */
bool path_format(char *path, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * True if the path resolves without a procfs magic link, such as /proc/self/fd/1. Always false
 * before Linux 5.6, which has no openat2 to tell.
 */
bool path_resolves_plainly(const char *path);

/* What follows the folder in the path, from its slash on; or NULL if the path is elsewhere. */
const char *path_below(const char *path, const char *folder);
/* True if the path is the folder or is below it, with symlinks resolved. Both must exist. */
bool path_lies_under(const char *path, const char *folder);

#endif
