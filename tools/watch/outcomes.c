/* Decides which requests are worth a job, and what follows from each job's outcome. */
#include <stdio.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "watch/watcher.h"

/* A file that could not be loaded is tried ever less often. */
#define FIRST_PAUSE_NS NS_PER_SECOND
#define MAX_PAUSE_STEPS 6

void watcher_enqueue(struct watcher *w, struct request *request)
{
	struct inode_id dropped;

	if (queue_add(&w->queue, request, &dropped))
		return;
	hooks_keep_quiet(&w->hooks, &dropped, 0);
	w->metrics.lost++;
	w->scan.is_owed = true;
}

static bool find_refusal(const struct watcher *w, const struct inode_id *id,
			 struct refusal *refusal)
{
	return refusal_find(&w->budget.loader.registry.pins, &id->key, refusal) &&
	       deltac_inode_is_unchanged(&refusal->state, &id->state);
}

static uint64_t pause_after(const struct refusal *refusal)
{
	uint32_t steps = MIN(refusal->tries - 1, MAX_PAUSE_STEPS);

	switch (refusal->policy) {
	case RETRY_NEVER:
		return QUIET_UNTIL_CHANGED;
	case RETRY_WHEN_FOUND:
		return 0;
	case RETRY_BY_TIMER:
		/* Each try may cost the whole time limit, so these pauses grow faster. */
		return FIRST_PAUSE_NS << 2 * steps;
	default:
		return FIRST_PAUSE_NS << steps;
	}
}

/* The hook forgets when its map is full; the refusals remain. */
static bool is_refused(const struct watcher *w, const struct request *request, uint64_t now_ns)
{
	struct refusal refusal;

	if (!find_refusal(w, &request->id, &refusal))
		return request->urgency == URGENCY_MISSED &&
		       hooks_keeps_quiet(&w->hooks, &request->id);
	/* An earlier watcher may have had lower limits, or been an older release. */
	if (refusal.time_ns < w->started_ns)
		return false;
	if (refusal.policy == RETRY_NEVER)
		hooks_keep_quiet(&w->hooks, &request->id, QUIET_UNTIL_CHANGED);
	return now_ns - refusal.time_ns < pause_after(&refusal);
}

/* Has a miss been overtaken by the loading of its file? */
static bool is_loaded(const struct watcher *w, const struct inode_id *id,
		      struct deltac_inode *entry)
{
	const struct registry *registry = &w->budget.loader.registry;
	struct loaded_file file;

	return inodes_find(&registry->pins.maps[MAP_INODES], &id->key, entry) &&
	       deltac_inode_is_unchanged(&entry->state, &id->state) &&
	       registry_find(registry, entry->file, &file) && inode_matches(entry, &file);
}

/* Returns false if the request needs no job of its own. */
static bool review(struct watcher *w, struct request *request, uint64_t now_ns)
{
	struct job *job = jobs_find(&w->jobs, &request->id.key);
	bool is_same = job && inode_id_is_unchanged(&job->request.id, &request->id);
	struct deltac_inode entry;

	if (is_refused(w, request, now_ns))
		return false;
	if (!request->doubts_entry && is_loaded(w, &request->id, &entry)) {
		request->urgency = URGENCY_IDLE;
		request->missed_ns = 0;
		request->is_awaited = false;
		return entry.flags & DELTAC_INODE_PROVISIONAL && !is_same &&
		       !w->options.compile.no_infer;
	}
	if (job && job->request.urgency == URGENCY_IDLE) {
		jobs_remove(&w->jobs, job);
	} else if (is_same) {
		job->request.missed_ns = job->request.missed_ns ?: request->missed_ns;
		job->request.is_awaited |= request->is_awaited;
		return false;
	}
	return true;
}

/* Is the request's VMA known to hold none of its file's own code? */
static bool may_be_embedded(const struct watcher *w, const struct request *request)
{
	struct inode_id outer = request->id;
	struct deltac_inode entry;

	outer.key.page_offset = 0;
	if (!request->page_offset)
		return false;
	if (is_loaded(w, &outer, &entry))
		return deltac_inode_lacks_pages(&entry, request->page_offset, getpagesize());
	return hooks_ignores(&w->hooks, &outer);
}

