/*
 * A shadow stack: the calls that a traced thread has really made, against which rules are
 * checked. A mismatch is not counted as wrong at once, because code such as longjmp rightly
 * describes the frame that it is about to jump to. It stays pending until the way in which its
 * frame ends decides it. A shadow owns its stacks and borrows the findings.
 */
#ifndef AUDIT_RUN_SHADOW_H
#define AUDIT_RUN_SHADOW_H

#include "audit_run/findings.h"

#define MAX_SUSPENDED 64

struct shadow_frame {
	/* The caller's sp, pc and fp; for a signal, those that it interrupted. */
	uint64_t cfa, ra, fp;
	size_t first_mismatch; /* where its entries begin in call_stack.mismatches */
	bool is_signal;
	bool is_unsure; /* control came back to it in some other way than by a return */
};

/* One execution of an instruction whose rule disagreed with the shadow stack. */
struct mismatch {
	uint32_t site;	   /* an index into findings->sites */
	bool needs_return; /* a `stop` is disproved only when its frame returns */
};

struct call_stack {
	VEC(struct shadow_frame) frames;
	VEC(struct mismatch) mismatches;
};

struct shadow {
	struct findings *findings;
	struct call_stack live;
	/* The stacks of suspended coroutines, the oldest first. */
	VEC(struct call_stack) suspended;
	bool has_root; /* an empty stack means the thread's first frame, not an unknown caller */
};

/* Counts the pending mismatches of frames that never returned, and frees all stacks. */
void shadow_end(struct shadow *shadow);

/* These three return false without memory. */
bool shadow_copy(struct shadow *child, const struct shadow *parent);
bool shadow_push(struct shadow *shadow, struct shadow_frame frame);
bool shadow_add_mismatch(struct shadow *shadow, uint32_t site, bool needs_return);

static inline const struct shadow_frame *shadow_top(const struct shadow *shadow)
{
	return shadow->live.frames.len ? vec_last(&shadow->live.frames) : NULL;
}

/* Pops the top frame, which has returned normally. Its mismatches count as wrong rules. */
void shadow_return(struct shadow *shadow);
/*
 * Control went to pc and sp, and not to the top frame's caller: a longjmp, an exception or a
 * switch of stacks.
 */
void shadow_jump(struct shadow *shadow, uint64_t pc, uint64_t sp);

#endif
