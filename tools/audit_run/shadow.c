#include "audit_run/shadow.h"

enum leaving {
	RETURNED,
	ABANDONED,
	JUMPED_AWAY,
};

static void pop(struct findings *findings, struct call_stack *stack, enum leaving how)
{
	const struct shadow_frame *frame = &stack->frames.at[--stack->frames.len];

	while (stack->doubts.len > frame->first_doubt) {
		const struct doubt *doubt = &stack->doubts.at[--stack->doubts.len];
		bool is_wrong = how == RETURNED ||
				(how == ABANDONED && !frame->is_unsure && !doubt->needs_return);

		findings->sites.at[doubt->site].counts[is_wrong ? WAS_WRONG : WAS_UNCHECKED]++;
	}
}

static void abandon(struct findings *findings, struct call_stack *stack)
{
	while (stack->frames.len)
		pop(findings, stack, ABANDONED);
	vec_free(&stack->frames);
	vec_free(&stack->doubts);
}

void shadow_end(struct shadow *shadow)
{
	abandon(shadow->findings, &shadow->live);
	vec_each (stack, &shadow->parked)
		abandon(shadow->findings, stack);
	vec_free(&shadow->parked);
	shadow->has_root = true;
}

bool shadow_push(struct shadow *shadow, struct shadow_frame frame)
{
	frame.first_doubt = shadow->live.doubts.len;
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

bool shadow_doubt(struct shadow *shadow, uint32_t site, bool needs_return)
{
	return vec_push(&shadow->live.doubts, (struct doubt){ site, needs_return });
}

void shadow_return(struct shadow *shadow)
{
	pop(shadow->findings, &shadow->live, RETURNED);
}

static void park(struct shadow *shadow)
{
	shadow->has_root = false;
	if (shadow->parked.len == MAX_PARKED) {
		abandon(shadow->findings, shadow->parked.at);
		memmove(shadow->parked.at, shadow->parked.at + 1,
			--shadow->parked.len * sizeof(*shadow->parked.at));
	}
	if (!shadow->live.frames.len || !vec_push(&shadow->parked, shadow->live))
		abandon(shadow->findings, &shadow->live);
	shadow->live = (struct call_stack){ 0 };
}

/* A coroutine comes back by a return from the call that left it, or from one just outside. */
static bool resume(struct shadow *shadow, uint64_t pc, uint64_t sp)
{
	for (size_t i = shadow->parked.len; i--;) {
		struct call_stack stack = shadow->parked.at[i];

		for (size_t at = stack.frames.len; at-- && stack.frames.len - at <= 3;) {
			if (stack.frames.at[at].ra != pc || stack.frames.at[at].cfa != sp)
				continue;
			memmove(shadow->parked.at + i, shadow->parked.at + i + 1,
				(--shadow->parked.len - i) * sizeof(stack));
			park(shadow);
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

/* As longjmp and exceptions do: to a frame that lies between two calls on this stack. */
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

	/* If this frame is leaving for good, it owes its caller no description any more. */
	for (; was_known && live->doubts.len > vec_last(&live->frames)->first_doubt;
	     live->doubts.len--)
		shadow->findings->sites.at[vec_last(&live->doubts)->site].counts[WAS_UNCHECKED]++;
	if (resume(shadow, pc, sp)) {
		shadow->findings->stack_switches++;
	} else if (unwind_to(shadow, sp)) {
		shadow->findings->long_jumps++;
	} else if (was_known) {
		shadow->findings->stack_switches++;
		park(shadow);
	}
}
