/* A command that we start, held back until we are ready for it. */
#ifndef TRACING_CHILD_H
#define TRACING_CHILD_H

#include <sys/types.h>

#include "base/error.h"

struct child {
	pid_t pid; /* 0: there is none, or it was waited for */
	int socket;
};

bool child_fork(struct child *child, char *const *argv, struct deltac_error *err);
/* Lets it go on to exec. */
void child_release(struct child *child);
/* Waits until it has called exec, or failed to. */
bool child_check_exec(struct child *child, struct deltac_error *err);
/* Kills one that was not waited for. A zeroed value may be closed. */
void child_close(struct child *child);

/* Profiling and tracing hold a descriptor for each file, and each thread and CPU. */
void raise_descriptor_limit(void);

#endif
