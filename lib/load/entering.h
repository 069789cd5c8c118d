/*
 * The part of a load that enters files' inodes into native pins. Records are gathered
 * while files are read, on any thread, and written under one lock once their tables
 * are loaded. A file that cannot be entered is loaded all the same, and is counted.
 */
#ifndef LOAD_ENTERING_H
#define LOAD_ENTERING_H

#include "load/inode_entry.h"
#include "pins/inodes.h"

/* A zeroed value enters nothing, and may be freed. */
struct entering {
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
void entering_start(struct entering *entering, const struct pins *pins, const struct map *private,
		    warning_sink *warn);
void entering_free(struct entering *entering);

/* The inode of a file that is about to be read. */
struct ticket {
	bool is_wanted;
	struct inode_id id;
	struct deltac_error err; /* if there is no id; it matters only if the file is a program */
};

struct ticket entering_begin(struct entering *entering, const struct file *file,
			     uint32_t page_offset);
/*
 * `origin` is that of the file's own table. With may_reuse, an entry that the pins have for the
 * unchanged inode spares reading the code.
 */
void entering_finish(struct entering *entering, const struct ticket *ticket, struct input *input,
		     const char *path, const struct table_origin *origin, bool may_reuse);
/* Both steps, for a file that is not open. One that is missing or no program is passed over. */
void entering_add_path(struct entering *entering, const char *path);

/* Writes the records whose files are loaded, and the vDSO. Warns once of all failures. */
void entering_write(struct entering *entering, struct loader *loader,
		    const struct compile_options *options);

#endif
