/* System calls and ptrace on x86-64. abi.h says what each definition is for. */
#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "tracing/abi.h"

/* The kernel restarts a call that has this result, unless a signal handler runs first. */
#define ERESTARTNOHAND 514
/* Words of struct user_regs_struct. */
#define RAX_AT 10
#define ORIG_RAX_AT 15

static void restart_call(pid_t tid, const uint64_t *registers, const struct blocked_call *call)
{
	(void)call;
	if ((int64_t)registers[ORIG_RAX_AT] >= 0 && registers[ORIG_RAX_AT] != SYS_close &&
	    (int64_t)registers[RAX_AT] == -EINTR)
		ptrace(PTRACE_POKEUSER, tid, 8L * RAX_AT, (long)-ERESTARTNOHAND);
}

const struct trace_abi trace_abi_x86_64 = {
	.syscall_number = 0,			    /* rax */
	.syscall_arguments = { 5, 4, 1, 10, 8, 9 }, /* rdi, rsi, rdx, r10, r8, r9 */
	.thread_pointer_set = NT_PRSTATUS,
	.thread_pointer_word = 21, /* fs_base */
	.restart_call = restart_call,
};
