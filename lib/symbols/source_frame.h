/* A function that is active at an address, with its place in the source. It owns nothing. */
#ifndef SYMBOLS_SOURCE_FRAME_H
#define SYMBOLS_SOURCE_FRAME_H

#include "base/vec.h"

/* Deeper chains of inlined calls lose their outer part, but for the physical function. */
#define MAX_INLINE_DEPTH 512

struct source_frame {
	const char *function;	   /* demangled; NULL if it is not known */
	const char *system_name;   /* as the file has it; NULL with `function` */
	const char *source;	   /* a path, or NULL */
	unsigned int line;	   /* 0 if it is not known; in an outer frame, that of the call */
	const char *language;	   /* of an interpreted function, as "py"; else NULL */
	const char *language_name; /* with a language, as "Python"; static */
	bool is_inlined;	   /* with a language: by its JIT, into the next */
};

/* Innermost first. All but the last were inlined into the next. */
typedef VEC(struct source_frame) source_frame_vec;

#endif
