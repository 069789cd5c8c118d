/*
 * ELF images inside other files, as in an APK or a single-file bundle. Such an image is a struct
 * file with a `base`, and has a path of the form OUTER!0xBASE, which file_open accepts.
 */
#ifndef BASE_EMBEDDED_H
#define BASE_EMBEDDED_H

#include "base/file.h"

/* How far an image's header may lie before its mapped code. */
#define EMBEDDED_SEARCH_BYTES (128U << 20)

/* The length of the outer file's path. It sets *base, to 0 if the path is not of that form. */
size_t embedded_split_path(const char *path, uint64_t *base);
/* The reverse, into a buffer of PATH_MAX bytes. */
bool embedded_join_path(char *path, const char *outer, size_t length, uint64_t base);

/* Narrows a whole file to the image whose header is at `base`. False if there is none. */
bool embedded_narrow(struct file *file, uint64_t base);
/* The same, for the nearest image that has code in the page at file_off or after it. */
bool embedded_find(struct file *file, uint64_t file_off);

#endif
