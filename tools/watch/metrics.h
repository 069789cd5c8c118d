/* The watcher's figures, and their file in Prometheus's text format. A plain value. */
#ifndef WATCH_METRICS_H
#define WATCH_METRICS_H

#include "base/error.h"

#define LATENCY_BUCKETS 10

struct metrics {
	uint64_t up, heartbeat_seconds;
	uint64_t files, inodes, bytes, max_bytes, store_bytes, waiting;
	uint64_t mmap_events, misses, loads, compiles, evictions, failures, lost;
	uint64_t fetches, fetches_absent, fetches_failed;
	/* From a miss until its file was loaded. */
	uint64_t latency_counts[LATENCY_BUCKETS + 1], latency_sum_ns;
};

void metrics_add_latency(struct metrics *metrics, uint64_t ns);
/* Replaces the file atomically, so that a scraper never sees half of it. */
bool metrics_write(const struct metrics *metrics, const char *path, struct deltac_error *err);

#endif
