/*
 * The part of a load that enters files' inodes into native pins. Records are gathered
 * while files are read, on any thread, and written under one lock once their tables
 * are loaded. A file that cannot be entered is loaded all the same, and is counted.
 */
#ifndef LOAD_INODE_BATCH_H
#define LOAD_INODE_BATCH_H

#include "load/inode_entry.h"
#include "pins/inodes.h"

/* A zeroed value enters nothing, and may be freed. */
struct inode_batch {
	bool is_on;
	warning_sink *warn;
	const struct map *private; /* the map to write to, if it is not the pinned one */
	struct map inodes;	   /* our own descriptor, since the loader reopens its pins */
	struct inode_probe probe;
	pthread_mutex_t lock; /* guards the fields below */
	inode_vec records;
	size_t failures;
	struct deltac_error first_failure; /* with the file's path */
};

/* Turns it on if there is a private map or the pins are native, unless they are for another
 * machine. */
void inode_batch_start(struct inode_batch *batch, const struct pins *pins,
		       const struct map *private, warning_sink *warn);
void inode_batch_free(struct inode_batch *batch);

/* The inode of a file that is about to be read. */
struct inode_snapshot {
	bool is_wanted;
	struct inode_id id;
	struct deltac_error err; /* if there is no id; it matters only if the file is a program */
};

struct inode_snapshot inode_batch_snapshot(struct inode_batch *batch, const struct file *file,
					   uint32_t page_offset);
/*
 * `origin` is that of the file's own table, and the entry gets the digests that `blob` has. With
 * may_reuse, an entry that the pins have for the
 * unchanged inode spares reading the code.
 */
void inode_batch_add(struct inode_batch *batch, const struct inode_snapshot *snapshot,
		     struct input *input, const char *path, const struct table_origin *origin,
		     const struct identity *blob, bool may_reuse);
/* Both steps, for a file that is not open. One that is missing or no program is passed over. */
void inode_batch_add_path(struct inode_batch *batch, const char *path, const struct identity *blob);

/* Writes the records whose files are loaded, and the vDSO. Warns once of all failures. */
void inode_batch_write(struct inode_batch *batch, struct loader *loader,
		       const struct compile_options *options);

#endif
