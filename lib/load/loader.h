/*
 * Puts files' tables into the maps, in batches. The caller owns each struct load_job,
 * and the loader owns the registry. The pins are locked only while a batch is written,
 * never while files are read or compiled. A job is "settled" once it has an outcome.
 */
#ifndef LOAD_LOADER_H
#define LOAD_LOADER_H

#include "deltas/blob.h"
#include "pins/inodes.h"

enum load_outcome {
	LOAD_PENDING,
	LOAD_ADDED,
	LOAD_REPLACED,
	LOAD_KEPT, /* it was there already, from a blob at least as good */
	LOAD_FAILED,
};

struct load_job {
	struct loaded_file file;
	const struct arch *arch;
	struct lowered lowered;
	enum load_outcome outcome;
	struct deltac_error err; /* with LOAD_FAILED */
	/* For a caller that has compared the job with what is loaded, under the same lock. */
	bool is_forced;	  /* it replaces whatever has its ID */
	bool stays_whole; /* the old record is as true of the new table, should we die in between */

	/* For the loader's own use. */
	const struct layout *layout;
	bool replaces, had_table, drops_inodes;
	uint16_t *slots;
	int inner_fd;
};

struct loader {
	struct registry registry;
	/* As of the last refresh. Any thread may read these two while another adds jobs. */
	const struct layout *layout;
	loaded_vec known;
	bool no_infer; /* set by the caller: a table with inferred rules counts as the worse one */

	size_t used[MAP_ROLES];
	VEC(struct load_job *) waiting; /* added, and not yet compared with the pins */
	VEC(struct load_job *) queue;	/* with room reserved, while the lock is held */
	size_t waiting_bytes, waiting_max;
	inode_vec dropped; /* entries whose table was replaced by one that may not serve them */
};

/* A zeroed loader may be closed, and one that failed to open. */
bool loader_open(struct loader *loader, const struct pins_options *options, enum pins_access access,
		 struct deltac_error *err);
void loader_close(struct loader *loader);

/* Reads the list of loaded files again. Given an arch, creates the maps if there are none. */
bool loader_refresh(struct loader *loader, const struct arch *arch, struct deltac_error *err);

/*
 * A job goes through these three in turn, unless one settles its outcome. Any
 * thread may call the first two. A table that is not of a trusted author gives way to one
 * that is, and is replaced by no other author's. What `watch` has loaded gives way to any.
 */
void loader_describe(const struct loader *loader, struct load_job *job,
		     const struct blob_info *info, const char *path);
void loader_lower(const struct loader *loader, struct load_job *job, const struct blob *blob);
/* The job must live until it is settled, here or by a later call. */
void loader_add(struct loader *loader, struct load_job *job);

/* Settles every job that is still pending. */
void loader_flush(struct loader *loader);

/* Settles these jobs at once, for a caller that holds the lock and keeps `used` up to date. */
void loader_write(struct loader *loader, struct load_job *const *jobs, size_t count);

/* All of the above for one blob. Refresh the loader before it is used in another way. */
bool loader_load_blob(struct loader *loader, const struct blob *blob, const char *path,
		      struct deltac_error *err);

#endif
