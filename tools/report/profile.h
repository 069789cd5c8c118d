/*
 * A finished profile, which is the input of every report: each distinct stack with its
 * symbolized frames and its count. Whoever fills it in owns its arrays and strings.
 */
#ifndef REPORT_PROFILE_H
#define REPORT_PROFILE_H

#include <deltac/trace.h>
#include <stdio.h>

#include "base/error.h"
#include "base/vec.h"

enum frame_kind {
	FRAME_NATIVE,
	/* In the profile's frames and in every stack, the frame that it was inlined into comes
	 * next. */
	FRAME_INLINED,
	FRAME_JIT,
	FRAME_INTERPRETED,
};

/* The strings are unescaped, and may hold any bytes from the profiled files. */
struct profile_frame {
	const char *function; /* demangled; else FILE+0xSTART or [unknown] */
	const char *file;     /* a path, [kernel], [vdso] or [unknown] */
	const char *build_id; /* in hex, or "" */
	uint64_t address;     /* without the load bias; for a caller, inside the call instruction */
	bool is_kernel;
	bool is_guess;	 /* it rests on a frame pointer or an assumed register */
	bool is_unnamed; /* the function is FILE+0xSTART, and a debug file could name it */
	enum frame_kind kind;
	const char *system_name, *source; /* either may be NULL */
	unsigned int line;
	const char *language;	   /* with FRAME_INTERPRETED its mark, as "py"; else NULL */
	const char *language_name; /* as "Python" or ".NET", also with FRAME_JIT; or NULL */
	bool is_inlined;	   /* with FRAME_INTERPRETED: by a JIT, into the next */
};

struct profile_stack {
	const char *command;
	const char *incomplete; /* why it did not reach its root, or NULL */
	uint32_t *frames;	/* indices in the profile's frames, from the leaf to the root */
	size_t depth;
	uint64_t count;
	pid_t pid, tid;			/* or 0 */
	const char *cgroup, *container; /* either may be NULL */
	const struct deltac_span *span; /* zeros or NULL if it has none */
};

/* Stacks are distinct by address, so several may have the same function names. */
struct profile {
	VEC(struct profile_frame) frames;
	VEC(struct profile_stack) stacks;
	const char *title;
	string_vec labels;   /* for all stacks: a key, its value, and so on */
	const char *program; /* the main executable's path, or NULL */
	uint64_t period_ns;  /* CPU time for each sample; 0 if samples are calls of a probe */
	bool is_off_cpu;     /* the counts are microseconds for which threads were blocked */
	uint64_t start_ns;   /* since 1970 */
	uint64_t duration_ns;
};

#endif
