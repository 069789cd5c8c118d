/* Sets the watcher up, and runs its loop. outcomes.c has its policy for single files. */
#include "watch/watcher.h"

#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/timerfd.h>

#include "base/clock.h"

#define METRICS_INTERVAL_NS (NS_PER_SECOND / 10)
#define HEARTBEAT_SECONDS 30
#define FORK_PAUSE_NS (NS_PER_SECOND / 10)
/* The ready line waits until no file has been begun for this long, and never past the limit. */
#define READY_TIMEOUT_NS (3 * NS_PER_SECOND)
#define READY_LIMIT_NS (60 * NS_PER_SECOND)

static struct pins *pins_of(struct watcher *w)
{
	return &w->budget.loader.registry.pins;
}

/* Opening a loader repairs the pins. It lists every file, which is why a job does it. */
static bool keep_up(struct watcher *w, struct deltac_error *err)
{
	const struct pins_options pins = { .dir = w->real_pin_dir };
	scoped(loader_close) struct loader loader = { 0 };

	return loader_open(&loader, &pins, PINS_CHANGE, err) &&
	       (inode_entry_put_vdso(&loader, &w->options.compile, err) || fail_in(err, "[vdso]"));
}

static void work(void *context, const struct job *job, struct prepared *result,
		 struct lowered *table)
{
	struct watcher *w = context;
	const struct preparation how = {
		.loader = &w->budget.loader,
		.store = w->store,
		.probe = &w->probe,
		.fetcher = &w->fetcher,
		.may_wait = job->may_wait,
		.real_pin_dir = w->real_pin_dir,
		.compile = w->options.compile,
		.cpu_seconds = howmany(w->options.time_limit_ns, NS_PER_SECOND),
		.max_saved_bytes = w->options.max_store / 8,
	};

	/* A job that is stuck must hold no lock, and a reader must not see the ring buffers. */
	drop_fd(&pins_of(w)->lock_fd);
	drop_fd(&w->lock_fd);
	ring_buffer__free(w->hooks.rings);
	if (job->request.urgency == URGENCY_IDLE)
		sched_setscheduler(0, w->options.inference_policy, &(struct sched_param){ 0 });
	if (job->request.id.key.device) {
		prepare_request(&how, &job->request, result, table);
		return;
	}
	if (w->scan.with_upkeep && !keep_up(w, &result->err))
		warn_about(w->options.compile.warn, w->real_pin_dir, "%s", result->err.cause);
	result->outcome = hooks_scan_vmas(&w->hooks, &result->err) ? OUTCOME_READY : OUTCOME_FAILED;
}

/* Jobs inherit the loaded probe. Trying it on our own file shows at once if it cannot work. */
static bool load_probe(struct watcher *w, struct deltac_error *err)
{
	scoped(file_close) struct file own = FILE_CLOSED;
	struct inode_id id;

	inode_probe_from_pins(&w->probe, pins_of(w));
	if (!file_open(&own, "/proc/self/exe", err) || !inode_probe_read(&w->probe, &own, &id, err))
		return false;
	inode_probe_pin(&w->probe, pins_of(w));
	return true;
}

static bool open_pins(struct watcher *w, struct deltac_error *err)
{
	struct budget *budget = &w->budget;

	if (!budget_open(budget, &w->options.pins, w->options.max_memory, err) ||
	    !load_probe(w, err))
		return false;
	budget_unlock(budget);
	w->metrics.max_bytes = budget->max_bytes;
	if (!realpath(pins_of(w)->dir, w->real_pin_dir))
		return fail_errno(err, "cannot open");
	if (!watch_status_claim(&w->lock_fd, pins_of(w),
				&(struct watcher_record){ budget->max_bytes, getpid() }, err))
		return false;
	/* The rescan may have made the pins, without the watcher's mode and group. */
	if (!pins_update_access(pins_of(w), err))
		return false;
	return budget->fixed_bytes < budget->max_bytes ||
	       fail(err, DELTAC_INVALID,
		    "--max-memory is too low: the empty maps take %" PRIu64 " bytes",
		    budget->fixed_bytes);
}

