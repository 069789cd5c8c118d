/* System calls and ptrace on aarch64. abi.h says what each definition is for. */
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tracing/abi.h"
#include "tracing/tracee.h"

/* Words of struct user_regs_struct. */
#define X8_AT 8
#define SP_AT 31
#define PC_AT 32

#define NUMBER_OF_EPOLL_PWAIT2 441
#define SIGNAL_MASK_ARGUMENT 4
/* Match all four bytes of an instruction, in user mode. Bit 0 enables the breakpoint. */
#define BREAKPOINT_CONTROL (0xf << 5 | 2 << 1)

/* The kernel's struct user_hwdebug_state, with the two breakpoints that every processor has. */
struct breakpoints {
	uint64_t info;
	struct {
		uint64_t address;
		uint32_t control, zero;
	} at[2];
};

/*
 * The result has overwritten the first argument in x0, so that comes from `call`,
 * once the other registers show that it is the same call. Moving pc back to the svc
 * restarts it even if a signal handler runs first. An epoll_pwait with a signal
 * mask must fail with EINTR in that case, so it is left alone.
 */
static void restart_call(pid_t tid, const uint64_t *registers, const struct blocked_call *call)
{
	uint64_t rewound[REGISTER_WORDS];
	struct iovec from = { rewound, sizeof(rewound) };

	if ((int64_t)registers[0] != -EINTR || call->number < 0 || call->number == SYS_close ||
	    (int64_t)registers[X8_AT] != call->number || registers[SP_AT] != call->sp ||
	    registers[PC_AT] != call->pc ||
	    memcmp(registers + 1, call->arguments + 1, sizeof(call->arguments) - 8) != 0 ||
	    ((call->number == SYS_epoll_pwait || call->number == NUMBER_OF_EPOLL_PWAIT2) &&
	     call->arguments[SIGNAL_MASK_ARGUMENT]))
		return;
	memcpy(rewound, registers, sizeof(rewound));
	rewound[0] = call->arguments[0];
	rewound[PC_AT] -= 4;
	ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &from);
}

static bool set_breakpoints(pid_t tid, uint64_t first, uint64_t second)
{
	struct breakpoints state = { .at = { { first, BREAKPOINT_CONTROL | !!first, 0 },
					     { second, BREAKPOINT_CONTROL | !!second, 0 } } };
	struct iovec from = { &state, sizeof(state) };

	return ptrace(PTRACE_SETREGSET, tid, (long)NT_ARM_HW_BREAK, &from) == 0;
}

const struct trace_abi trace_abi_aarch64 = {
	.syscall_number = 8,
	.syscall_arguments = { 0, 1, 2, 3, 4, 5 },
	.thread_pointer_set = NT_ARM_TLS,
	.restart_call = restart_call,
	.set_breakpoints = set_breakpoints,
};
