/* Keeps the requests in one short list, and searches it for each decision. */
#include "watch/queue.h"

#include <string.h>

#define MAX_REQUESTS 2048

void queue_free(struct queue *queue)
{
	vec_each (request, &queue->requests)
		free(request->path);
	vec_free(&queue->requests);
	vec_free(&queue->users);
}

static struct queued_user *find_user(const struct queue *queue, uid_t id)
{
	vec_each (user, &queue->users)
		if (user->user == id)
			return user;
	return NULL;
}

static struct request remove_request(struct queue *queue, struct request *request)
{
	struct queued_user *user = find_user(queue, request->user);
	struct request removed = *request;

	memmove(request, request + 1, (vec_last(&queue->requests) - request) * sizeof(*request));
	queue->requests.len--;
	if (!--user->waiting)
		*user = queue->users.at[--queue->users.len];
	return removed;
}

/* The newer one's process is the likelier to be alive, but only an event has a path. */
static void merge(struct request *newer, struct request older)
{
	newer->urgency = MIN(older.urgency, newer->urgency);
	newer->missed_ns = older.missed_ns ?: newer->missed_ns;
	newer->is_awaited |= older.is_awaited;
	newer->must_wait |= older.must_wait && inode_id_is_unchanged(&older.id, &newer->id);
	if (newer->path) {
		free(older.path);
		return;
	}
	newer->path = older.path;
	newer->root_size = older.root_size;
	newer->parent = older.parent;
	newer->user = older.user;
}

/* The least urgent request of the user who has most, and of those the oldest. */
static struct request *least_wanted(const struct queue *queue)
{
	const struct queued_user *largest = queue->users.at;
	struct request *found = NULL;

	vec_each (user, &queue->users)
		largest = user->waiting > largest->waiting ? user : largest;
	vec_each (request, &queue->requests)
		if (request->user == largest->user && (!found || request->urgency > found->urgency))
			found = request;
	return found;
}

bool queue_add(struct queue *queue, struct request *request, struct inode_id *dropped)
{
	struct request lost = *request;

	vec_each (older, &queue->requests) {
		if (!inode_key_is_same(&older->id.key, &request->id.key))
			continue;
		merge(request, remove_request(queue, older));
		lost = *request;
		break;
	}
	if (vec_reserve(&queue->requests, 1) &&
	    (find_user(queue, request->user) ||
	     vec_push(&queue->users, (struct queued_user){ .user = request->user }))) {
		find_user(queue, request->user)->waiting++;
		queue->requests.at[queue->requests.len++] = *request;
		if (queue->requests.len <= MAX_REQUESTS)
			return true;
		lost = remove_request(queue, least_wanted(queue));
	}
	*dropped = lost.id;
	free(lost.path);
	return false;
}

static bool goes_before(const struct queue *queue, const struct request *a, const struct request *b)
{
	if (a->user != b->user && (a->urgency == URGENCY_IDLE) == (b->urgency == URGENCY_IDLE)) {
		uint64_t a_turn = find_user(queue, a->user)->last_turn;
		uint64_t b_turn = find_user(queue, b->user)->last_turn;

		if (a_turn != b_turn)
			return a_turn < b_turn;
	}
	return a->urgency < b->urgency;
}

bool queue_take(struct queue *queue, bool (*may_start)(const void *context, const struct request *),
		const void *context, struct request *request)
{
	struct request *best = NULL;

	/* Among equals the newest wins, since its process is the likeliest to be running still. */
	for (size_t i = queue->requests.len; i--;) {
		struct request *candidate = &queue->requests.at[i];

		if ((!best || goes_before(queue, candidate, best)) && may_start(context, candidate))
			best = candidate;
	}
	if (!best)
		return false;
	find_user(queue, best->user)->last_turn = ++queue->turns;
	*request = remove_request(queue, best);
	return true;
}

bool queue_has(const struct queue *queue, enum urgency at_least)
{
	vec_each (request, &queue->requests)
		if (request->urgency <= at_least)
			return true;
	return false;
}
