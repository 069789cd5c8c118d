/* The registers and memory of another process's thread. */
#ifndef TRACING_TRACEE_H
#define TRACING_TRACEE_H

#include <sys/types.h>

#include "base/util.h"

#define REGISTER_WORDS 34 /* of the larger struct user_regs_struct */

/* For a thread in a ptrace stop. False also for a 32-bit one. */
bool tracee_registers(pid_t tid, uint64_t registers[REGISTER_WORDS]);

/* Remembers the block that was read last, since a walk reads neighbouring words. */
struct tracee_memory {
	pid_t tid;
	uint64_t start;
	size_t size;
	uint8_t bytes[1024];
};

void tracee_memory_reset(struct tracee_memory *memory, pid_t tid);
bool tracee_memory_read(void *memory, uint64_t address, void *to, size_t size);

#endif
