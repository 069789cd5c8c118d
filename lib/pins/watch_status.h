/*
 * What `deltac watch` leaves in the folder of pins for `list` and for its own successor:
 * a lock that it holds for as long as it lives, and a map with its settings and the
 * files that it could not load.
 */
#ifndef PINS_WATCH_STATUS_H
#define PINS_WATCH_STATUS_H

#include <deltac/inodes.h>

#include "pins/pins.h"

#define MAX_REFUSALS (WATCH_RECORDS - 1)

/* When the watcher tries a file again, if it has not changed. A new watcher tries all at once. */
enum retry_policy {
	RETRY_ON_DEMAND,  /* when it is mapped or missed, after a pause: it may find room later */
	RETRY_NEVER,	  /* the cause lies in the file */
	RETRY_BY_TIMER,	  /* after a pause, even unasked: its job stalled or was killed */
	RETRY_WHEN_FOUND, /* when it is mapped or missed: the next process may lead to it */
};

/* Why an inode has no rules in the pins. */
struct refusal {
	uint64_t time_ns; /* CLOCK_MONOTONIC; first, since it is the key for sorting */
	struct deltac_inode_key key;
	struct deltac_inode_state state;
	uint32_t tries;
	uint32_t policy; /* enum retry_policy */
	char cause[256], path[600];
};

typedef VEC(struct refusal) refusal_vec;

struct watcher_record {
	uint64_t max_bytes;
	uint32_t pid; /* in its own PID namespace */
};

/* For a watcher, which keeps the lock's descriptor. Fails if another one is alive. */
bool watch_status_claim(int *lock_fd, const struct pins *pins, const struct watcher_record *watcher,
			struct deltac_error *err);

bool refusal_find(const struct pins *pins, const struct deltac_inode_key *key,
		  struct refusal *refusal);
/* If the map is full, the oldest makes room, and first of all a file that was not found. */
void refusal_put(const struct pins *pins, const struct refusal *refusal);
void refusal_remove(const struct pins *pins, const struct deltac_inode_key *key);

/* What `list` shows. A zeroed value may be freed. */
struct watch_report {
	bool is_alive;
	struct watcher_record watcher;
	refusal_vec refusals; /* oldest first */
};

bool watch_status_read(const struct pins *pins, struct watch_report *report,
		       struct deltac_error *err);

#endif
