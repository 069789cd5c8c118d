/*
 * Fetches blobs from the folders that DELTAC_URLS lists. Any thread may fetch.
 *
 * No failure reaches the caller, who compiles the file instead. It costs one warning.
 */
#ifndef REMOTE_REMOTE_H
#define REMOTE_REMOTE_H

#include "blobfile/stored.h"

/* True if DELTAC_URLS names anything. */
bool remote_is_configured(void);

/*
 * NULL unless DELTAC_URLS names anything. The negative cache lies in cache_dir, which is borrowed
 * and may be "". A daemon passes the most that DELTAC_TIMEOUT may be, and goes back to a server
 * that has failed. Other callers pass 0.
 */
struct remote *remote_open(const char *cache_dir, uint64_t daemon_limit_ns, warning_sink *warn);
void remote_close(struct remote *remote);

/* A plain value. */
struct wanted_blob {
	const struct arch *arch;
	struct identity identity; /* with the code digest */
	uint64_t file_bytes;
	unsigned int sources; /* the SOURCE_BITs that compiling here would give */
};

/* How many servers gave which answer. */
struct remote_counts {
	uint32_t fetched;
	uint32_t absent; /* they had no blob, or none good enough */
	uint32_t failed;
};

/* It starts zeroed, and owns its blob until fetched_free. */
struct fetched {
	struct stored stored;
	struct blob blob;
	struct remote_counts counts;
};

void fetched_free(struct fetched *fetched);

/* False if remote_fetch would fail at once: each server is down, or has lately lacked the blob. */
bool remote_would_ask(struct remote *remote, const struct wanted_blob *wanted);

/*
 * Returns true with a blob that is checked in full, belongs to the file, and is as good as
 * compiling it. After false, fetched->blob may hold a weaker one that has rows from a debug file.
 */
bool remote_fetch(struct remote *remote, const struct wanted_blob *wanted, struct fetched *fetched);

/* How many blobs have been fetched so far. `remote` may be NULL. */
size_t remote_total(const struct remote *remote);

#endif
