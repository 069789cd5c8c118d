/* SPDX-License-Identifier: MIT */
/* x86-64 for the unwinder. arch/info.h says what each definition is for. */
#ifndef DELTAC_ARCH_X86_64_H
#define DELTAC_ARCH_X86_64_H

#include <deltac/internal/arch/info.h>

static const struct deltac_arch_info deltac_x86_64 = {
	.sp = DELTAC_X86_64_SP,
	.fp = DELTAC_X86_64_FP,
	.link = DELTAC_NO_REGISTER,
	.extra = DELTAC_X86_64_BX,
	.result = 0,
	.syscall_scratch = DELTAC_X86_64_CX,
	.page_shift = 12,
	.instruction_align = 1,
	.pt_regs_words = 20,
	.result_word = 10,
	.signal_words = 17,
	.signal_regs_at = 40,
	.has_signed_returns = 0,
	.record_ends_frame = 1,
	.clone_child_places = 1,
	.tcb_bytes = 0,
	.glibc_dtv_at = 8,
	.musl_dtv_at = 8,
	.musl_keys_at = 128,
	.go_g = 14,
	.go_switch_slack = 80,
	.go_switch_cfa = 8,
	.go_switch_saves_fp = 0,
	.go_cgocall_g_at = 48,
	.go_cgocall_depth_at = 40,
};

DELTAC_INLINE int deltac_x86_64_take_registers(struct deltac_walk *w, int from_signal)
{
	/*
	 * struct sigcontext and struct pt_regs order the registers differently. These
	 * are the DWARF numbers of the first 15 words, a hex digit each from the right.
	 */
	const __u64 order = from_signal ? 0x2013645fedcba98ULL : 0x5412089ab36cdefULL;

	for (int i = 0; i < 15; i++)
		w->regs[order >> 4 * i & 15] = w->words[i];
	w->regs[DELTAC_X86_64_SP] = w->words[from_signal ? 15 : 19];
	w->pc = w->words[16];
	w->known = 0xffff;
	return 0;
}

/* Does the code end in an instruction of these two bytes, less ModRM's mod and r/m, and an operand?
 */
DELTAC_INLINE int deltac_x86_64_ends_in_indirect(__u64 code, __u64 opcode)
{
	/* A bit for each length that it can have, without its prefixes. */
	const __u32 lengths = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6 | 1 << 7;

	for (int length = 2; length < 8; length++)
		if (lengths >> length & 1 && (code >> (64 - 8 * length) & 0x38ff) == opcode)
			return 1;
	return 0;
}

/* e8, or ff /2. */
DELTAC_INLINE int deltac_x86_64_ends_in_call(__u64 code)
{
	return (code >> 24 & 0xff) == 0xe8 || deltac_x86_64_ends_in_indirect(code, 0x10ff);
}

/* int3, which is cc, takes the place of the first byte. Linkers also pad with it. */
DELTAC_INLINE int deltac_x86_64_ends_in_probed_call(__u64 code)
{
	return code >> 56 != 0xcc &&
	       ((code >> 24 & 0xff) == 0xcc || deltac_x86_64_ends_in_indirect(code, 0x10cc));
}

/* e9, eb or ff /4. After two pushes a ret serves too, but without a frame it ends a function. */
DELTAC_INLINE int deltac_x86_64_ends_in_jump(__u64 code, int has_frame)
{
	return (code >> 24 & 0xff) == 0xe9 || (code >> 48 & 0xff) == 0xeb ||
	       deltac_x86_64_ends_in_indirect(code, 0x20ff) || (has_frame && code >> 56 == 0xc3);
}

/* nop, int3, ud2, the long nops, and their prefixes. */
DELTAC_INLINE int deltac_x86_64_padding_at_end(__u64 code)
{
	const __u64 last = code >> 56;

	if (last == 0x90 || last == 0xcc || last == 0x66 || last == 0x2e)
		return 1;
	return code >> 48 == 0x0b0f	? 2
	       : code >> 40 == 0x1f0f	? 3
	       : code >> 32 == 0x401f0f ? 4
	       : code >> 24 == 0x441f0f ? 5
	       : code >> 8 == 0x801f0f	? 7
	       : code == 0x841f0f	? 8
					: 0;
}

/* int3 is cc. After eb or 6a that byte is the operand of a jump or of a push. */
DELTAC_INLINE int deltac_x86_64_ends_in_breakpoint(__u16 code)
{
	return code >> 8 == 0xcc && code != 0xcceb && code != 0xcc6a;
}

/* The syscall instruction leaves the address after itself in rcx. */
DELTAC_INLINE __u64 deltac_x86_64_after_clone(const struct deltac_walk *w)
{
	__u64 after = w->regs[DELTAC_X86_64_CX];

	return w->pc - after < DELTAC_CLONE_CHILD_AT ? after : 0;
}

#ifdef __bpf__
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pt_regs___deltac_x86_64 {
	unsigned long orig_ax;
};

struct thread_struct___deltac_x86_64 {
	unsigned long fsbase;
};

struct task_struct___deltac_x86_64 {
	struct thread_struct___deltac_x86_64 thread;
};
#pragma clang attribute pop

DELTAC_INLINE int deltac_x86_64_is_host(void)
{
	return DELTAC_KERNEL_HAS(struct pt_regs___deltac_x86_64, orig_ax);
}

DELTAC_INLINE const void *deltac_x86_64_thread_pointer_in(struct task_struct___deltac_x86_64 *task)
{
	return deltac_x86_64_is_host() ? &task->thread.fsbase : 0;
}
#endif

#endif
