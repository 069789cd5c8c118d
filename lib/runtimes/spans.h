/* Finds the thread-local pointers by which a tracing library tells of a thread's current span. */
#ifndef RUNTIMES_SPANS_H
#define RUNTIMES_SPANS_H

#include <deltac/runtime.h>

#include "elf/image.h"

/* Leaves as they are those that the file lacks. */
void spans_find(const struct image *image, struct deltac_tls spans[DELTAC_CONVENTIONS]);

#endif
