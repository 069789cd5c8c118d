/* The names of interpreted functions, which deltac_trace has left in the pins. */
#ifndef PINS_NAMES_H
#define PINS_NAMES_H

#include <deltac/runtime.h>

#include "pins/pins.h"

/* Maps it by itself, so that no lock is taken. Without a folder, that of `native`. */
bool names_open(struct array_view *view, const struct pins_options *options,
		struct deltac_error *err);
/* False if the key was never there, or has given way to others. The view may be zeroed. */
bool names_find(const struct array_view *view, uint64_t key, struct deltac_name *name);

#endif