/* Nothing but a heartbeat can tell a reader of the file an idle watcher from a hung one. */
static bool start_metrics(struct watcher *w, struct deltac_error *err)
{
	const struct itimerspec period = { { HEARTBEAT_SECONDS, 0 }, { HEARTBEAT_SECONDS, 0 } };

	w->heartbeat_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (w->heartbeat_fd < 0 || timerfd_settime(w->heartbeat_fd, 0, &period, NULL) != 0)
		return fail_errno(err, "cannot start a timer");
	w->metrics.up = 1;
	w->metrics.heartbeat_seconds = time(NULL);
	return metrics_write(&w->metrics, w->options.metrics_path, err);
}

bool watcher_start(struct watcher *w, struct store *store, const struct watcher_options *options,
		   struct deltac_error *err)
{
	struct deltac_error of_store;

	*w = (struct watcher){
		.options = *options,
		.store = store,
		.budget.hooks = &w->hooks,
		.lock_fd = -1,
		.fetcher.fd = -1,
		.heartbeat_fd = -1,
		.hooks = { .take = watcher_take_request, .context = w },
		.jobs = { .time_limit_ns = options->time_limit_ns, .work = work, .context = w },
		.scan = { .is_wanted = true, .with_upkeep = true },
		.started_ns = clock_ns(CLOCK_MONOTONIC),
	};
	if (!arch_of_host())
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	if (!fetcher_start(&w->fetcher, store, options->time_limit_ns, err) || !open_pins(w, err) ||
	    !hooks_open(&w->hooks, pins_of(w), err) ||
	    (options->metrics_path && !start_metrics(w, err)))
		return false;
	/* Packages come and go, so each job looks for its own sidecars. */
	sidecars_free(&store->sidecars);
	w->warned_of_store = !watched_create(&store->watched, &of_store) ||
			     !watched_trim(&store->watched, options->max_store / 8 * 6,
					   &w->metrics.store_bytes, &of_store);
	if (w->warned_of_store)
		warn_about(options->compile.warn, NULL, "%s; files will be compiled again",
			   of_store.cause);
	return true;
}

void watcher_close(struct watcher *w)
{
	/* A second watcher, which was refused, must leave the first one's file alone. */
	if (w->metrics.up) {
		w->metrics.up = 0;
		metrics_write(&w->metrics, w->options.metrics_path, &(struct deltac_error){ 0 });
	}
	drop_fd(&w->heartbeat_fd);
	vec_each (retry, &w->retries)
		free(retry->request.path);
	vec_free(&w->retries);
	jobs_free(&w->jobs);
	queue_free(&w->queue);
	hooks_close(&w->hooks);
	drop_fd(&w->fetcher.fd);
	inode_probe_close(&w->probe);
	drop_fd(&w->lock_fd);
	budget_close(&w->budget);
}

static void start_scan(struct watcher *w, uint64_t now_ns)
{
	struct scan *scan = &w->scan;

	scan->is_wanted |= scan->is_owed && !queue_has(&w->queue, URGENCY_SEEN);
	if (!scan->is_wanted || scan->job || scan->is_new)
		return;
	scan->began_ns = hooks_now_ns(&w->hooks);
	scan->job = jobs_start(&w->jobs, &(struct request){ 0 });
	if (scan->job)
		scan->is_wanted = scan->is_owed = scan->with_upkeep = false;
	else
		w->resume_ns = now_ns + FORK_PAUSE_NS;
}

/* One that has failed or stalled tells nothing, but what waits for it must go on. */
static void end_scan(struct watcher *w)
{
	struct scan *scan = &w->scan;
	const struct prepared *result = &scan->job->admission.prepared;

	if (result->outcome != OUTCOME_READY) {
		warn_about(w->options.compile.warn, "the list of running processes", "%s",
			   result->err.cause);
		scan->began_ns = w->budget.scan_ns;
	}
	scan->last_started_ns = scan->job->started_ns;
	scan->is_new = true;
	jobs_remove(&w->jobs, scan->job);
	scan->job = NULL;
}

struct moment {
	const struct jobs *jobs;
	uint64_t now_ns;
};

static bool may_start(const void *context, const struct request *request)
{
	const struct moment *moment = context;

	return jobs_have_room_for(moment->jobs, request, moment->now_ns);
}

