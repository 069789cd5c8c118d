/*
 * On aarch64 a store-exclusive fails if any exception, such as a single step,
 * came after its load. So the thread runs freely from the load to a hardware
 * breakpoint, which unlike a trap in the code is unseen by other threads.
 */
#ifndef AUDIT_RUN_EXCLUSIVE_H
#define AUDIT_RUN_EXCLUSIVE_H

#include "tracing/tracee.h"

bool exclusive_begins(uint32_t instruction);

/* Sets breakpoints where the sequence at pc is left; false if it has to be stepped after all. */
bool exclusive_fence(struct tracee_memory *memory, pid_t tid, uint64_t pc);
void exclusive_unfence(pid_t tid);

#endif
