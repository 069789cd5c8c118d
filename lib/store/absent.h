/*
 * A negative cache: which blobs a server did not have, and when. It also holds when each server
 * last had one. The cache is the store's file `absent`, which has a fixed size and is shared by
 * all processes without a lock: a race or a full table can only make one forget. A struct absent
 * owns its descriptor.
 */
#ifndef STORE_ABSENT_H
#define STORE_ABSENT_H

#include "store/store.h"

struct absent {
	const struct store *store;
	int spare_fd; /* a memfd, which serves this run if the store cannot */
};

void absent_open(struct absent *absent, const struct store *store);
void absent_close(struct absent *absent);

/* `question` is a hash of all that decides the answer. Any thread may call these. */
bool absent_has(const struct absent *absent, uint64_t question, uint64_t max_seconds);
void absent_add(const struct absent *absent, uint64_t question);

#endif
