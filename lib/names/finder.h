/* Finds the ELF file that has a file ID, from all that this host has recorded of it. */
#ifndef NAMES_FINDER_H
#define NAMES_FINDER_H

#include "pins/options.h"
#include "process/objects.h"

/* It borrows what it points to. Set the first four fields, and zero the rest. */
struct finder {
	struct store *store;
	struct pins_options pins; /* with neither folder nor layout, the default ones are asked */
	struct debuginfod *servers;
	warning_sink *warn;

	VEC(int) files_fds; /* the pins' records of loaded files, for finder_ask_pins */
	uint64_t opened_ns;
};

void finder_close(struct finder *finder);

struct found {
	char path[PATH_MAX]; /* which the file borrows */
	struct identity identity;
};

/*
 * Two files can have one ID. The one that counts is `given`, unless that is NULL; else the one
 * in the pins, from which traces come; else the store's, unless that knows of two.
 *
 * It tries the paths of the given file, the pins, the store and the sidecars; the vDSO; the
 * files that processes map, which may be deleted or in containers; and debuginfod, by the build
 * ID in its blob.
 */
bool find_file_by_id(const struct finder *finder, uint64_t key, const struct object *given,
		     struct file *file, struct found *found, struct deltac_error *err);

/* Quickly gives the identity of the file that the pins hold under a key. False if there is none. */
bool finder_ask_pins(struct finder *finder, uint64_t key, struct identity *identity);

#endif
