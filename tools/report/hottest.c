/* Counts samples by function. Functions of the same name in different files count separately. */
#include <string.h>

#include "report/report.h"

static int compare_names(const void *left, const void *right)
{
	const struct hot_function *a = left, *b = right;

	return strcmp(a->function, b->function) ?: strcmp(a->file, b->file);
}

static int compare_heat(const void *left, const void *right)
{
	const struct hot_function *a = left, *b = right;

	return COMPARE(b->self, a->self) ?: COMPARE(b->total, a->total) ?: compare_names(a, b);
}

static struct hot_function function_of(const struct profile_frame *frame)
{
	return (struct hot_function){ .function = frame->function, .file = frame->file };
}

/* Lists each distinct function once, sorted by name and file. */
static bool list_functions(const struct profile *profile, hot_vec *hot)
{
	size_t kept = 0;

	vec_each (frame, &profile->frames)
		if (!vec_push(hot, function_of(frame)))
			return false;
	vec_sort(hot, compare_names);
	vec_each (function, hot)
		if (!kept || compare_names(&hot->at[kept - 1], function) != 0)
			hot->at[kept++] = *function;
	hot->len = kept;
	return true;
}

/* Every wait ends in the same few functions of the kernel, which would crowd out their callers. */
static size_t first_counted(const struct profile *profile, const struct profile_stack *stack)
{
	for (size_t i = 0; profile->is_off_cpu && i < stack->depth; i++)
		if (!profile->frames.at[stack->frames[i]].is_kernel)
			return i;
	return 0;
}

bool report_hottest(const struct profile *profile, hot_vec *hot, struct deltac_error *err)
{
	size_t frame_count = profile->frames.len;
	scoped_free struct hot_function **by_frame = calloc(frame_count + 1, sizeof(*by_frame));
	scoped_free const void **last_stack = calloc(frame_count + 1, sizeof(*last_stack));

	if (!by_frame || !last_stack || !list_functions(profile, hot))
		return fail_memory(err);
	for (size_t i = 0; i < frame_count; i++) {
		struct hot_function key = function_of(&profile->frames.at[i]);

		by_frame[i] = vec_find(hot, &key, compare_names);
	}
	vec_each (stack, &profile->stacks) {
		size_t first = first_counted(profile, stack);

		for (size_t i = first; i < stack->depth; i++) {
			struct hot_function *function = by_frame[stack->frames[i]];

			if (i == first)
				function->self += stack->count;
			if (last_stack[function - hot->at] != stack)
				function->total += stack->count;
			last_stack[function - hot->at] = stack;
		}
	}
	vec_sort(hot, compare_heat);
	while (hot->len && !vec_last(hot)->total)
		hot->len--;
	return true;
}
