/*
 * The work of `deltac profile`. Perf events run a BPF program that unwinds each sample in
 * the kernel. A walk that meets a file that is not loaded is handed over with a copy of
 * its stack; user space finishes it, and loads the file for the samples to come.
 * A profiler owns all its parts.
 */
#ifndef PROFILE_PROFILER_H
#define PROFILE_PROFILER_H

#include "profile/periods.h"
#include "profile/probe.h"
#include "profile/programs.h"
#include "profile/record_ring.h"
#include "tracing/child.h"

struct profiler_options {
	/* What to profile: a command, processes, a cgroup, or with none everything. */
	struct child *command; /* the caller's; the profiler releases it */
	const char *command_name;
	pid_vec pids;	    /* distinct thread group IDs; the caller's */
	const char *cgroup; /* as cgroup_find takes it */
	unsigned int frequency;
	uint64_t every_ns;    /* the length of a period, or 0 for just one */
	uint64_t duration_ns; /* if it is not 0, no period begins this late */
	bool is_off_cpu, inlines;
	const char *probe_file, *probe_symbol; /* if set, in place of sampling */
	struct pins_options pins;	       /* without a folder, the maps are private */
	struct target_options target;
	/* The profiler's BPF object. */
	const void *object;
	size_t object_size;
};

struct profiler {
	struct profiler_options options;
	struct objects objects;
	struct loader loader;
	struct programs programs;
	struct record_ring records;
	struct probe probe;
	struct events events;
	struct tracker tracker;
	struct working_set working_set;
	struct samples samples;
	struct periods periods;
	struct detached detached;
	int poll_fd, cgroup_fd;
	char cgroup[PATH_MAX], program[PATH_MAX];
	pid_vec initial_pids; /* the processes that were there at the start; named ones come first
			       */
	fd_vec pid_fds;	      /* of those that have not ended */

	bool is_behind; /* the ring buffer was not emptied */
	bool has_ended; /* the command or all the processes have ended */
	uint64_t started_ns, duration_ns;
	size_t survivors; /* descendants of a command that ran on when it had ended */
	pid_t first_survivor;
	unsigned int frequency; /* in use, which the kernel may limit; 0 for a probe */
	uint64_t max_frequency; /* kernel.perf_event_max_sample_rate */
	/* Filled by profiler_finish. */
	uint64_t dropped, ring_bytes, kernel_ends[DELTAC_END_COUNT];
	uint64_t missed; /* about how many periods of CPU time passed without a timer interrupt */
};

/* Close it even if this fails. */
bool profiler_start(struct profiler *profiler, struct store *store,
		    const struct profiler_options *options, struct deltac_error *err);
/* Waits up to about 100 ms, or for a signal, and takes in what has come. */
void profiler_poll(struct profiler *profiler);
/* Takes the last samples. A runtime may still name its JIT code until profiler_finish. */
void profiler_stop(struct profiler *profiler);
/* Finishes the last period. */
bool profiler_finish(struct profiler *profiler, struct deltac_error *err);
void profiler_close(struct profiler *profiler);

uint64_t profiler_elapsed_ns(const struct profiler *profiler);

#endif
