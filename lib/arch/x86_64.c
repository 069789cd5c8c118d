#include <deltac/rule.h>
#include <elf.h>

#include "arch/arch.h"

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.machine = EM_X86_64,
	.number = DELTAC_ARCH_X86_64,
	.instruction_align = 1,
	.relative_relocation = R_X86_64_RELATIVE,
	.word_relocation = R_X86_64_64,
	.callee_saved = 1U << 3 | 1U << 6 | 0xfU << 12,
	.sp = DELTAC_X86_64_SP,
	.fp = DELTAC_X86_64_FP,
	.link = ARCH_NO_REGISTER,
	.pc = 16,
	.extra = DELTAC_X86_64_BX,
	.vector_length = ARCH_NO_REGISTER,
	.registers = { "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10",
		       "r11", "r12", "r13", "r14", "r15" },
	.sigreturn = {
		{ "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9 }, /* mov $15, %rax; syscall */
		{ "\xb8\x0f\x00\x00\x00\x0f\x05", 7 },	       /* mov $15, %eax; syscall */
	},
	.signal_sp_offset = 160,
	.has_plt_rule = true,
};
