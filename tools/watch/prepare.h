/*
 * All that is done for one request before the pins are touched: opening the file, having
 * it read, finding, fetching or compiling its blob, checking that, and lowering it. Any
 * of it can block or take long, so it runs in a process of its own.
 */
#ifndef WATCH_PREPARE_H
#define WATCH_PREPARE_H

#include "load/inode_entry.h"
#include "store/target.h"
#include "watch/fetcher.h"
#include "watch/request.h"

/* It borrows what it points to. */
struct preparation {
	const struct loader *loader;
	struct store *store;
	struct inode_probe *probe;
	const struct fetcher *fetcher;
	bool may_wait; /* for a server */
	const char *real_pin_dir;
	struct compile_options compile;
	unsigned int cpu_seconds;
	uint64_t max_saved_bytes; /* of one blob */
};

enum outcome {
	OUTCOME_FAILED,	     /* `err` says why */
	OUTCOME_DEFERRED,    /* the same, but the cause may pass while the file stays as it is */
	OUTCOME_INTERRUPTED, /* the same, and the cause is a time-out or a signal from outside */
	OUTCOME_GONE,	     /* the same: the file was not found, or kept changing */
	OUTCOME_IGNORED,     /* it is no ELF file */
	OUTCOME_MUST_WAIT,   /* there is a server to ask, for which this job may not wait */
	OUTCOME_READY,
};

/* A plain value, which is passed between processes. */
struct prepared {
	enum outcome outcome;
	struct deltac_error err;
	struct inode_id id;
	struct deltac_btrfs_offsets btrfs;
	char path[PATH_MAX];
	struct deltac_inode entry;   /* its cookie is the file's owner */
	struct deltac_error warning; /* has a code if an interpreter's frames cannot be read */
	uint64_t earlier_check;	     /* of the inode's entry before the file was read, or 0 */
	enum trust trust;
	struct table_origin loaded_origin; /* of the table that was loaded under its ID, or zeros */

	bool has_table;		 /* else the loaded one will do, or none can be loaded */
	struct loaded_file file; /* without a table, only its author is set */
	uint32_t chunks;
	uint64_t table_bytes;

	bool was_compiled;
	struct remote_counts fetches;
	uint64_t saved_bytes; /* by how much the cache has grown */
	struct deltac_error save_err;
};

/* The result's id is set beforehand. The caller frees `table`, in which its bytes are. */
void prepare_request(const struct preparation *how, const struct request *request,
		     struct prepared *result, struct lowered *table);

#endif
