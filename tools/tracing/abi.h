/*
 * What a tracer must know about an architecture's system calls and ptrace. Each
 * has one constant struct trace_abi, defined in NAME.c beside this file. Only the
 * host's is ever used, so the SYS_ numbers in the others do not matter.
 */
#ifndef TRACING_ABI_H
#define TRACING_ABI_H

#include <sys/types.h>

#include "arch/arch.h"

#define SYSCALL_ARGUMENTS 6

/* What /proc/PID/syscall shows of a thread that is not running. */
struct blocked_call {
	int64_t number; /* negative outside a system call */
	uint64_t arguments[SYSCALL_ARGUMENTS], sp, pc;
};

struct trace_abi {
	/* DWARF register numbers. */
	uint8_t syscall_number, syscall_arguments[SYSCALL_ARGUMENTS];

	/* The thread pointer is this word of the register set with this NT_ type. */
	uint32_t thread_pointer_set, thread_pointer_word;

	/*
	 * A few system calls, such as epoll_wait, fail with EINTR when a tracer stops the
	 * thread. This makes such a call start again, except close, which has released
	 * its descriptor even then. `registers` is the stopped thread's struct
	 * user_regs_struct, and `call` was read just before the stop.
	 */
	void (*restart_call)(pid_t tid, const uint64_t *registers, const struct blocked_call *call);

	/*
	 * Sets two hardware breakpoints; an address of 0 clears one. NULL if the
	 * architecture has no exclusive sequences, which are all that needs them.
	 */
	bool (*set_breakpoints)(pid_t tid, uint64_t first, uint64_t second);
};

#define TRACE_ABI_DECLARE(NUMBER, name, ...) extern const struct trace_abi trace_abi_##name;
DELTAC_EACH_ARCH(TRACE_ABI_DECLARE)

const struct trace_abi *trace_abi_of(const struct arch *arch);

#endif
