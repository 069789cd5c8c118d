/*
 * Starts a command in two steps: the child is forked, and waits before exec until it is
 * released. In between, the caller can attach ptrace or perf events to it. A struct child owns
 * the process until the caller has waited for it.
 */
#ifndef TRACING_CHILD_H
#define TRACING_CHILD_H

#include <sys/types.h>

#include "base/error.h"

struct child {
	pid_t pid;	/* 0 if there is none; set it to 0 after waiting for it */
	int socket;	/* carries the release to the child, and exec's errno back */
	int exec_errno; /* from child_check_exec */
	int status;	/* from child_reap, as waitpid gives it */
};

enum child_flag {
	CHILD_OUTPUT_TO_STDERR = 1, /* our standard output is left to us */
	CHILD_DIES_WITH_US = 2,
};

struct account {
	uid_t user;
	gid_t group;
};

/* With an account, the command runs as that user, with its groups, HOME, USER and LOGNAME. */
bool child_fork(struct child *child, char *const *argv, int flags, const struct account *account,
		struct deltac_error *err);
/* Lets the child call exec. */
void child_release(struct child *child);
/* Waits until the released child has called exec. Fails with exec's errno if that failed. */
bool child_check_exec(struct child *child, struct deltac_error *err);
/* Calls waitpid with these flags. True once the child has been reaped, or if there is none. */
bool child_reap(struct child *child, int flags);
/* Kills and reaps the child, unless pid is 0, and zeroes the value. Safe on a zeroed value. */
void child_close(struct child *child);

/*
 * Raises the soft RLIMIT_NOFILE to the hard limit. Profiling and tracing hold a descriptor for
 * each mapped file, and for each perf event.
 */
void raise_descriptor_limit(void);

#endif
