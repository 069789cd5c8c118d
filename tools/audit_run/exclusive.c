/* Finds the exits of an exclusive sequence: after its store, and at most one branch target. */
#include "audit_run/exclusive.h"

#include "arch/decode.h"
#include "tracing/abi.h"

#define MAX_INSTRUCTIONS 16

static bool decode_at(const struct arch *arch, struct tracee_memory *memory, uint64_t address,
		      struct insn *insn)
{
	uint8_t code[16];
	size_t size = MIN(arch->max_instruction_bytes, sizeof(code));

	if (!tracee_memory_read(memory, address, code, size))
		return false;
	decode(arch, code, size, address, insn);
	return true;
}

bool exclusive_set_breakpoints(const struct arch *arch, struct tracee_memory *memory, pid_t tid,
			       uint64_t pc)
{
	const struct trace_abi *abi = trace_abi_of(arch);
	uint64_t at = pc, branch_target = 0;
	struct insn insn;

	if (!abi->set_breakpoints)
		return false;
	tracee_memory_reset(memory, tid);
	for (int i = 0; i < MAX_INSTRUCTIONS && decode_at(arch, memory, at, &insn); i++) {
		at += insn.size;
		if (insn.exclusive == EXCLUSIVE_STORE)
			return abi->set_breakpoints(
				tid, at,
				branch_target >= pc && branch_target <= at ? 0 : branch_target);
		if (insn.flow == FLOW_BRANCH && (!branch_target || branch_target == insn.target))
			branch_target = insn.target;
		else if (insn.flow != FLOW_NEXT)
			return false;
	}
	return false;
}

void exclusive_clear_breakpoints(const struct arch *arch, pid_t tid)
{
	trace_abi_of(arch)->set_breakpoints(tid, 0, 0);
}
