/*
 * The requests that wait for a job. Users take turns, so that one who runs new binaries
 * in a loop delays only their own. A queue has a bounded length, and owns its requests.
 */
#ifndef WATCH_QUEUE_H
#define WATCH_QUEUE_H

#include "base/vec.h"
#include "watch/request.h"

struct queued_user {
	uid_t user;
	size_t waiting;
	uint64_t last_turn;
};

/* A zeroed queue is empty. */
struct queue {
	VEC(struct request) requests; /* oldest first */
	VEC(struct queued_user) users;
	uint64_t turns;
};

void queue_free(struct queue *queue);

/*
 * Takes over a request, and merges it with one for the same inode. In a full queue, the
 * user with most requests loses one: this returns false then, and sets *dropped to its inode.
 */
bool queue_add(struct queue *queue, struct request *request, struct inode_id *dropped);

/* Removes the next of the requests that `may_start` allows. False if there is none. */
bool queue_take(struct queue *queue, bool (*may_start)(const void *context, const struct request *),
		const void *context, struct request *request);

bool queue_has(const struct queue *queue, enum urgency at_least);

#endif
