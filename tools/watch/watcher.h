/*
 * The work of `deltac watch`: one thread that waits for events, and owns all these parts.
 *
 *	hooks -> queue -> jobs (prepare, reader, fetcher) -> admission -> budget -> pins
 *
 * A new file goes that way twice: at once for its CFI rules, and at idle priority for
 * the inferred ones, unless it has a blob. All that lasts is in the pins and the store,
 * so a watcher that is killed at any moment is followed by another without loss.
 */
#ifndef WATCH_WATCHER_H
#define WATCH_WATCHER_H

#include <signal.h>

#include "pins/watch_status.h"
#include "watch/jobs.h"
#include "watch/metrics.h"
#include "watch/queue.h"

struct watcher_options {
	struct pins_options pins;
	struct compile_options compile;
	uint64_t max_memory; /* 0: the default */
	uint64_t max_store;
	uint64_t time_limit_ns;	  /* for one file */
	const char *metrics_path; /* or NULL */
	int inference_policy;	  /* how jobs that only infer are scheduled, such as SCHED_IDLE */
};

/* A pass over the VMAs of all processes. If wanted, it also repairs the pins and the vDSO. */
struct scan {
	struct job *job; /* while one runs */
	bool is_wanted, with_upkeep;
	bool is_owed;	   /* mmap events were lost, so one is wanted once the queue is short */
	uint64_t began_ns; /* on the hooks' clock */
	uint64_t last_started_ns; /* of the last one that has ended, on ours */
	bool is_new;		  /* the budget has yet to learn of it */
};

/* A request whose job was interrupted, and when to repeat it. */
struct retry {
	uint64_t due_ns;
	struct request request;
};

struct watcher {
	struct watcher_options options;
	struct store *store;
	char real_pin_dir[PATH_MAX];
	struct budget budget;
	int lock_fd; /* which shows that a watcher is alive */
	struct inode_probe probe;
	struct fetcher fetcher;
	struct hooks hooks;
	struct queue queue;
	struct jobs jobs;
	struct scan scan;
	VEC(struct retry) retries;

	uint64_t started_ns, resume_ns; /* no job starts before the second, after a failed fork */
	uint64_t progress_ns;		/* when a job that the ready line waits for last began */
	bool is_ready;			/* what was running at the start has been loaded */
	bool warned_of_store, warned_of_metrics, is_trimmed;
	uint64_t lost_in_kernel;
	struct metrics metrics, written_metrics;
	uint64_t written_ns;
	int heartbeat_fd; /* a timerfd, if there is a file of metrics */
};

/* Close it even if this fails. Errors do not name the folder of pins. */
bool watcher_start(struct watcher *watcher, struct store *store,
		   const struct watcher_options *options, struct deltac_error *err);
/* Sleeps with this signal mask until there is something to do, and does it. */
bool watcher_poll(struct watcher *watcher, const sigset_t *mask, struct deltac_error *err);
void watcher_close(struct watcher *watcher);

/* From outcomes.c, for the rest of the watcher. */
void watcher_enqueue(struct watcher *watcher, struct request *request);
void watcher_take_request(void *watcher, struct request *request);
/* Queues the retries that are due. Returns when the next one is, or UINT64_MAX. */
uint64_t watcher_retry(struct watcher *watcher, uint64_t now_ns);
/* Acts on a job whose outcome is final, and removes it. */
void watcher_conclude(struct watcher *watcher, struct job *job);

#endif
