/*
 * Keeps user space's picture of each process's mappings, from perf's side-band records
 * and from /proc. Only walks that the kernel hands over need it, and each of those says
 * which inode the kernel saw, so a wrong picture is noticed and read again.
 */
#ifndef PROFILE_TRACKER_H
#define PROFILE_TRACKER_H

#include "process/space.h"
#include "profile/events.h"

struct tracked {
	uint64_t pid; /* first, since it is the search key */
	struct space space;
	bool is_known;	  /* else the space is empty */
	bool is_doubtful; /* /proc may tell more than the records have */
	bool is_followed; /* it has had perf events, and is not only known from samples */
	bool is_sampled;  /* so its files are worth loading as soon as it maps them */
	bool has_changed; /* since they were last loaded */
	bool needs_hint;  /* the same, since hints.h has seen them */
	uint64_t hint_hash;
	uint64_t since_ns; /* as from process_mapped_since_ns, or 0 */
	uint64_t read_ns;  /* when /proc was last read */
	uint64_t exit_ns;  /* of the last thread that was seen to end */
};

struct tracker {
	struct objects *objects;
	VEC(struct tracked) all;
};

void tracker_free(struct tracker *tracker);

/* Valid until the next call. NULL without memory. */
struct tracked *tracker_get(struct tracker *tracker, pid_t pid);
void tracker_apply(struct tracker *tracker, const struct change *change);
void tracked_forget(struct tracked *process);
/* Has it mapped code that is in no ELF file? */
bool tracked_has_jit(const struct tracked *process);

/* Replaces the picture by what /proc shows now. */
bool tracker_read(struct tracker *tracker, struct tracked *process, struct deltac_error *err);
/* The same, once, for a process that is known only from a sample. It may have a tracing library. */
void tracker_meet(struct tracker *tracker, struct tracked *process);
/*
 * The same for a sample of this time, if the picture is unknown or doubtful, and /proc
 * has not been read since. It stays if the process has ended, or no longer has this stack_top.
 */
void tracker_learn(struct tracker *tracker, struct tracked *process, uint64_t time_ns,
		   uint64_t stack_top);

/*
 * The kernel knows a file by its present contents, whenever a process mapped it. Given the object
 * in which it has found a frame, returns that, or its former if the process mapped other bytes.
 */
struct object *tracker_object_mapped(struct tracker *tracker, struct tracked *process,
				     struct object *object);

/* Drops the processes that ended a while ago. */
void tracker_prune(struct tracker *tracker, uint64_t now_ns);

#endif
