/* Reads the registers and memory of a thread of another process. Nothing here needs freeing. */
#ifndef TRACING_TRACEE_H
#define TRACING_TRACEE_H

#include <sys/types.h>

#include "base/util.h"

#define REGISTER_WORDS 34 /* the largest struct user_regs_struct: aarch64's */

/* The thread must be in a ptrace stop. False if it is not, or if it runs 32-bit code. */
bool tracee_registers(pid_t tid, uint64_t registers[REGISTER_WORDS]);

/* The same, for its thread pointer. Returns 0 if that cannot be read. */
uint64_t tracee_thread_pointer(pid_t tid);

/* Caches the block that was read last, since a stack walk reads neighbouring words. */
struct tracee_memory {
	pid_t tid; /* give the process's ID, unless the thread is sure to outlive the reads */
	uint64_t start;
	size_t size;
	uint8_t bytes[1024];
};

/* Selects the thread and empties the cache. Call it whenever the thread may have run. */
void tracee_memory_reset(struct tracee_memory *memory, pid_t tid);
/* The read callback of a struct walker. `memory` is a struct tracee_memory. */
bool tracee_memory_read(void *memory, uint64_t address, void *to, size_t size);

#endif
