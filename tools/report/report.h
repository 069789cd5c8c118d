/*
 * Reports on a finished profile: writes it as a flame graph, as folded stacks or for pprof, or
 * lists its hottest functions. The profile and the stream stay the caller's.
 */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "report/profile.h"

/* A writer flushes the stream and leaves it open. */
struct report_format {
	const char *suffix;
	bool (*write)(const struct profile *, FILE *, struct deltac_error *);
};

/* The format of a path that ends in .svg, .folded or .pb.gz; else NULL. */
const struct report_format *report_format_for(const char *path);

/* Is it the key of a label that pprof's samples get from deltac? */
bool report_has_label(const char *key);

/* Leaves only interpreted and JIT frames. A stack that has none keeps its innermost function. */
void report_drop_native(struct profile *);

/* The strings are borrowed from the profile, and unescaped. */
struct hot_function {
	const char *function, *file;
	uint64_t self, total; /* samples with it as the leaf, and anywhere in the stack */
	const char *language; /* NULL unless it is interpreted */
	unsigned int line;    /* if it is, its hottest line; or 0 */
	bool is_unnamed;
};

typedef VEC(struct hot_function) hot_vec;

/*
 * Fills an empty vector, which the caller frees, in falling order of self, then
 * total. A stack counts once in a function's total, however often it recurs. With
 * only_interpreted, stacks are taken without their other frames, so that a function's self
 * includes the native code that it calls.
 */
bool report_hottest(const struct profile *, bool only_interpreted, hot_vec *,
		    struct deltac_error *);

/* From those, the files that have unnamed leaves, in falling order. Only file and self are set. */
bool report_unnamed_files(const hot_vec *functions, hot_vec *files, struct deltac_error *);

#endif
