/* Tells a walk how to find a thread-local variable of a file. */
#ifndef RUNTIMES_TLS_H
#define RUNTIMES_TLS_H

#include <deltac/internal/runtimes/tls.h>

#include "elf/image.h"

/* Is the file linked with musl, and not with glibc? */
bool image_uses_musl(const struct image *image);

/*
 * `offset` is the variable's in the file's TLS segment, which is its symbol's value. False if the
 * file has no such variable, or is a library with no relocation that leads to that segment.
 */
bool tls_locate(const struct image *image, uint64_t offset, struct deltac_tls *tls);
/* For a program that uses a library's variable. */
bool tls_locate_import(const struct image *image, const char *name, struct deltac_tls *tls);

#endif
