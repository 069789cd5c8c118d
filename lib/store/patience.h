/*
 * Bounds the time that one server may cost. Each request has a short time for free, and what it
 * takes beyond that is owed until quick answers make up for it. A server that fails or owes too
 * much is left alone. Any thread may make attempts. Times are those of CLOCK_MONOTONIC.
 */
#ifndef STORE_PATIENCE_H
#define STORE_PATIENCE_H

#include <pthread.h>

#include "base/util.h"

struct patience {
	uint64_t max_owed_ns;
	bool tries_again; /* after pauses that grow; else one failure is the end */

	pthread_mutex_t lock; /* guards the fields below */
	uint64_t owed_ns;
	uint64_t counted_ns; /* waits up to this time are in owed_ns */
	uint64_t resume_ns;  /* when the pause ends; 0 while the server works */
	unsigned int pauses; /* since it last worked well */
};

void patience_init(struct patience *patience, uint64_t max_owed_ns, bool tries_again);
/* True while the server is being left alone. */
bool patience_is_pausing(struct patience *patience);

/* One request. */
struct attempt {
	struct patience *patience;
	uint64_t started_ns, timeout_ns;
	bool is_retry; /* the only request after a pause */
};

/* False if the server is being left alone. */
bool attempt_begin(struct attempt *attempt, struct patience *patience);
/* True if another request has failed meanwhile, so that this one need not go on. */
bool attempt_is_in_vain(const struct attempt *attempt);

void attempt_succeed(const struct attempt *attempt);
/* Returns true for the first failure since the server last worked well. */
bool attempt_fail(const struct attempt *attempt);

#endif