static void start_jobs(struct watcher *w, uint64_t now_ns)
{
	struct request request;

	if (now_ns >= w->resume_ns)
		start_scan(w, now_ns);
	while (now_ns >= w->resume_ns &&
	       queue_take(&w->queue, may_start, &(struct moment){ &w->jobs, now_ns }, &request)) {
		if (request.is_awaited)
			w->progress_ns = now_ns;
		if (jobs_start(&w->jobs, &request))
			continue;
		hooks_keep_quiet(&w->hooks, &request.id, 0);
		w->scan.is_owed = true;
		w->resume_ns = now_ns + FORK_PAUSE_NS;
	}
}

static bool awaits_admission(const struct watcher *w, const struct job *job)
{
	return job->done_ns && (job->admission.status != ADMIT_AFTER_SCAN ||
				w->scan.last_started_ns >= job->done_ns);
}

/* Another command may have loaded more than the budget has room for. */
static void keep_within_budget(struct watcher *w, bool is_scan_fresh)
{
	struct budget *budget = &w->budget;

	if (budget->bytes > budget->fixed_bytes + budget->bytes_by_hand &&
	    budget_make_room(budget, 0, 0, is_scan_fresh) == ROOM_UNKNOWN)
		w->scan.is_wanted = true;
	budget_finish_evictions(budget);
	/* A mapped file that had to go is asked for again, and named if it does not fit. */
	w->scan.is_owed |= budget->took_mapped;
	w->scan.with_upkeep |= budget->needs_repair && !w->scan.job;
	w->scan.is_wanted |= w->scan.with_upkeep;
	budget->took_mapped = budget->needs_repair = false;
}

static bool update_pins(struct watcher *w, bool was_changed, struct deltac_error *err)
{
	struct admission *admissions[MAX_JOBS];
	size_t count = 0;

	jobs_each (job, &w->jobs) {
		if (!awaits_admission(w, job))
			continue;
		job->admission.is_scan_fresh = w->scan.last_started_ns >= job->done_ns;
		job->admission.has_servers = w->fetcher.fd >= 0;
		job->admission.may_improve =
			job->request.urgency != URGENCY_IDLE && !w->options.compile.no_infer;
		admissions[count++] = &job->admission;
	}
	if (!count && !was_changed && !w->scan.is_new && !w->budget.is_stale)
		return true;
	if (!budget_lock(&w->budget, err) ||
	    (w->scan.is_new && !budget_note_scan(&w->budget, w->scan.began_ns, err)))
		return false;
	admit_files(&w->budget, admissions, count);
	keep_within_budget(w, w->scan.is_new);
	w->scan.is_new = false;
	budget_unlock(&w->budget);
	jobs_each (job, &w->jobs) {
		if (job->admission.status > ADMIT_AFTER_SCAN)
			watcher_conclude(w, job);
		else if (job->admission.status == ADMIT_AFTER_SCAN)
			w->scan.is_wanted |= !w->scan.job || w->scan.job->started_ns < job->done_ns;
	}
	return true;
}

static size_t count_jobs(const struct watcher *w)
{
	size_t count = 0;

	jobs_each (job, &w->jobs)
		count++;
	return count;
}

/* Returns when it should be called again, or UINT64_MAX. */
static uint64_t update_metrics(struct watcher *w, uint64_t now_ns)
{
	struct metrics *metrics = &w->metrics;
	struct deltac_error err;
	bool ok;

	metrics->files = w->budget.tables.len;
	metrics->inodes = w->budget.inodes;
	metrics->bytes = w->budget.bytes;
	metrics->max_bytes = w->budget.max_bytes;
	metrics->evictions = w->budget.evictions;
	metrics->waiting = w->queue.requests.len + count_jobs(w);
	if (!w->options.metrics_path || memcmp(metrics, &w->written_metrics, sizeof(*metrics)) == 0)
		return UINT64_MAX;
	if (w->written_ns && now_ns < w->written_ns + METRICS_INTERVAL_NS)
		return w->written_ns + METRICS_INTERVAL_NS;
	ok = metrics_write(metrics, w->options.metrics_path, &err);
	if (!ok && !w->warned_of_metrics)
		warn_about(w->options.compile.warn, NULL, "%s", err.cause);
	w->warned_of_metrics = !ok;
	w->written_metrics = *metrics;
	w->written_ns = now_ns;
	return UINT64_MAX;
}

