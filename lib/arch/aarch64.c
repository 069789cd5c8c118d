#include <deltac/rule.h>
#include <elf.h>

#include "arch/arch.h"

const struct arch arch_aarch64 = {
	.name = "aarch64",
	.machine = EM_AARCH64,
	.number = DELTAC_ARCH_AARCH64,
	.instruction_align = 4,
	.relative_relocation = R_AARCH64_RELATIVE,
	.word_relocation = R_AARCH64_ABS64,
	.callee_saved = 0x7ffU << 19,
	.sp = DELTAC_AARCH64_SP,
	.fp = DELTAC_AARCH64_FP,
	.link = DELTAC_AARCH64_LR,
	.pc = 32,
	.extra = ARCH_NO_REGISTER,
	.vector_length = 46,
	.registers = { "x0",  "x1",  "x2",  "x3",  "x4",  "x5",	 "x6",	"x7",  "x8",  "x9",  "x10",
		       "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
		       "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp" },
	.sigreturn = {
		{ "\x68\x11\x80\xd2\x01\x00\x00\xd4", 8 }, /* mov x8, #139; svc #0 */
		{ "\x68\x11\x80\x52\x01\x00\x00\xd4", 8 }, /* mov w8, #139; svc #0 */
	},
	.signal_sp_offset = 560,
};
