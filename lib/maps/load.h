/* Loads many files at once: finds or compiles their blobs on all cores, and feeds the loader. */
#ifndef MAPS_LOAD_H
#define MAPS_LOAD_H

#include "maps/loader.h"
#include "maps/trie.h"
#include "process/process.h"
#include "store/target.h"

enum origin {
	ORIGIN_NAMED,
	ORIGIN_FOLDER, /* found in a folder that was named */
	ORIGIN_STORE,
	ORIGIN_SIDECAR,
	ORIGIN_PROCESS,
	ORIGIN_VDSO,
};

struct load_item {
	char *path; /* owned */
	enum origin origin;
	const struct mapping *mapping; /* the first of its file, with ORIGIN_PROCESS */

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

	const struct process *process;
	bool has_own_root;
	sidecar_vec own_sidecars;
	size_t reported;
	bool lacked_memory;
};

void load_run_free(struct load_run *run);

bool load_add(struct load_run *run, const char *path, enum origin origin, struct deltac_error *err);
/* Every blob in the store, and every sidecar. */
bool load_add_everything(struct load_run *run, struct deltac_error *err);
/* Each file that it has mapped. At most one process, which must outlive the run. */
bool load_add_process(struct load_run *run, const struct process *process,
		      struct deltac_error *err);

/* After the run: where the process has those of its files that are loaded. */
bool load_placements(const struct load_run *run, placement_vec *placements,
		     struct deltac_error *err);

bool load_run(struct load_run *run, struct deltac_error *err);

#endif
