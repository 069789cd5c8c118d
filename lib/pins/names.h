/* The names of interpreted functions, which deltac_trace has left in the pins. */
#ifndef PINS_NAMES_H
#define PINS_NAMES_H

#include <deltac/runtime.h>

#include "pins/pins.h"

/* Opens the map by itself, so that no lock is taken. Without a folder, that of `native`. */
bool names_open(int *fd, const struct pins_options *options, struct deltac_error *err);
/* False if the key was never there, or has given way to another. */
bool names_find(int fd, uint64_t key, struct deltac_name *name);

#endif
