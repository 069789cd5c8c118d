/* SPDX-License-Identifier: MIT */
/*
 * The list of interpreters, and the walk over a thread's interpreted frames in any of them.
 */
#ifndef DELTAC_INTERPRETER_H
#define DELTAC_INTERPRETER_H

#include <deltac/internal/interpreter/python.h>

/*
 * Each entry has the suffix of its enum deltac_interpreter, the name in its symbols, and the
 * mark of its frames in deltac's output.
 */
#define DELTAC_EACH_INTERPRETER(X, ...) X(PYTHON, python, "py", __VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses): these expand to the arms of one conditional. */
#define DELTAC_INTERPRETER_ARM(NUMBER, name, mark, number, function, ...) \
	(number) == DELTAC_INTERPRETER_##NUMBER ? deltac_##name##_##function(__VA_ARGS__):
#define DELTAC_INTERPRETER_CALL(number, function, ...) \
	(DELTAC_EACH_INTERPRETER(DELTAC_INTERPRETER_ARM, number, function, __VA_ARGS__) 0)
/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * Set the runtime, bias and thread pointer first. iter->frame stays 0 if
 * the thread has no such frames.
 */
DELTAC_INLINE void deltac_interp_begin(struct deltac_walk *w, struct deltac_interp_iter *iter)
{
	iter->frame = iter->entry_frame = iter->may_begin = 0;
	for (int i = 0; i < DELTAC_KNOWN_FRAMES; i++)
		iter->known[i].key = 0;
	(void)DELTAC_INTERPRETER_CALL(iter->runtime.interpreter, begin, w, iter,
				      iter->thread_pointer);
	iter->has_begun = iter->frame != 0;
}

/* In a list of such keys, this marks the entry frame address of those that follow. */
#define DELTAC_FRAME_ENTRY (DELTAC_FRAME_INTERPRETED | DELTAC_FRAME_EXACT)

/* For the frame that was last shown: a key for its name and its line together. */
DELTAC_INLINE __u64 deltac_interp_site(const struct deltac_interp_iter *iter)
{
	return deltac_frame_address(deltac_mix(iter->name.key, iter->line)) |
	       DELTAC_FRAME_INTERPRETED;
}

/*
 * Moves iter->frame to its caller. Returns 1 if iter->name and iter->line then show the frame that
 * it has left.
 */
DELTAC_GLOBAL int deltac_interp_next(struct deltac_walk *w, struct deltac_interp_iter *iter)
{
	if (!w || !iter)
		return 0;
	if (!DELTAC_INTERPRETER_CALL(iter->runtime.interpreter, next, w, iter))
		return 0;
	if (iter->is_repeat)
		return 1;
	iter->name.interpreter = iter->runtime.interpreter;
	iter->name.key = deltac_name_key(&iter->name);
	deltac_known_frame(iter)->key = iter->name.key;
	deltac_known_frame(iter)->line = iter->line;
	return 1;
}

#endif
