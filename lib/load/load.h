/*
 * Loads a list of files: finds or compiles their blobs on all cores, and passes them
 * to the loader in order. A run owns its items, and borrows the loader and the store.
 */
#ifndef LOAD_LOAD_H
#define LOAD_LOAD_H

#include "load/inode_batch.h"
#include "process/space.h"

enum origin {
	ORIGIN_NAMED,
	ORIGIN_FOLDER, /* found in a folder that was named */
	ORIGIN_PROCESS,
	ORIGIN_VDSO,
	/* Those of a bare `load`, which nobody named. */
	ORIGIN_STORE,
	ORIGIN_SIDECAR,
	ORIGIN_LISTED, /* an ELF file on the store's list of paths, which has no blob yet */
};

static inline bool origin_is_scan(enum origin origin)
{
	return origin >= ORIGIN_STORE;
}

struct load_item {
	char *path; /* owned */
	enum origin origin;
	struct object *object; /* with ORIGIN_PROCESS; its loaded_key is set once it is loaded */

	/* The results. */
	struct load_job *job; /* until it is reported */
	bool skipped;	      /* not for loading, which is no failure; job->err says why */
	bool is_loaded;
	uint64_t key;
};

struct load_run {
	struct loader *loader;
	struct store *store;
	struct target_options target;
	VEC(struct load_item) items;
	/* Called for each item in order, one call at a time. Optional. */
	void (*report)(void *context, const struct load_item *item);
	void *context;
	struct inode_batch inodes; /* the caller starts it, if it wants the inodes entered */

	size_t left_out;      /* blobs of files that were unloaded by name */
	size_t for_elsewhere; /* kept blobs whose files are not known on this host */
	size_t reported;
	bool lacked_memory;
};

void load_run_free(struct load_run *run);

bool load_add(struct load_run *run, const char *path, enum origin origin, struct deltac_error *err);
/* The store, the files on its list and every sidecar, but for what was unloaded by name. */
bool load_add_everything(struct load_run *run, struct deltac_error *err);
/* Each file that is mapped there, unless another space has added it. The objects must last. */
bool load_add_space(struct load_run *run, const struct space *space, struct deltac_error *err);

bool load_run(struct load_run *run, struct deltac_error *err);

#endif
