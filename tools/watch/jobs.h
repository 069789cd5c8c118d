/*
 * The processes that work for the watcher, each on one request or on a scan. The
 * watcher never touches a user's file itself, so a file that is slow or stuck holds up
 * only its own job, which is killed at a time limit. A struct jobs owns them.
 */
#ifndef WATCH_JOBS_H
#define WATCH_JOBS_H

#include "watch/admission.h"

struct job {
	struct request request; /* all zeros for a scan */
	unsigned int slot;
	bool may_wait; /* for a server of DELTAC_URLS */
	pid_t pid;
	int done_fd;   /* a pipe, which closes when the job is done; then -1 */
	int result_fd; /* a memfd */
	uint64_t started_ns, deadline_ns;
	uint64_t done_ns;
	struct admission admission;
};

struct jobs {
	struct job *slots[MAX_JOBS]; /* NULL where there is none */
	uint64_t time_limit_ns;
	/* Runs in the new process. What it leaves in `result` and `table` comes back. */
	void (*work)(void *context, const struct job *job, struct prepared *result,
		     struct lowered *table);
	void *context;
};

/* Takes over the request. NULL if no process can be started now. */
struct job *jobs_start(struct jobs *jobs, struct request *request);
/* May a job for this request begin now? A slow job no longer counts against the others. */
bool jobs_have_room_for(const struct jobs *jobs, const struct request *request, uint64_t now_ns);
/* The job for an inode, or NULL. */
struct job *jobs_find(const struct jobs *jobs, const struct deltac_inode_key *key);

/* If the job has ended or is past its limit, sets its admission's result and its done_ns. */
void job_collect(const struct jobs *jobs, struct job *job, bool has_ended, uint64_t now_ns);
/* When a running job next turns slow or reaches its limit; UINT64_MAX if there is none. */
uint64_t jobs_next_change_ns(const struct jobs *jobs, uint64_t now_ns);

/* Kills it if it still runs. */
void jobs_remove(struct jobs *jobs, struct job *job);
void jobs_free(struct jobs *jobs);

#define jobs_each(job, jobs)                                                                   \
	for (struct job *const *slot_ = (jobs)->slots, *job; slot_ < (jobs)->slots + MAX_JOBS; \
	     slot_++)                                                                          \
		if ((job = *slot_))

#endif
