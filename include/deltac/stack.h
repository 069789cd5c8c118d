/* SPDX-License-Identifier: MIT */
/* What the unwinder works on and what it gives, for BPF programs and user space alike. */
#ifndef DELTAC_STACK_H
#define DELTAC_STACK_H

#include <deltac/rule.h>

/* Define it before this header, on both sides, to change it. */
#ifndef DELTAC_MAX_FRAMES
#define DELTAC_MAX_FRAMES 512
#endif

/* Why a walk ended. Later releases may add reasons. */
enum deltac_end {
	DELTAC_END_NOT_YET,
	DELTAC_END_ROOT,       /* the stack is whole */
	DELTAC_END_KERNEL,     /* whole too: a kernel thread, or one amid exec or exit */
	DELTAC_END_NO_PROCESS, /* the process is not registered, or not since its last exec */
	DELTAC_END_NO_MAPPING, /* no executable mapping is known at the address */
	DELTAC_END_NOT_LOADED, /* the file's rules are not in the maps */
	DELTAC_END_NO_RULE,
	DELTAC_END_UNSUPPORTED,
	DELTAC_END_NO_REGISTER, /* the rule needs a register whose value is lost */
	DELTAC_END_UNREADABLE,	/* the stack's memory cannot be read */
	DELTAC_END_NO_PROGRESS, /* the caller's frame is not above its callee's */
	DELTAC_END_BAD_ADDRESS, /* the return address cannot be one */
	DELTAC_END_TOO_DEEP,
	DELTAC_END_BUSY,	 /* other walks on this CPU hold all the scratch space */
	DELTAC_END_RETURN_PROBE, /* a uprobe's trampoline hides the true address */
	DELTAC_END_COUNT,
};

DELTAC_INLINE int deltac_end_is_whole(__u32 end)
{
	return end == DELTAC_END_ROOT || end == DELTAC_END_KERNEL;
}

#ifndef __bpf__
static inline const char *deltac_end_name(__u32 end)
{
	static const char *const names[DELTAC_END_COUNT] = {
		"other",       "root",	      "kernel",	     "no-process",  "no-mapping",
		"not-loaded",  "no-rule",     "unsupported", "no-register", "unreadable",
		"no-progress", "bad-address", "too-deep",    "busy",	    "return-probe",
	};

	return names[end < DELTAC_END_COUNT ? end : 0];
}
#endif

/* A frame is a run-time address with these flags. */
#define DELTAC_FRAME_EXACT (1ULL << 62) /* not a return address: name it as it is, not minus 1 */
#define DELTAC_FRAME_GUESS (1ULL << 63) /* rests on a frame pointer or an assumed register */
/* Only with DELTAC_INTERPRETED. In place of an address it has a line number, or 0. */
#define DELTAC_FRAME_INTERPRETED (1ULL << 61)
/* Only from deltac_trace: the frame is in a file that was not loaded. See deltac/trace.h. */
#define DELTAC_FRAME_NOT_LOADED (1ULL << 60)

DELTAC_INLINE __u64 deltac_frame_address(__u64 frame)
{
	return frame & ~(DELTAC_FRAME_EXACT | DELTAC_FRAME_GUESS | DELTAC_FRAME_INTERPRETED |
			 DELTAC_FRAME_NOT_LOADED);
}

enum deltac_walk_flag {
	/*
	 * Guess where the walk would end, if the result passes the checks: follow a
	 * frame pointer for want of a rule, or assume that callees left a register alone.
	 */
	DELTAC_FOLLOW_FP = 1,
	/* Also where no mapping is registered, as for JIT code. */
	DELTAC_FOLLOW_UNMAPPED = 2,
	/* For deltac_trace: also give an interpreter's frames, such as Python's. */
	DELTAC_INTERPRETED = 4,
};

/* A walk in progress: the registers of its current frame, and the unwinder's working memory. */
struct deltac_walk {
	__u64 regs[32]; /* by DWARF number */
	__u64 pc;
	__u64 stack_top;    /* the stack pointer with which the program began, or 0 */
	__u64 address_mask; /* clears the signature of an aarch64 return address */
	__u32 known;	    /* a bit for each register that holds this frame's value */
	__u32 pid;
	__extension__ union {
		__u8 arch;    /* enum deltac_arch */
		__u8 aarch64; /* its name in 0.1.0 */
	};
	__u8 flags;    /* enum deltac_walk_flag */
	__u8 is_exact; /* pc is not a return address */
	__u8 guessed;  /* if pc is a guess, the enum deltac_end that the guess avoided */
	__u8 end;      /* enum deltac_end; 0 while the walk goes on */
	__extension__ union {
		struct {
			__u8 assumed : 1; /* the rest of the walk rests on an assumed register */
			__u8 has_returned : 1; /* pc is exact, but is to be named by the call before
						  it */
			__u8 descents : 6;     /* steps that did not go up the stack; it wraps */
		};
		__u8 zero; /* its name in 0.1.0 */
	};
	__u16 mapping; /* for deltac_find_rule: the last range found, or the scratch space */
	struct deltac_rule rule;
	__u64 words[33]; /* for reading memory; the last also serves deltac_closes_loop */
};

struct deltac_stack {
	struct deltac_walk walk; /* walk.end says why it ended; the rest is the unwinder's own */
	__u64 depth;
	__u64 frames[DELTAC_MAX_FRAMES]; /* from the leaf to the root */
};

#define DELTAC_MAX_MAPPINGS 500

struct deltac_code_range {
	__u64 start, end;
	__u64 bias; /* run-time address - ELF address */
	__u64 file; /* 0: code that is in no file */
};

/* The value of deltac_processes, a HASH by process ID. */
struct deltac_process {
	/* The kernel's start_stack and start_code, by which an exec or a reused ID is noticed. */
	__u64 stack_top, code_start;
	__u32 cookie; /* any number; deltac_begin returns it */
	__u32 count;
	struct deltac_code_range ranges[DELTAC_MAX_MAPPINGS]; /* sorted */
};

/* The section .rodata.deltac of a BPF object, which deltac_maps_bind fills in. */
struct deltac_config {
	__u32 layout; /* enum deltac_layout */
	__extension__ union {
		__u32 arch;    /* enum deltac_arch */
		__u32 aarch64; /* its name in 0.1.0 */
	};
	__u32 pid_namespace; /* the inode of the one whose IDs are used; 0: the first */
	__u32 zero;
};

#endif