void watcher_take_request(void *watcher, struct request *request)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct watcher *w = watcher;

	if (request->urgency == URGENCY_MISSED) {
		w->metrics.misses++;
		request->missed_ns = now_ns;
		/* A walk tries that key last for any file. */
		if (!request->doubts_entry && !may_be_embedded(w, request))
			request->id.key.page_offset = 0;
	} else {
		w->metrics.mmap_events++;
		request->is_awaited = !w->is_ready && (w->scan.job || !w->scan.last_started_ns);
		if (request->is_awaited)
			request->urgency = URGENCY_AT_START;
	}
	if (!request->id.key.device) {
		if (!inodes_have_vdso(&w->budget.loader.registry.pins))
			w->scan.is_wanted = w->scan.with_upkeep = true;
	} else if (review(w, request, now_ns)) {
		watcher_enqueue(w, request);
		return;
	}
	free(request->path);
}

uint64_t watcher_retry(struct watcher *w, uint64_t now_ns)
{
	uint64_t next_ns = UINT64_MAX;
	size_t kept = 0;

	vec_each (retry, &w->retries) {
		if (retry->due_ns > now_ns) {
			next_ns = MIN(next_ns, retry->due_ns);
			w->retries.at[kept++] = *retry;
		} else if (review(w, &retry->request, now_ns)) {
			watcher_enqueue(w, &retry->request);
		} else {
			free(retry->request.path);
		}
	}
	w->retries.len = kept;
	return next_ns;
}

/* A request for the job's file as it was found. The caller owns its path. */
static struct request request_again(const struct job *job)
{
	struct request request = job->request;

	request.id = job->admission.prepared.id;
	request.must_wait = job->admission.prepared.outcome == OUTCOME_MUST_WAIT;
	request.path = strdup(job->request.path ?: job->admission.prepared.path);
	if (request.path && !job->request.path && request.id.key.page_offset)
		request.path[embedded_split_path(request.path, &(uint64_t){ 0 })] = '\0';
	return request;
}

/* Once the pause has reached its longest, only a mapping or a miss brings the file back. */
static void plan_retry(struct watcher *w, const struct job *job, const struct refusal *refusal)
{
	struct retry retry = { refusal->time_ns + pause_after(refusal), request_again(job) };

	retry.request.is_awaited = false;
	if (refusal->tries > MAX_PAUSE_STEPS || w->retries.len >= MAX_REFUSALS ||
	    !vec_push(&w->retries, retry))
		free(retry.request.path);
}

/* Each file costs one warning, until it changes. The hook remembers more files than the pins. */
static void refuse(struct watcher *w, const struct job *job, enum retry_policy policy)
{
	const struct prepared *prepared = &job->admission.prepared;
	struct refusal refusal;
	uint32_t tries = find_refusal(w, &prepared->id, &refusal)
				 ? refusal.tries
				 : hooks_refusals(&w->hooks, &prepared->id);

	refusal = (struct refusal){ .time_ns = clock_ns(CLOCK_MONOTONIC),
				    .key = prepared->id.key,
				    .state = prepared->id.state,
				    .tries = tries + 1,
				    .policy = policy };
	snprintf(refusal.cause, sizeof(refusal.cause), "%s%.230s",
		 job->request.urgency == URGENCY_IDLE ? "no inferred rules: " : "",
		 prepared->err.cause);
	if (*prepared->path)
		snprintf(refusal.path, sizeof(refusal.path), "%.599s", prepared->path);
	else
		snprintf(refusal.path, sizeof(refusal.path),
			 "the file at 0x%" PRIx64 " in process %d", job->request.address,
			 job->request.pid);
	refusal_put(&w->budget.loader.registry.pins, &refusal);
	/* A scan passes over what was refused, but may meet a process that leads to this one. */
	hooks_note_refusals(&w->hooks, &prepared->id,
			    policy == RETRY_WHEN_FOUND ? 0 : refusal.tries, pause_after(&refusal));
	if (policy == RETRY_BY_TIMER)
		plan_retry(w, job, &refusal);
	if (tries)
		return;
	w->metrics.failures++;
	warn_about(w->options.compile.warn, *prepared->path ? prepared->path : refusal.path, "%s",
		   refusal.cause);
}

