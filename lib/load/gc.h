/*
 * Finds the loaded files and stored blobs whose ELF files no longer exist. A file
 * exists while it is at a path that the pins, the store or a sidecar gives for it,
 * or while a running process maps it. The caller does the removing.
 */
#ifndef LOAD_GC_H
#define LOAD_GC_H

#include "store/store.h"

/* A file whose rules are loaded, or a blob in the store. */
struct gc_candidate {
	uint64_t key;
	struct identity identity;
	const char *name;      /* for a loaded file, the path that it was loaded by */
	const char *blob_path; /* NULL for a loaded file */
	bool exists;	       /* if the caller sets it, it stays set */
	bool name_is_cut;
};

/* A zeroed value may be freed. */
struct gc {
	struct store *store;
	VEC(struct gc_candidate) candidates; /* the caller adds the loaded files */
	string_vec names, blobs;	     /* what the candidates point to */
	struct path_list permanent;	     /* see store/permanent.h */
	size_t stale_inodes;		     /* the caller's count, for its report */
};

void gc_free(struct gc *gc);

/* Adds the store's blobs, sorts the candidates by key, and sets `exists`. Changes nothing. */
bool gc_survey(struct gc *gc, unsigned int threads, struct deltac_error *err);

#endif
