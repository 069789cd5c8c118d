/* SPDX-License-Identifier: MIT */
/*
 * The list of interpreters, and the walk over a thread's interpreted frames in any of them.
 * In a BPF program, include bpf/bpf_helpers.h first.
 */
#ifndef DELTAC_INTERPRETER_H
#define DELTAC_INTERPRETER_H

#include <deltac/interpreter/python.h>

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

/* Set the runtime and the bias first. s->frame stays 0 if the thread has no such frames. */
DELTAC_INLINE void deltac_script_begin(struct deltac_walk *w, struct deltac_script *s,
				       __u64 thread_pointer)
{
	s->frame = s->anchor = 0;
	(void)DELTAC_INTERPRETER_CALL(s->runtime.interpreter, begin, w, s, thread_pointer);
}

/* For the frame that was last shown: a key for its name and its line together. */
DELTAC_INLINE __u64 deltac_script_site(const struct deltac_script *s)
{
	return deltac_frame_address(deltac_mix(s->name.key, s->line)) | DELTAC_FRAME_INTERPRETED;
}

/* Leaves s->frame for its caller. Returns 1 if s->name and s->line then show what it has left. */
DELTAC_APART int deltac_script_next(struct deltac_walk *w, struct deltac_script *s)
{
	if (!w || !s)
		return 0;
	__builtin_memset(&s->name, 0, sizeof(s->name));
	s->line = 0;
	if (!DELTAC_INTERPRETER_CALL(s->runtime.interpreter, next, w, s))
		return 0;
	s->name.interpreter = s->runtime.interpreter;
	s->name.key = deltac_name_key(&s->name);
	return 1;
}

#endif
