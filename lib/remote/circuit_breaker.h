/*
 * A circuit breaker: stops asking a server once it has failed or has cost too much time. What a
 * request takes beyond 200 ms adds to the server's delay, and quicker answers reduce that. Any
 * thread may make attempts. Times are those of CLOCK_MONOTONIC.
 */
#ifndef REMOTE_CIRCUIT_BREAKER_H
#define REMOTE_CIRCUIT_BREAKER_H

#include <pthread.h>

#include "base/util.h"

struct circuit_breaker {
	uint64_t max_delay_ns;
	bool tries_again; /* after pauses that grow; else one failure is the end */

	pthread_mutex_t lock; /* guards the fields below */
	uint64_t delay_ns;
	uint64_t counted_ns; /* waits up to this time are in delay_ns */
	uint64_t resume_ns;  /* when the pause ends; 0 while the server works */
	unsigned int pauses; /* since it last worked well */
};

void breaker_init(struct circuit_breaker *breaker, uint64_t max_delay_ns, bool tries_again);
/* True while the server is being left alone. */
bool breaker_is_open(struct circuit_breaker *breaker);

/* One request. */
struct attempt {
	struct circuit_breaker *breaker;
	uint64_t started_ns, timeout_ns;
	bool is_retry; /* the only request after a pause */
};

/* False if the server is being left alone. */
bool attempt_begin(struct attempt *attempt, struct circuit_breaker *breaker);
/* True if another request has failed meanwhile, so that this one need not go on. */
bool attempt_is_cancelled(const struct attempt *attempt);

void attempt_succeed(const struct attempt *attempt);
/* Returns true for the first failure since the server last worked well. */
bool attempt_fail(const struct attempt *attempt);

#endif
