/*
 * The calls that a thread has really made. A frame's rules are held against it
 * at each instruction, but found wrong only once it is sure that the frame was
 * what it seemed: code such as longjmp rightly describes the frame that it is
 * about to jump to.
 */
#ifndef AUDIT_RUN_SHADOW_H
#define AUDIT_RUN_SHADOW_H

#include "audit_run/findings.h"

#define MAX_PARKED 64

struct shadow_frame {
	/* The caller's sp, pc and fp; for a signal, those that it interrupted. */
	uint64_t cfa, ra, fp;
	size_t first_doubt;
	bool is_signal;
	bool is_unsure; /* control came back to it in some other way than by a return */
};

/* A site whose rule disagreed. */
struct doubt {
	uint32_t site;
	bool needs_return; /* a `stop` is disproved only when its frame returns */
};

struct call_stack {
	VEC(struct shadow_frame) frames;
	VEC(struct doubt) doubts;
};

struct shadow {
	struct findings *findings;
	struct call_stack live;
	/* Those of coroutines that were left, the oldest first. */
	VEC(struct call_stack) parked;
	bool has_root; /* an empty stack is the thread's first frame, not an unknown one */
};

/* Settles the doubts of the frames that never returned, and empties the shadow. */
void shadow_end(struct shadow *shadow);

/* These are false without memory. */
bool shadow_copy(struct shadow *child, const struct shadow *parent);
bool shadow_push(struct shadow *shadow, struct shadow_frame frame);
bool shadow_doubt(struct shadow *shadow, uint32_t site, bool needs_return);

static inline const struct shadow_frame *shadow_top(const struct shadow *shadow)
{
	return shadow->live.frames.len ? vec_last(&shadow->live.frames) : NULL;
}

void shadow_return(struct shadow *shadow);
/* Control went to pc, with sp, and not to the top frame's caller. */
void shadow_jump(struct shadow *shadow, uint64_t pc, uint64_t sp);

#endif
