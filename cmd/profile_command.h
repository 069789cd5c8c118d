/*
 * The command that `deltac profile` runs, which it treats as time(1) does: the command keeps its
 * streams and its signals, and gives the exit status. There is at most one in a process.
 */
#ifndef CMD_PROFILE_COMMAND_H
#define CMD_PROFILE_COMMAND_H

#include "options.h"
#include "tracing/child.h"

/*
 * Forks it, to wait for its release. From then on, a signal that would end deltac is passed on to
 * it, unless it came from the terminal's keyboard and so has reached the command already.
 * The caller closes the child. NULL on failure.
 */
struct child *command_fork(const struct options *options, struct deltac_error *err);
/* Has a signal been passed on? */
bool command_was_signalled(void);

/* Gives it two seconds to end, as it was asked to. */
void command_await_briefly(struct child *child);
/* For --duration: SIGTERM, and SIGKILL two seconds later. Its status then counts as 0. */
void command_terminate(struct child *child);

/* As a shell has it: 128 + N after signal N, 127 if it was not found, 126 if it could not run. */
int command_exit_status(const struct child *child);

#endif
