/*
 * A folder of pinned maps on a bpffs: creating, opening and destroying the maps as a
 * set. A struct pins owns the descriptors of the maps and of the folder's lock.
 * registry.h deals with what the maps hold.
 */
#ifndef PINS_PINS_H
#define PINS_PINS_H

#include <limits.h>
#include <sys/types.h>

#include "fileid/fileid.h"
#include "layout/layout.h"
#include "pins/options.h"

enum pins_access {
	PINS_READ,    /* locks and repairs if the user has the right; else only reads */
	PINS_CHANGE,  /* locks if the folder is there */
	PINS_CREATE,  /* makes the folder if need be; pins_create makes the maps */
	PINS_PRIVATE, /* maps without pins, which end with the process */
};

enum loaded_flag {
	LOADED_BY_WATCH = 1,  /* so it may be evicted, and gives way to a load by hand */
	LOADED_UNTRUSTED = 2, /* by `watch`, for a file that not only root can write */
	LOADED_CONTAINED = 4, /* by `watch`, for a file of root's in a container */
	LOADED_SHARED = 8,    /* it serves a file of another author, which has the same rules */
};

/* See pins/origin.h. */
struct table_origin {
	uint64_t author;
	uint8_t hash[32]; /* of the rules; zeros for a trusted author, or while they are not known
			   */
};

/*
 * The value of MAP_FILES: the only record of what is loaded. Pins that OpenTelemetry's agent
 * holds outlive an upgrade, so the size and the offsets up to `path` must stay.
 */
struct loaded_file {
	uint64_t key;
	uint64_t digest, code_digest;
	struct file_id id;
	uint64_t inner_bytes; /* of kernel memory; 0: it has no inner map */
	uint32_t rows, pages;
	uint32_t rank; /* blob_rank, or 0 if it rests on a container's sidecar or debug file */
	uint16_t revision;
	uint8_t sources;
	uint8_t outer;
	uint8_t is_whole; /* else it is being loaded or unloaded, or its loader died */
	uint8_t path_is_cut;
	char path[838];
	struct table_origin origin;
	uint8_t flags; /* enum loaded_flag */
};

_Static_assert(sizeof(struct loaded_file) == 952, "with its hash element it fits in 1 KiB");

/* The value of MAP_INODE_PATHS. As in an entry, the file comes first, for the sweep. */
struct inode_path {
	uint64_t file;
	char path[920];
};

/* For pins/watch_status.h. */
#define WATCH_RECORDS 256
#define WATCH_RECORD_BYTES 936
#define WATCH_LOCK_NAME "deltac_watch_lock"

struct pins {
	char dir[PATH_MAX];	     /* "": private maps */
	struct pins_options options; /* without its dir */
	enum pins_access access;
	const struct layout *layout;
	const struct arch *arch; /* NULL: there are no maps yet */
	bool is_outdated;	 /* or only those of an older version, which pins_create replaces */
	bool is_locked;
	int lock_fd;
	struct map maps[MAP_ROLES]; /* those that the pins lack have no name */
};

/* A zeroed value may be closed, and one that failed to open. Errors do not name pins->dir. */
bool pins_open(struct pins *pins, const struct pins_options *options, enum pins_access access,
	       struct deltac_error *err);
void pins_close(struct pins *pins);
/* Lets other commands go on. The maps stay open, and may change. */
void pins_unlock(struct pins *pins);

/* The name of an option, such as --max-files, that the existing pins contradict; or NULL. */
const char *pins_unmet_option(const struct pins *pins);

/* Gives existing pins the mode and group of the options, if these have any. */
bool pins_update_access(const struct pins *pins, struct deltac_error *err);

/* Adopts the maps that a consumer has pinned there, and makes the others. */
bool pins_create(struct pins *pins, const struct arch *arch, struct deltac_error *err);
/* Removes the pins, the lock and, if nothing else is in it, the folder. */
bool pins_destroy(struct pins *pins, struct deltac_error *err);

/* Adds the maps from MAP_INODES to MAP_INODE_PATHS to those of the native layout. */
void pins_describe_trace_maps(struct map maps[MAP_ROLES]);
/* Can libbpf reuse them for deltac/trace.bpf.h? If not, the error gives the remedy. */
bool pins_serve_traces(const struct pins *pins, struct deltac_error *err);

static inline bool pins_have(const struct pins *pins, enum map_role role)
{
	return pins->maps[role].name[0];
}

#endif
