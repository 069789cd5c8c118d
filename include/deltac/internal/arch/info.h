/* SPDX-License-Identifier: MIT */
/*
 * What the unwinder must know about an architecture. The header of each one,
 * beside this file, defines a constant deltac_NAME of this type, and these functions:
 *
 * int deltac_NAME_take_registers(struct deltac_walk *, int from_signal)
 *	Sets regs, pc and known from walk->words, which hold the start of a struct
 *	pt_regs or the registers of a signal frame. Returns 0.
 * int deltac_NAME_ends_in_call(__u64 code)
 *	Do these 8 bytes of code, read as a little-endian number, end with a call?
 * int deltac_NAME_ends_in_probed_call(__u64 code)
 *	Or with what may be a call that a breakpoint has been written over?
 * int deltac_NAME_ends_in_jump(__u64 code, int has_frame)
 *	Or with a jump that can stand for a call, once its function has set a return address?
 *	has_frame is 0 if that function keeps nothing on the stack.
 * int deltac_NAME_padding_at_end(__u64 code)
 *	How many bytes a nop or a trap takes at their end; or 0.
 * int deltac_NAME_ends_in_breakpoint(__u16 code)
 *	May these 2 bytes end with a uprobe's breakpoint, which leaves the pc after itself?
 * __u64 deltac_NAME_after_clone(const struct deltac_walk *)
 *	If the registers are those of a thread in clone or just back from it, the
 *	address after the system call instruction; else 0.
 *
 * For BPF programs it also defines these, by CO-RE:
 *
 * int deltac_NAME_is_host(void)
 *	Is the running kernel one for this architecture?
 * const void *deltac_NAME_thread_pointer_in(task)
 *	The kernel address at which a struct task_struct keeps the user's thread pointer.
 */
#ifndef DELTAC_ARCH_INFO_H
#define DELTAC_ARCH_INFO_H

#include <deltac/stack.h>

/* A walk in progress: the registers of its current frame, and the unwinder's working memory. */
struct deltac_walk {
	__u64 regs[32]; /* by DWARF number */
	__u64 pc;
	__u64 frame;	    /* the one that the last step has left: a run-time address with flags */
	__u64 stack_top;    /* the stack pointer with which the program began, or 0 */
	__u64 address_mask; /* clears the signature of an aarch64 return address */
	__u32 known;	    /* a bit for each register that holds this frame's value */
	__u32 slot;	    /* in BPF, the number of the scratch space that holds the walk */
	__u8 arch;	    /* enum deltac_arch */
	__u8 flags;	    /* enum deltac_walk_flag */
	__u8 is_exact;	    /* pc is not a return address */
	__u8 has_returned;  /* pc is exact, but is to be named by the call before it */
	__u8 guessed;	    /* if pc is a guess, the enum deltac_end that the guess avoided */
	__u8 assumed;	    /* the rest of the walk rests on an assumed register */
	__u8 descents;	    /* steps that did not go up the stack; it wraps */
	__u8 end;	    /* enum deltac_end; 0 while the walk goes on */
	__u8 is_unchecked;  /* pc is the return address of an interrupted frame; see step_call.h */
	__u8 has_rule;	    /* a runtime has set `rule` for the next step */
	__u8 is_shared;	    /* while they are asked for one: pc may be in shared memory */
	struct deltac_rule rule;
	__u64 cycle_sp;	 /* the state of deltac_closes_loop */
	__u64 words[33]; /* for reading memory */
};

/* For copying a struct word by word. */
typedef __u64 __attribute__((may_alias)) deltac_any_word;

/* No rule names this register, and no walk knows it. */
#define DELTAC_NO_REGISTER 32

/* glibc, musl and Go have the child's own code at least this far past clone's system call. */
#define DELTAC_CLONE_CHILD_AT 12

/* Does the running kernel's struct have this field? The 2 is BPF_FIELD_EXISTS. */
#define DELTAC_KERNEL_HAS(type, field) __builtin_preserve_field_info(((type *)0)->field, 2)

struct deltac_arch_info {
	/* DWARF register numbers, or DELTAC_NO_REGISTER. */
	__u32 sp, fp;
	__u32 link;   /* where a call leaves the return address, if not on the stack */
	__u32 extra;  /* the register that deltac_rule.extra describes */
	__u32 result; /* of a function or a system call */
	/* One that every system call sets, but that /proc/PID/syscall does not show. */
	__u32 syscall_scratch;

	__u32 page_shift; /* 0 if that is the kernel's choice */
	__u32 instruction_align;
	__u32 pt_regs_words;  /* how many words take_registers reads from a struct pt_regs */
	__u32 result_word;    /* where a struct pt_regs has a function's result */
	__u32 signal_words;   /* how many words take_registers reads from a signal frame */
	__u32 signal_regs_at; /* their offset from the signal trampoline's sp */
	/* Return addresses may carry a signature above the virtual address. */
	__u32 has_signed_returns;
	/* The frame record ends the frame, so that the caller's sp is fp + 16. */
	__u32 record_ends_frame;
	/* At how many 16-byte steps from DELTAC_CLONE_CHILD_AT the child's code may begin. */
	__u32 clone_child_places;

	/* Static TLS begins this far above the thread pointer; with 0, it lies below that. */
	__u32 tcb_bytes;
	/* From the thread pointer to the pointers to the DTV, and to musl's values of pthread keys.
	 */
	__s32 glibc_dtv_at, musl_dtv_at, musl_keys_at;

	/* Go's runtime. Offsets are from the sp of systemstack or asmcgocall. */
	__u32 go_g;		   /* the register that holds the current goroutine */
	__u32 go_switch_slack;	   /* the most that they put on the system stack before a call */
	__u32 go_switch_cfa;	   /* their CFA, before the switch */
	__u32 go_switch_saves_fp;  /* the caller's fp is then in the word below sp */
	__u32 go_cgocall_g_at;	   /* where asmcgocall keeps the goroutine, after the switch */
	__u32 go_cgocall_depth_at; /* and how far its sp was below the top of that stack */
};

#endif
