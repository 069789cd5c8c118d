#include "audit_run/exclusive.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "arch/decode.h"

#define MAX_INSTRUCTIONS 16
#define LOAD_BIT (1U << 22)
/* Four bytes, in user mode. */
#define BREAKPOINT_CONTROL (0xf << 5 | 2 << 1)

/* The kernel's struct user_hwdebug_state, with the two breakpoints that every processor has. */
struct breakpoints {
	uint64_t info;
	struct {
		uint64_t address;
		uint32_t control, zero;
	} at[2];
};

static bool is_exclusive(uint32_t instruction)
{
	bool is_casp = (instruction & 0x80200000) == 0x00200000;

	return (instruction & 0x3f800000) == 0x08000000 && !is_casp;
}

bool exclusive_begins(uint32_t instruction)
{
	return is_exclusive(instruction) && instruction & LOAD_BIT;
}

static bool set_breakpoints(pid_t tid, uint64_t first, uint64_t second)
{
	struct breakpoints state = { .at = { { first, BREAKPOINT_CONTROL | !!first, 0 },
					     { second, BREAKPOINT_CONTROL | !!second, 0 } } };
	struct iovec from = { &state, sizeof(state) };

	return ptrace(PTRACE_SETREGSET, tid, (long)NT_ARM_HW_BREAK, &from) == 0;
}

bool exclusive_fence(struct tracee_memory *memory, pid_t tid, uint64_t pc)
{
	uint64_t way_out = 0;

	tracee_memory_reset(memory, tid);
	for (uint64_t at = pc + 4; at < pc + 4UL * MAX_INSTRUCTIONS; at += 4) {
		uint32_t instruction;
		struct insn insn;

		if (!tracee_memory_read(memory, at, &instruction, sizeof(instruction)))
			return false;
		if (is_exclusive(instruction) && !(instruction & LOAD_BIT))
			return set_breakpoints(tid, at + 4,
					       way_out >= pc && way_out <= at + 4 ? 0 : way_out);
		decode(&arch_aarch64, (const uint8_t *)&instruction, sizeof(instruction), at,
		       &insn);
		if (insn.flow == FLOW_BRANCH && (!way_out || way_out == insn.target))
			way_out = insn.target;
		else if (insn.flow != FLOW_NEXT)
			return false;
	}
	return false;
}

void exclusive_unfence(pid_t tid)
{
	set_breakpoints(tid, 0, 0);
}
