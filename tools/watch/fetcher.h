/*
 * The process that asks the servers of DELTAC_URLS for the watcher's jobs. A job lives for one
 * file, and a TLS handshake costs more than compiling most files, so connections are kept here.
 * That also keeps libcurl away from the pins and the watcher's capabilities. It sees no ELF file.
 */
#ifndef WATCH_FETCHER_H
#define WATCH_FETCHER_H

#include "remote/remote.h"
#include "store/store.h"

/* Jobs inherit it. */
struct fetcher {
	int fd;		   /* the socket for questions; -1 without DELTAC_URLS */
	uint64_t limit_ns; /* a job waits no longer for an answer; 0 without DELTAC_URLS */
};

/*
 * Call it before anything is opened that the fetcher must not inherit. `time_limit_ns` is that of
 * a job. A fetcher that dies is replaced, and the last ends with the watcher.
 */
bool fetcher_start(struct fetcher *fetcher, struct store *store, uint64_t time_limit_ns,
		   struct deltac_error *err);

enum fetch_result {
	FETCH_NOTHING,
	FETCH_BLOB,
	FETCH_WOULD_WAIT, /* there is a server to ask, but `may_wait` was false */
};

/* With FETCH_BLOB, `bytes` has an encoded blob, which the caller checks again. */
enum fetch_result fetcher_ask(const struct fetcher *fetcher, const struct wanted_blob *wanted,
			      bool may_wait, byte_vec *bytes, struct remote_counts *counts);

#endif
