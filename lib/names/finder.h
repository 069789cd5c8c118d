/* Finds the ELF file that has a file ID, from all that this host has recorded of it. */
#ifndef NAMES_FINDER_H
#define NAMES_FINDER_H

#include "pins/options.h"
#include "process/objects.h"

/* It borrows what it points to. */
struct finder {
	struct store *store;
	struct pins_options pins; /* with neither folder nor layout, the default ones are asked */
	struct debuginfod *servers;
	warning_sink *warn;
};

/*
 * Tries the given path, unless it is NULL; those in the store, the sidecars and the pins; the
 * vDSO; the files that processes map, which may be deleted or in containers; and debuginfod, by
 * the build ID in its blob.
 * `path`, of PATH_MAX bytes, gets the file's name, and the file borrows it.
 */
bool find_file_by_id(const struct finder *finder, uint64_t key, const char *given,
		     struct file *file, char *path, struct deltac_error *err);

#endif
