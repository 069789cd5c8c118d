/* Keeps the shadow stack in step with returns, long jumps and coroutine switches. */
#include "audit_run/shadow.h"

enum frame_end {
	RETURNED,
	ABANDONED,   /* a jump skipped the frame, or its stack ended */
	JUMPED_AWAY, /* the frame took part in the jump, so it may have described the target */
};

/* Pops a frame, and counts each of its mismatches as a wrong rule or as unchecked. */
static void pop(struct findings *findings, struct call_stack *stack, enum frame_end how)
{
	const struct shadow_frame *frame = &stack->frames.at[--stack->frames.len];

	while (stack->mismatches.len > frame->first_mismatch) {
		const struct mismatch *mismatch = &stack->mismatches.at[--stack->mismatches.len];
		bool is_wrong = how == RETURNED ||
				(how == ABANDONED && !frame->is_unsure && !mismatch->needs_return);

		findings->sites.at[mismatch->site].counts[is_wrong ? WAS_WRONG : WAS_UNCHECKED]++;
	}
}

static void abandon(struct findings *findings, struct call_stack *stack)
{
	while (stack->frames.len)
		pop(findings, stack, ABANDONED);
	vec_free(&stack->frames);
	vec_free(&stack->mismatches);
}

void shadow_end(struct shadow *shadow)
{
	abandon(shadow->findings, &shadow->live);
	vec_each (stack, &shadow->suspended)
		abandon(shadow->findings, stack);
	vec_free(&shadow->suspended);
	shadow->has_root = true;
}

bool shadow_push(struct shadow *shadow, struct shadow_frame frame)
{
	frame.first_mismatch = shadow->live.mismatches.len;
	return vec_push(&shadow->live.frames, frame);
}

bool shadow_copy(struct shadow *child, const struct shadow *parent)
{
	child->has_root = parent->has_root;
	vec_each (frame, &parent->live.frames)
		if (!shadow_push(child, *frame))
			return false;
	return true;
}

bool shadow_add_mismatch(struct shadow *shadow, uint32_t site, bool needs_return)
{
	return vec_push(&shadow->live.mismatches, (struct mismatch){ site, needs_return });
}

void shadow_return(struct shadow *shadow)
{
	pop(shadow->findings, &shadow->live, RETURNED);
}

/* Sets the live stack aside as a suspended coroutine, and starts an empty one. */
static void suspend(struct shadow *shadow)
{
	shadow->has_root = false;
	if (shadow->suspended.len == MAX_SUSPENDED) {
		abandon(shadow->findings, shadow->suspended.at);
		memmove(shadow->suspended.at, shadow->suspended.at + 1,
			--shadow->suspended.len * sizeof(*shadow->suspended.at));
	}
	if (!shadow->live.frames.len || !vec_push(&shadow->suspended, shadow->live))
		abandon(shadow->findings, &shadow->live);
	shadow->live = (struct call_stack){ 0 };
}

/*
 * Switches to the suspended stack that has a frame returning to pc and sp, if any has. Only
 * the top three frames count, since a coroutine resumes at or near the call that suspended it.
 */
static bool resume(struct shadow *shadow, uint64_t pc, uint64_t sp)
{
	for (size_t i = shadow->suspended.len; i--;) {
		struct call_stack stack = shadow->suspended.at[i];

		for (size_t at = stack.frames.len; at-- && stack.frames.len - at <= 3;) {
			if (stack.frames.at[at].ra != pc || stack.frames.at[at].cfa != sp)
				continue;
			memmove(shadow->suspended.at + i, shadow->suspended.at + i + 1,
				(--shadow->suspended.len - i) * sizeof(stack));
			suspend(shadow);
			while (stack.frames.len > at)
				pop(shadow->findings, &stack, JUMPED_AWAY);
			vec_each (frame, &stack.frames)
				frame->is_unsure = true;
			shadow->live = stack;
			return true;
		}
	}
	return false;
}

/* Pops to the frame on the live stack that holds sp, as longjmp and exceptions do. */
static bool unwind_to(struct shadow *shadow, uint64_t sp)
{
	struct call_stack *live = &shadow->live;

	for (size_t callee = live->frames.len; callee--;) {
		if (live->frames.at[callee].cfa > sp ||
		    (callee ? live->frames.at[callee - 1].cfa <= sp : live->frames.at[0].cfa != sp))
			continue;
		pop(shadow->findings, live, JUMPED_AWAY);
		while (live->frames.len > callee)
			pop(shadow->findings, live, ABANDONED);
		if (callee)
			vec_last(&live->frames)->is_unsure = true;
		return true;
	}
	return false;
}

void shadow_jump(struct shadow *shadow, uint64_t pc, uint64_t sp)
{
	struct call_stack *live = &shadow->live;
	bool was_known = live->frames.len;

	/*
	 * The frame that jumps may have been describing its target, so its mismatches prove
	 * nothing.
	 */
	for (; was_known && live->mismatches.len > vec_last(&live->frames)->first_mismatch;
	     live->mismatches.len--)
		shadow->findings->sites.at[vec_last(&live->mismatches)->site]
			.counts[WAS_UNCHECKED]++;
	if (resume(shadow, pc, sp)) {
		shadow->findings->stack_switches++;
	} else if (unwind_to(shadow, sp)) {
		shadow->findings->long_jumps++;
	} else if (was_known) {
		shadow->findings->stack_switches++;
		suspend(shadow);
	}
}
