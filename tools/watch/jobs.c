/* Forks, limits and collects the watcher's processes. */
#include "watch/jobs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/clock.h"

/* After this long a job makes way for another; an idle one after IDLE_TIME_FACTOR times that. */
#define SLOW_NS 20000000ULL
#define IDLE_TIME_FACTOR 30
#define MAX_QUICK_JOBS 4U
#define MAX_IDLE_JOBS 4
#define MAX_JOBS_OF_USER 12
#define MAX_JOBS_OF_ROOT 24

static bool is_idle(const struct request *request)
{
	return request->urgency == URGENCY_IDLE;
}

static uint64_t time_allowed(const struct request *request, uint64_t ns)
{
	return is_idle(request) ? IDLE_TIME_FACTOR * ns : ns;
}

static unsigned int max_jobs_like(const struct request *request)
{
	if (is_idle(request))
		return MAX_IDLE_JOBS;
	return request->user ? MAX_JOBS_OF_USER : MAX_JOBS_OF_ROOT;
}

/* A slow server can hold up only half of a user's jobs, so files that do not need it go past. */
static bool may_wait(const struct jobs *jobs, const struct request *request)
{
	unsigned int waiting = 0;

	jobs_each (job, jobs)
		waiting += job->may_wait && is_idle(&job->request) == is_idle(request) &&
			   (is_idle(request) || job->request.user == request->user);
	return request->id.key.device && waiting < max_jobs_like(request) / 2;
}

static void __attribute__((noreturn))
run_job(const struct jobs *jobs, struct job *job, int done_fd, pid_t parent)
{
	struct prepared *result = &job->admission.prepared;
	struct lowered table = { 0 };
	int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	sigset_t none;

	/* If memory runs short, the kernel should take a job and not the watcher. */
	write_all(score, "1000", 4);
	close(score);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGCHLD, SIG_DFL);
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) != 0 || getppid() != parent)
		_exit(1);
	jobs->work(jobs->context, job, result, &table);
	if (!write_all(job->result_fd, result, sizeof(*result)) ||
	    !write_all(job->result_fd, table.words.at, table.used_bytes))
		_exit(1);
	close(done_fd);
	_exit(0);
}

struct job *jobs_start(struct jobs *jobs, struct request *request)
{
	struct job *job = calloc(1, sizeof(*job));
	int ends[2] = { -1, -1 };
	pid_t parent = getpid();

	while (job && job->slot < MAX_JOBS && jobs->slots[job->slot])
		job->slot++;
	if (!job || job->slot == MAX_JOBS) {
		free(request->path);
		free(job);
		return NULL;
	}
	job->may_wait = may_wait(jobs, request);
	jobs->slots[job->slot] = job;
	job->request = *request;
	job->admission.prepared.id = request->id;
	path_format(job->admission.prepared.path, "%s", request->path ?: "");
	job->started_ns = clock_ns(CLOCK_MONOTONIC);
	job->deadline_ns = job->started_ns + time_allowed(request, jobs->time_limit_ns);
	job->result_fd = memfd_create("deltac", MFD_CLOEXEC);
	job->pid = job->result_fd >= 0 && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (!job->pid)
		run_job(jobs, job, ends[1], parent);
	job->done_fd = ends[0];
	drop_fd(&ends[1]);
	if (job->pid > 0)
		return job;
	jobs_remove(jobs, job);
	return NULL;
}

static uint64_t slow_from_ns(const struct job *job)
{
	return job->started_ns + time_allowed(&job->request, SLOW_NS);
}

bool jobs_have_room_for(const struct jobs *jobs, const struct request *request, uint64_t now_ns)
{
	unsigned int all = 0, alike = 0, quick = 0, of_user = 0;

	jobs_each (job, jobs) {
		bool is_alike = is_idle(&job->request) == is_idle(request);

		if (inode_key_is_same(&job->request.id.key, &request->id.key))
			return false;
		all++;
		alike += is_alike;
		quick += is_alike && job->done_fd >= 0 && now_ns < slow_from_ns(job);
		of_user += is_alike && job->request.user == request->user;
	}
	/* One slot is kept for the scan. */
	if (all >= MAX_JOBS - 1 || (request->must_wait && !may_wait(jobs, request)))
		return false;
	if (is_idle(request))
		return !quick && alike < max_jobs_like(request);
	return quick < MAX_QUICK_JOBS && of_user < max_jobs_like(request);
}

struct job *jobs_find(const struct jobs *jobs, const struct deltac_inode_key *key)
{
	jobs_each (job, jobs)
		if (inode_key_is_same(&job->request.id.key, key))
			return job;
	return NULL;
}

static bool read_result(struct job *job, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct lowered *table = &job->admission.job.lowered;
	byte_vec bytes = { 0 };
	struct prepared result;
	bool ok = file_adopt(&file, take_fd(&job->result_fd), "", err) &&
		  file_read(&file, 0, &result, sizeof(result), err) &&
		  file_read_vec(&file, sizeof(result), result.table_bytes, &bytes, err);

	table->words.at = (uint32_t *)bytes.at;
	if (!ok)
		return false;
	table->entries = result.chunks;
	table->used_bytes = result.table_bytes;
	job->admission.prepared = result;
	return true;
}

static void stop(struct job *job)
{
	if (job->done_fd >= 0 && job->pid > 0)
		kill(job->pid, SIGKILL);
	drop_fd(&job->done_fd);
	drop_fd(&job->result_fd);
}

void job_collect(const struct jobs *jobs, struct job *job, bool has_ended, uint64_t now_ns)
{
	struct deltac_error *err = &job->admission.prepared.err;
	enum outcome *outcome = &job->admission.prepared.outcome;

	if (job->done_fd < 0 || (!has_ended && now_ns < job->deadline_ns))
		return;
	job->done_ns = now_ns;
	if (has_ended)
		drop_fd(&job->done_fd);
	if (!has_ended) {
		error_set(err, DELTAC_TOO_LARGE, 0, "reading it stalled, or took more than %g s",
			  (double)time_allowed(&job->request, jobs->time_limit_ns) / NS_PER_SECOND);
		*outcome = OUTCOME_INTERRUPTED;
	} else if (!read_result(job, err) && err->code == DELTAC_TRUNCATED) {
		error_set(err, DELTAC_SYSTEM, 0, "the process that worked on it was killed");
		*outcome = OUTCOME_INTERRUPTED;
	} else if (*outcome == OUTCOME_FAILED && err->code == DELTAC_SYSTEM) {
		*outcome = err->sys_errno == EINTR ? OUTCOME_INTERRUPTED : OUTCOME_DEFERRED;
	}
	stop(job);
}

uint64_t jobs_next_change_ns(const struct jobs *jobs, uint64_t now_ns)
{
	uint64_t next_ns = UINT64_MAX;

	jobs_each (job, jobs)
		if (job->done_fd >= 0)
			next_ns = MIN(next_ns, MIN(job->deadline_ns, now_ns < slow_from_ns(job)
									     ? slow_from_ns(job)
									     : UINT64_MAX));
	return next_ns;
}

void jobs_remove(struct jobs *jobs, struct job *job)
{
	stop(job);
	jobs->slots[job->slot] = NULL;
	lowered_free(&job->admission.job.lowered);
	free(job->request.path);
	free(job);
}

void jobs_free(struct jobs *jobs)
{
	jobs_each (job, jobs)
		jobs_remove(jobs, job);
}
