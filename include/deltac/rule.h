/* SPDX-License-Identifier: MIT */
/*
 * An unwind rule: how to get from one frame to its caller's. Programs and BPF
 * programs share these records, and the numbers are those that blobs store.
 */
#ifndef DELTAC_RULE_H
#define DELTAC_RULE_H

/* A BPF program has these types already, from linux/bpf.h or from any vmlinux.h. */
#ifndef __bpf__
#include <linux/types.h>
#endif

#define DELTAC_INLINE static inline __attribute__((always_inline))

/* Append only. */
enum deltac_arch {
	DELTAC_ARCH_X86_64,
	DELTAC_ARCH_AARCH64,
};

/* DWARF register numbers. */
enum deltac_register {
	DELTAC_X86_64_CX = 2,
	DELTAC_X86_64_BX = 3,
	DELTAC_X86_64_FP = 6,
	DELTAC_X86_64_SP = 7,
	DELTAC_AARCH64_FP = 29,
	DELTAC_AARCH64_LR = 30,
	DELTAC_AARCH64_SP = 31,
};

enum deltac_kind {
	DELTAC_NONE,	    /* nothing is known about the address */
	DELTAC_FRAME,	    /* cfa, ra and fp say how to unwind; the caller's sp is the CFA */
	DELTAC_STOP,	    /* the true root of the stack */
	DELTAC_SIGNAL,	    /* the caller's registers are in the kernel's signal frame */
	DELTAC_PLT,	    /* cfa = rsp + 8, or rsp + 16 from byte 11 of 16; ra = [cfa - 8] */
	DELTAC_UNSUPPORTED, /* known, but no rule can say it: see reason */
};

/* Later releases may add sources. */
enum deltac_source {
	DELTAC_FROM_NOWHERE, /* only with DELTAC_NONE */
	DELTAC_FROM_EH_FRAME,
	DELTAC_FROM_DEBUG_FRAME,
	DELTAC_FROM_DEBUG_FILE,
	DELTAC_FROM_GO,
	DELTAC_FROM_INFERENCE,
	DELTAC_FROM_REPAIR, /* in the place of CFI that the code contradicts */
};

/* Later releases may add reasons. */
enum deltac_reason {
	DELTAC_WHY_OTHER,
	DELTAC_WHY_CFA,		 /* the CFA has none of the forms below */
	DELTAC_WHY_RA,		 /* the return address is in none of the places below */
	DELTAC_WHY_FP,		 /* the frame pointer is in none of them */
	DELTAC_WHY_SP,		 /* the caller's stack pointer is not the CFA */
	DELTAC_WHY_VECTOR,	 /* the frame's size depends on the SVE vector length */
	DELTAC_WHY_OPCODE,	 /* a call-frame instruction of another vendor */
	DELTAC_WHY_NESTING,	 /* too many remembered states */
	DELTAC_WHY_STACK_SWITCH, /* the code runs on another stack than its caller */
	DELTAC_WHY_FALSE_CFI,	 /* the code contradicts the CFI, and shows no true rule */
};

/*
 * What an unwinder needs to cross from one stack to another. The rule is true
 * without its hint, so one that is unknown may be ignored. Later releases may add more.
 */
enum deltac_hint {
	DELTAC_HINT_NONE,
	/* With DELTAC_FRAME: */
	DELTAC_HINT_OTHER_STACK, /* the CIE marks a signal frame, so the CFA may lie below sp */
	DELTAC_HINT_COROUTINE,	 /* no call ends here: such a return address is a planted root */
	/* With DELTAC_WHY_STACK_SWITCH, how Go's runtime saved the stack that it left: */
	DELTAC_HINT_GO_SYSTEMSTACK, /* the goroutine's g.sched.sp is this function's sp */
	DELTAC_HINT_GO_MORESTACK,   /* g.sched has the caller's registers */
	DELTAC_HINT_GO_CGOCALL,	    /* the frame holds g, and the depth of sp in its stack */
};

enum deltac_cfa_form {
	DELTAC_CFA_REGISTER, /* reg + offset */
	DELTAC_CFA_LOADED,   /* [reg + offset + index * scale] + addend */
};

/* Registers have their DWARF numbers. Fields that a form does not use are 0. */
struct deltac_cfa {
	__u8 form;
	__u8 reg;
	__u8 index;
	__u8 scale; /* 0: no index */
	__s32 offset;
	__s32 addend;
};

enum deltac_place {
	DELTAC_UNTRACKED, /* only for the extra register */
	DELTAC_SAME,	  /* the register still holds the caller's value */
	DELTAC_UNDEFINED, /* the caller's value is lost */
	DELTAC_AT_CFA,	  /* [cfa + offset] */
	DELTAC_AT_REG,	  /* [reg + offset] */
	DELTAC_IN_REG,	  /* reg */
};

/* Where the caller's value of a register is: a DWARF register rule. */
struct deltac_saved {
	__u8 place;
	__u8 reg;
	__u16 zero;
	__s32 offset;
};

struct deltac_rule {
	__u8 kind;
	__u8 source;
	__u8 reason;
	__u8 hint;
	struct deltac_cfa cfa;
	struct deltac_saved ra; /* at the CFA, at a register or in one */
	struct deltac_saved fp; /* rbp or x29 */
	/* rbx, in x86-64 files where some frame keeps its CFA there, as ld.so does. */
	struct deltac_saved extra;
};

#endif
