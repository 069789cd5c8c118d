/* A finished profile: each distinct stack, by name, and how often it was seen. */
#ifndef REPORT_PROFILE_H
#define REPORT_PROFILE_H

#include <stdio.h>

#include "base/error.h"
#include "base/vec.h"

/* Strings hold whatever bytes the user's files had. */
struct profile_frame {
	const char *function; /* the symbol, demangled; else FILE+0xADDRESS or [unknown] */
	const char *file;     /* a path, [kernel], [vdso] or [unknown] */
	const char *build_id; /* in hex, or "" */
	uint64_t address;     /* in the file's own addresses, and inside the call for a caller */
	bool is_kernel;
	bool is_guess; /* it rests on a frame pointer or an assumed register */
};

struct profile_stack {
	const char *command;
	const char *incomplete; /* why it did not reach its root, or NULL */
	const uint32_t *frames; /* indices in the profile's frames, from the leaf to the root */
	size_t depth;
	uint64_t count;
};

/* Stacks differ in some address, so several may have the same names. */
struct profile {
	VEC(struct profile_frame) frames;
	VEC(struct profile_stack) stacks;
	const char *title;
	uint64_t period_ns; /* the CPU time that a sample stands for; 0 if each is a call */
	uint64_t start_ns;  /* since 1970 */
	uint64_t duration_ns;
};

#endif
