/* Reads a loaded file's rules back from the kernel, as an unwinder would find them. */
#ifndef PINS_READBACK_H
#define PINS_READBACK_H

#include "deltas/blob.h"
#include "pins/registry.h"

/* Fails if the ID is not loaded, or is loaded for another file whose digests differ. */
bool find_loaded(const struct registry *registry, const struct identity *identity,
		 struct loaded_file *file, struct deltac_error *err);

/* Initialises the table, which the caller frees in any case. */
bool read_back(const struct registry *registry, const struct loaded_file *file, struct table *table,
	       struct deltac_error *err);

#endif
