/* Takes frames out of a finished profile's stacks, and leaves their counts as they are. */
#include "report/report.h"

static bool is_native(const struct profile_frame *frame)
{
	return frame->kind == FRAME_NATIVE || frame->kind == FRAME_INLINED;
}

/* The innermost physical frame in user space, or else the leaf. */
static uint32_t innermost_function(const struct profile *profile, const struct profile_stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++) {
		const struct profile_frame *frame = &profile->frames.at[stack->frames[i]];

		if (!frame->is_kernel && frame->kind == FRAME_NATIVE)
			return stack->frames[i];
	}
	return stack->frames[0];
}

void report_drop_native(struct profile *profile)
{
	vec_each (stack, &profile->stacks) {
		size_t kept = 0;

		for (size_t i = 0; i < stack->depth; i++)
			if (!is_native(&profile->frames.at[stack->frames[i]]))
				stack->frames[kept++] = stack->frames[i];
		if (!kept && stack->depth)
			stack->frames[kept++] = innermost_function(profile, stack);
		stack->depth = kept;
	}
}
