/* Reads registers with PTRACE_GETREGSET, and memory with process_vm_readv. */
#include "tracing/tracee.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "process/procfs.h"
#include "tracing/abi.h"

/* The size of x86-64's struct user_regs_struct. A 32-bit thread's register set is smaller. */
#define SMALLER_REGISTER_WORDS 27

bool tracee_registers(pid_t tid, uint64_t registers[REGISTER_WORDS])
{
	struct iovec to = { registers, REGISTER_WORDS * sizeof(*registers) };

	return ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &to) == 0 &&
	       to.iov_len >= SMALLER_REGISTER_WORDS * sizeof(*registers);
}

uint64_t tracee_thread_pointer(pid_t tid)
{
	const struct trace_abi *abi = trace_abi_of(arch_of_host());
	uint64_t words[REGISTER_WORDS] = { 0 };
	struct iovec to = { words, sizeof(words) };

	ptrace(PTRACE_GETREGSET, tid, (long)abi->thread_pointer_set, &to);
	return words[abi->thread_pointer_word];
}

void tracee_memory_reset(struct tracee_memory *memory, pid_t tid)
{
	memory->tid = tid;
	memory->size = 0;
}

bool tracee_memory_read(void *context, uint64_t address, void *to, size_t size)
{
	struct tracee_memory *memory = context;

	if (!lies_within(address - memory->start, size, memory->size)) {
		/* Round down, since the saved fp is read next and lies below the return address. */
		uint64_t start = address - address % 256;
		struct iovec ours = { memory->bytes, sizeof(memory->bytes) };
		struct iovec theirs = { (void *)(uintptr_t)start, sizeof(memory->bytes) };
		ssize_t got = process_vm_readv(memory->tid, &ours, 1, &theirs, 1, 0);

		/* A main thread may exit before the others. */
		if (got < 0 && errno == ESRCH) {
			memory->tid = live_thread(memory->tid);
			got = process_vm_readv(memory->tid, &ours, 1, &theirs, 1, 0);
		}
		memory->start = start;
		memory->size = MAX(got, 0);
	}
	if (!lies_within(address - memory->start, size, memory->size))
		return false;
	memcpy(to, memory->bytes + (address - memory->start), size);
	return true;
}
