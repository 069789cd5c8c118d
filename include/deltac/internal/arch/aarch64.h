/* SPDX-License-Identifier: MIT */
/* aarch64 for the unwinder. arch/info.h says what each definition is for. */
#ifndef DELTAC_ARCH_AARCH64_H
#define DELTAC_ARCH_AARCH64_H

#include <deltac/internal/arch/info.h>

static const struct deltac_arch_info deltac_aarch64 = {
	.sp = DELTAC_AARCH64_SP,
	.fp = DELTAC_AARCH64_FP,
	.link = DELTAC_AARCH64_LR,
	.extra = DELTAC_NO_REGISTER,
	.result = 0,
	.syscall_scratch = 8,
	.instruction_align = 4,
	.pt_regs_words = 33,
	.result_word = 0,
	.signal_words = 33,
	.signal_regs_at = 312,
	.has_signed_returns = 1,
	.record_ends_frame = 0,
	/* The child's code is a function of its own, which follows after padding. */
	.clone_child_places = 4,
	.tcb_bytes = 16,
	.glibc_dtv_at = 0,
	.musl_dtv_at = -8,
	.musl_keys_at = -88,
	.go_g = 28,
	.go_switch_slack = 16,
	.go_switch_cfa = 16,
	.go_switch_saves_fp = 1,
	.go_cgocall_g_at = 0,
	.go_cgocall_depth_at = 8,
};

/* struct pt_regs and struct sigcontext both hold x0 to x30, sp and pc, in DWARF's order. */
DELTAC_INLINE int deltac_aarch64_take_registers(struct deltac_walk *w, int from_signal)
{
	(void)from_signal;
	__builtin_memcpy(w->regs, w->words, sizeof(w->regs));
	w->pc = w->words[32];
	w->known = 0xffffffff;
	return 0;
}

/* bl; or blr, with or without pointer authentication. */
DELTAC_INLINE int deltac_aarch64_ends_in_call(__u64 code)
{
	__u32 last = code >> 32;

	return last >> 26 == 0x25 || (last & 0xfefff000) == 0xd63f0000;
}

/* brk takes the place of the whole instruction. Debuggers give it 0, and uprobes 5. */
DELTAC_INLINE int deltac_aarch64_ends_in_probed_call(__u64 code)
{
	return code >> 32 == 0xd4200000 || code >> 32 == 0xd42000a0;
}

/* b; or br or ret, with or without pointer authentication. The function must have saved x30. */
DELTAC_INLINE int deltac_aarch64_ends_in_jump(__u64 code, int has_frame)
{
	__u32 last = code >> 32;

	return has_frame && (last >> 26 == 0x05 || (last & 0xfebff000) == 0xd61f0000);
}

/* nop, udf or brk. */
DELTAC_INLINE int deltac_aarch64_padding_at_end(__u64 code)
{
	__u32 last = code >> 32;

	return last == 0xd503201f || !(last >> 16) || (last & 0xffe0001f) == 0xd4200000 ? 4 : 0;
}

/* brk leaves the pc at itself. */
DELTAC_INLINE int deltac_aarch64_ends_in_breakpoint(__u16 code)
{
	(void)code;
	return 0;
}

/* The number of the last system call stays in x8. */
DELTAC_INLINE __u64 deltac_aarch64_after_clone(const struct deltac_walk *w)
{
	const __u64 clone = 220, clone3 = 435;

	return w->regs[8] == clone || w->regs[8] == clone3 ? w->pc : 0;
}

#ifdef __bpf__
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pt_regs___deltac_aarch64 {
	unsigned long orig_x0;
};

struct thread_struct___deltac_aarch64 {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___deltac_aarch64 {
	struct thread_struct___deltac_aarch64 thread;
};
#pragma clang attribute pop

DELTAC_INLINE int deltac_aarch64_is_host(void)
{
	return DELTAC_KERNEL_HAS(struct pt_regs___deltac_aarch64, orig_x0);
}

DELTAC_INLINE const void *
deltac_aarch64_thread_pointer_in(struct task_struct___deltac_aarch64 *task)
{
	return deltac_aarch64_is_host() ? &task->thread.uw.tp_value : 0;
}
#endif

#endif
