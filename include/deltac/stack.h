/* SPDX-License-Identifier: MIT */
/* The flags of a walk and of its frames, and why it ends, for BPF programs and user space alike. */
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
	DELTAC_END_NO_PROCESS, /* only in `deltac profile`: the process could not be read */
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
	DELTAC_END_NO_CALL, /* an interrupted frame's rule gives an address that follows no call */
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
		"other",       "root",	     "kernel",	     "no-process",
		"no-mapping",  "not-loaded", "no-rule",	     "unsupported",
		"no-register", "unreadable", "no-progress",  "bad-address",
		"too-deep",    "busy",	     "return-probe", "no-call",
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
	/* Also where no mapping is found. */
	DELTAC_FOLLOW_UNMAPPED = 2,
	/* For deltac_trace: also give the frames of runtimes, such as Python's. */
	DELTAC_INTERPRETED = 4,
};

/* What deltac_unwind gives (deltac/unwind.bpf.h). */
struct deltac_stack {
	struct {
		__u32 end; /* enum deltac_end */
	} walk;
	__u64 depth;
	__u64 frames[DELTAC_MAX_FRAMES]; /* from the leaf to the root */
};

#endif
