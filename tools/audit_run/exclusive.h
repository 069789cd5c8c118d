/*
 * Getting a thread through a load-exclusive/store-exclusive sequence. The store
 * fails if any exception, such as a single step, came after the load, so a stepped
 * thread would retry for ever. Instead the thread runs freely from the load to a
 * hardware breakpoint, which other threads do not see as they would a trap in the code.
 */
#ifndef AUDIT_RUN_EXCLUSIVE_H
#define AUDIT_RUN_EXCLUSIVE_H

#include "arch/arch.h"
#include "tracing/tracee.h"

/*
 * Sets a breakpoint at each exit of the sequence whose load is at pc. False if
 * that is not possible, and the thread has to be stepped after all.
 */
bool exclusive_set_breakpoints(const struct arch *arch, struct tracee_memory *memory, pid_t tid,
			       uint64_t pc);
/* Call this only after exclusive_set_breakpoints has succeeded. */
void exclusive_clear_breakpoints(const struct arch *arch, pid_t tid);

#endif