/* Jobs save blobs of up to an eighth of the bound, so trimming begins well before it. */
static void count_saved(struct watcher *w, const struct prepared *prepared)
{
	struct deltac_error err = prepared->save_err;
	uint64_t eighth = w->options.max_store / 8;

	w->metrics.store_bytes += prepared->saved_bytes;
	if (w->metrics.store_bytes > 6 * eighth)
		watched_trim(&w->store->watched, 5 * eighth, &w->metrics.store_bytes, &err);
	if (err.code && !w->warned_of_store)
		warn_about(w->options.compile.warn, NULL, "%s; files will be compiled again",
			   err.cause);
	w->warned_of_store |= err.code != DELTAC_OK;
}

static void ask_again(struct watcher *w, struct job *job, enum urgency urgency)
{
	struct request request = request_again(job);

	request.urgency = urgency;
	request.is_awaited &= urgency != URGENCY_IDLE;
	watcher_enqueue(w, &request);
}

static void conclude_loaded(struct watcher *w, struct job *job)
{
	const struct admission *admission = &job->admission;

	/* The idle job that adds inferred rules would say it a second time. */
	if (admission->prepared.warning.code && job->request.urgency != URGENCY_IDLE)
		warn_about(w->options.compile.warn, admission->prepared.path, "%s",
			   admission->prepared.warning.cause);
	w->metrics.loads += admission->is_writing;
	refusal_remove(&w->budget.loader.registry.pins, &admission->prepared.id.key);
	hooks_note_refusals(&w->hooks, &admission->prepared.id, 0,
			    admission->is_provisional ? FIRST_PAUSE_NS : 0);
	if (job->request.missed_ns)
		metrics_add_latency(&w->metrics,
				    clock_ns(CLOCK_MONOTONIC) - job->request.missed_ns);
	job->request.missed_ns = 0;
	if (admission->is_provisional)
		ask_again(w, job, URGENCY_IDLE);
}

static void ask_for_embedded(struct watcher *w, const struct job *job)
{
	struct request request = request_again(job);

	request.id.key.page_offset = request.page_offset;
	if (may_be_embedded(w, &request) && review(w, &request, clock_ns(CLOCK_MONOTONIC)))
		watcher_enqueue(w, &request);
	else
		free(request.path);
}

void watcher_conclude(struct watcher *w, struct job *job)
{
	const struct prepared *prepared = &job->admission.prepared;
	enum admit_status status = job->admission.status;
	struct deltac_inode entry;

	w->metrics.compiles += prepared->was_compiled;
	w->metrics.fetches += prepared->fetches.fetched;
	w->metrics.fetches_absent += prepared->fetches.absent;
	w->metrics.fetches_failed += prepared->fetches.failed;
	count_saved(w, prepared);
	if (prepared->btrfs.root_at) {
		w->probe.btrfs = prepared->btrfs;
		w->probe.tried_btrfs = true;
	}
	/* Such a file has its CFI rules, and is asked for again when it is next mapped. */
	if (prepared->outcome == OUTCOME_GONE && is_loaded(w, &job->request.id, &entry))
		hooks_keep_quiet(&w->hooks, &job->request.id, 0);
	else if (prepared->outcome == OUTCOME_GONE)
		refuse(w, job, RETRY_WHEN_FOUND);
	else if (prepared->outcome == OUTCOME_INTERRUPTED)
		refuse(w, job, RETRY_BY_TIMER);
	else if (prepared->outcome == OUTCOME_IGNORED)
		hooks_keep_quiet(&w->hooks, &prepared->id, QUIET_UNTIL_CHANGED);
	else if (prepared->outcome == OUTCOME_MUST_WAIT ||
		 (prepared->outcome == OUTCOME_READY && status == ADMIT_TOO_LATE))
		ask_again(w, job, job->request.urgency);
	else if (prepared->outcome == OUTCOME_FAILED)
		refuse(w, job, RETRY_NEVER);
	else if (prepared->outcome == OUTCOME_READY && status == ADMIT_DONE)
		conclude_loaded(w, job);
	else
		refuse(w, job, RETRY_ON_DEMAND);
	if (!job->request.id.key.page_offset && job->request.urgency != URGENCY_IDLE)
		ask_for_embedded(w, job);
	jobs_remove(&w->jobs, job);
}
