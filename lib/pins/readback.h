/* A file's rules as the kernel's maps have them. */
#ifndef PINS_READBACK_H
#define PINS_READBACK_H

#include "deltas/blob.h"
#include "pins/registry.h"

/* Fails unless this very file is loaded. */
bool find_loaded(const struct registry *registry, const struct identity *identity,
		 struct loaded_file *file, struct deltac_error *err);

/* Initialises the table, which the caller frees in any case. */
bool read_back(const struct registry *registry, const struct loaded_file *file, struct table *table,
	       struct deltac_error *err);

#endif
