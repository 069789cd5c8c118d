/*
 * A negative cache: which blobs a server did not have, and when. It also holds when each server
 * last had one. The cache is the store's file `absent`, which has a fixed size and is shared by
 * all processes without a lock: a race or a full table can only make one forget. It owns its
 * descriptor.
 */
#ifndef REMOTE_NEGATIVE_CACHE_H
#define REMOTE_NEGATIVE_CACHE_H

#include "base/file.h"

struct negative_cache {
	const char *dir; /* borrowed; "" if there is none */
	int spare_fd;	 /* a memfd, which serves this run if the store cannot */
};

void negative_cache_open(struct negative_cache *cache, const char *dir);
void negative_cache_close(struct negative_cache *cache);

/* `key` is a hash of all that decides the answer. Any thread may call these. */
bool negative_cache_has(const struct negative_cache *cache, uint64_t key, uint64_t max_seconds);
void negative_cache_add(const struct negative_cache *cache, uint64_t key);

#endif