/* Returns when the watcher will count as ready if no job begins or ends. */
static uint64_t ready_from_ns(const struct watcher *w)
{
	uint64_t limit_ns = w->started_ns + READY_LIMIT_NS;
	/* A server that hangs is given up within that time, and the files are then compiled. */
	uint64_t timeout_ns = READY_TIMEOUT_NS + w->fetcher.limit_ns;
	bool is_waiting = w->scan.is_owed || w->scan.job;

	if (!w->scan.last_started_ns)
		return limit_ns;
	vec_each (request, &w->queue.requests)
		is_waiting |= request->is_awaited;
	jobs_each (job, &w->jobs)
		is_waiting |= job->request.is_awaited;
	return is_waiting ? MIN(limit_ns, MAX(w->progress_ns, w->scan.last_started_ns) + timeout_ns)
			  : 0;
}

/* Returns when there is next something to do even without an event, or UINT64_MAX. */
static uint64_t plan_sleep(struct watcher *w, uint64_t now_ns)
{
	uint64_t wake_ns = jobs_next_change_ns(&w->jobs, now_ns);
	uint64_t metrics_ns = update_metrics(w, now_ns);

	if (!w->is_ready)
		wake_ns = MIN(wake_ns, ready_from_ns(w));
	if (w->resume_ns > now_ns)
		wake_ns = MIN(wake_ns, w->resume_ns);
	jobs_each (job, &w->jobs)
		if (awaits_admission(w, job))
			wake_ns = now_ns;
	if (w->budget.is_stale)
		wake_ns = now_ns;
	if (!w->metrics.waiting && !w->is_trimmed)
		malloc_trim(0);
	w->is_trimmed = !w->metrics.waiting;
	return MIN(wake_ns, metrics_ns);
}

static void take_mmap_events(struct watcher *w)
{
	uint64_t lost;

	hooks_drain(&w->hooks);
	lost = hooks_lost(&w->hooks);
	w->scan.is_owed |= lost != w->lost_in_kernel;
	w->metrics.lost += lost - w->lost_in_kernel;
	w->lost_in_kernel = lost;
}

bool watcher_poll(struct watcher *w, const sigset_t *mask, struct deltac_error *err)
{
	struct pollfd fds[MAX_JOBS + 3];
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), wake_ns, left_ns, beats;
	uint64_t retry_ns = watcher_retry(w, now_ns);

	start_jobs(w, now_ns);
	wake_ns = plan_sleep(w, now_ns);
	wake_ns = MIN(wake_ns, retry_ns);
	left_ns = wake_ns - MIN(wake_ns, now_ns);
	for (size_t i = 0; i < MAX_JOBS; i++)
		fds[i] = (struct pollfd){ w->jobs.slots[i] ? w->jobs.slots[i]->done_fd : -1, POLLIN,
					  0 };
	fds[MAX_JOBS] = (struct pollfd){ w->budget.changes_fd, POLLIN, 0 };
	fds[MAX_JOBS + 1] = (struct pollfd){ hooks_fd(&w->hooks), POLLIN, 0 };
	fds[MAX_JOBS + 2] = (struct pollfd){ w->heartbeat_fd, POLLIN, 0 };
	if (ppoll(fds, ARRAY_LEN(fds),
		  wake_ns == UINT64_MAX ? NULL
					: &(struct timespec){ (time_t)(left_ns / NS_PER_SECOND),
							      (long)(left_ns % NS_PER_SECOND) },
		  mask) < 0)
		return errno == EINTR || fail_errno(err, "cannot wait for events");

	now_ns = clock_ns(CLOCK_MONOTONIC);
	if (fds[MAX_JOBS + 2].revents && read(w->heartbeat_fd, &beats, sizeof(beats)) > 0)
		w->metrics.heartbeat_seconds = time(NULL);
	jobs_each (job, &w->jobs)
		job_collect(&w->jobs, job, fds[job->slot].revents, now_ns);
	/* Before a scan counts as ended, so that all its mmap events are in. */
	take_mmap_events(w);
	if (w->scan.job && w->scan.job->done_ns)
		end_scan(w);
	jobs_each (job, &w->jobs)
		if (job != w->scan.job && job->done_ns &&
		    job->admission.prepared.outcome != OUTCOME_READY)
			watcher_conclude(w, job);
	if (!update_pins(w, fds[MAX_JOBS].revents, err))
		return false;
	if (!w->is_ready && ready_from_ns(w) <= now_ns) {
		w->is_ready = true;
		w->written_ns = 0;
		update_metrics(w, now_ns);
	}
	return true;
}
