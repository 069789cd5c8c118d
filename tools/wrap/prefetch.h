/*
 * A thread of `deltac wrap` that gets files into the pins before they run, so that their first
 * walks have rules. It never writes to the pins: it maps a file as code, which any watcher sees,
 * and waits until the file has been entered or refused.
 */
#ifndef WRAP_PREFETCH_H
#define WRAP_PREFETCH_H

#include "load/inode_probe.h"
#include "wrap/shared.h"

struct prefetcher {
	struct wrap_shared *shared;
	struct pins pins;
	struct inode_probe probe;
	string_vec
		backlog;   /* paths; the last few are loaded first, and the rest between requests */
	bool has_given_up; /* waiting, since the watcher did not act */
};

/*
 * The thread takes over the backlog, and runs until the process ends, so `prefetcher` must last as
 * long. It announces WRAP_READY once the watcher is ready, and then serves shared->requests.
 */
bool prefetcher_start(struct prefetcher *prefetcher, const char *pin_dir, struct deltac_error *err);

#endif
