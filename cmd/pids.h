/* Resolves the process and thread IDs that a user names into a list that the caller owns. */
#ifndef CMD_PIDS_H
#define CMD_PIDS_H

#include "base/vec.h"

/*
 * Adds the thread group ID of a process or thread, unless the list has it already.
 * Prints an error if there is no such process, or it may not be read.
 */
bool add_process(pid_vec *pids, pid_t id);

#endif
