/* The perf events that run the BPF program, and tell of forks, execs and mappings. */
#ifndef PROFILE_EVENTS_H
#define PROFILE_EVENTS_H

#include "process/process.h"

struct event_source {
	uint64_t period_ns; /* of cpu-clock; or 0, and */
	uint64_t probe_id;  /* a trace event */
	int program_fd;
};

struct ring {
	int fd;
	struct perf_event_mmap_page *page; /* NULL while the CPU has no event */
};

struct events {
	struct event_source source;
	VEC(int) fds;
	struct ring *rings;
	int cpu_count;
	int poll_fd;	  /* the caller's epoll */
	bool has_program; /* the probe has */
	uint64_t lost;
};

/* A zeroed value may be closed. */
bool events_init(struct events *events, const struct event_source *source, int poll_fd,
		 struct deltac_error *err);
void events_close(struct events *events);

/* Follows a thread and all that it starts, from now or from its next exec; -1 is everything. */
bool events_follow(struct events *events, pid_t tid, bool from_exec, struct deltac_error *err);
void events_stop(const struct events *events);

enum change_type {
	CHANGE_FORK,
	CHANGE_EXEC,
	CHANGE_MAP,
	CHANGE_EXIT,
};

struct change {
	enum change_type type;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	pid_t pid, parent;
	struct mapping mapping; /* its path is the caller's to free; NULL for code in no file */
};

/* Passes on what has happened. Each CPU's changes come in order. */
void events_drain(struct events *events, void (*take)(void *context, struct change *change),
		  void *context);

#endif
