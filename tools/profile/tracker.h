/* Follows the mappings of processes, and keeps the kernel's copy of them up to date. */
#ifndef PROFILE_TRACKER_H
#define PROFILE_TRACKER_H

#include "load/bind.h"
#include "process/space.h"
#include "profile/events.h"

#define REMAPS_KEPT 8

/* Addresses that got another meaning, and the cookie that the process had until then. */
struct remap {
	struct range range;
	uint32_t old_cookie;
};

struct tracked {
	uint64_t pid; /* first, since it is the search key */
	struct space space;
	bool is_known;	/* else its mappings must be read from /proc */
	bool is_wanted; /* in the kernel: once it has been sampled */
	bool is_dirty;
	uint32_t cookie;		  /* each remap gives it a new one */
	struct remap remaps[REMAPS_KEPT]; /* the latest first */
	uint64_t exit_ns;		  /* of the last thread that was seen to end */
};

struct tracker {
	struct objects *objects;
	struct loader *loader;
	const struct map *processes;
	VEC(struct tracked) all;
	uint32_t last_cookie;
};

void tracker_free(struct tracker *tracker);

/* Good until the next call. NULL without memory. */
struct tracked *tracker_get(struct tracker *tracker, pid_t pid);
/* Reads /proc for one that is not known, unless it has called exec since it had stack_top. */
void tracker_learn(struct tracker *tracker, struct tracked *process, uint64_t stack_top);
void tracker_apply(struct tracker *tracker, const struct change *change);

/* Has the address kept its meaning since the process had this cookie? */
bool tracked_is_current(const struct tracked *process, uint32_t cookie, uint64_t address);

void tracker_load(struct tracker *tracker, const struct space *space);
/* Registers the processes that changed, and forgets those that ended a while ago. */
void tracker_sync(struct tracker *tracker, uint64_t now_ns);

#endif
