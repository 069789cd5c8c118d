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
	return (struct hot_function){ .function = frame->function,
				      .file = frame->file,
				      .language = frame->language,
				      .is_unnamed = frame->is_unnamed };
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

/* A frame's part of its function's counts. An interpreted function has a frame for each line. */
struct frame_heat {
	struct hot_function *function;
	uint64_t self, total;
};

static void count_stack(const struct profile_stack *stack, size_t first, bool only_interpreted,
			struct frame_heat *heats, const hot_vec *hot, const void **last_stack)
{
	uint64_t self = stack->count;

	for (size_t i = first; i < stack->depth; i++) {
		struct frame_heat *heat = &heats[stack->frames[i]];

		if (only_interpreted && !heat->function->language)
			continue;
		heat->self += self;
		heat->total += stack->count;
		heat->function->self += self;
		self = 0;
		if (last_stack[heat->function - hot->at] != stack)
			heat->function->total += stack->count;
		last_stack[heat->function - hot->at] = stack;
	}
}

static bool find_hottest_lines(const struct profile *profile, const struct frame_heat *heats,
			       const hot_vec *hot)
{
	scoped_free struct frame_heat *best = calloc(hot->len + 1, sizeof(*best));

	for (size_t i = 0; best && i < profile->frames.len; i++) {
		struct frame_heat *other = &best[heats[i].function - hot->at];

		if (!heats[i].function->language ||
		    (COMPARE(heats[i].self, other->self)
			     ?: COMPARE(heats[i].total, other->total)) <= 0)
			continue;
		*other = heats[i];
		other->function->line = profile->frames.at[i].line;
	}
	return best;
}

bool report_hottest(const struct profile *profile, bool only_interpreted, hot_vec *hot,
		    struct deltac_error *err)
{
	size_t frame_count = profile->frames.len;
	scoped_free struct frame_heat *heats = calloc(frame_count + 1, sizeof(*heats));
	scoped_free const void **last_stack = calloc(frame_count + 1, sizeof(*last_stack));

	if (!heats || !last_stack || !list_functions(profile, hot))
		return fail_memory(err);
	for (size_t i = 0; i < frame_count; i++) {
		struct hot_function key = function_of(&profile->frames.at[i]);

		heats[i].function = vec_find(hot, &key, compare_names);
	}
	vec_each (stack, &profile->stacks)
		count_stack(stack, first_counted(profile, stack), only_interpreted, heats, hot,
			    last_stack);
	if (!find_hottest_lines(profile, heats, hot))
		return fail_memory(err);
	vec_sort(hot, compare_heat);
	while (hot->len && !vec_last(hot)->total)
		hot->len--;
	return true;
}

bool report_unnamed_files(const hot_vec *functions, hot_vec *files, struct deltac_error *err)
{
	size_t kept = 0;

	/* No package has the names of [vdso]'s inner functions. */
	vec_each (hot, functions)
		if (hot->is_unnamed && hot->self && *hot->file != '[' &&
		    !vec_push(files, (struct hot_function){ .function = "",
							    .file = hot->file,
							    .self = hot->self }))
			return fail_memory(err);
	vec_sort(files, compare_names);
	vec_each (file, files) {
		if (kept && compare_names(&files->at[kept - 1], file) == 0)
			files->at[kept - 1].self += file->self;
		else
			files->at[kept++] = *file;
	}
	files->len = kept;
	vec_sort(files, compare_heat);
	return true;
}
