/* Drops the rules of files that no longer exist, from the maps and from the store. */
#ifndef MAPS_GC_H
#define MAPS_GC_H

#include "maps/registry.h"
#include "store/store.h"

struct gc_options {
	bool dry_run;
	unsigned int threads;
	/* Told of each file that goes; blob_path is NULL for one in the maps. */
	void (*report)(void *context, uint64_t key, const char *name, const char *blob_path);
	void *context;
};

/*
 * A file exists while it is at a path that the pins, the store or a sidecar
 * gives for it, or while a running process maps it.
 */
bool gc_run(struct registry *registry, struct store *store, const struct gc_options *options,
	    struct deltac_error *err);

#endif
