/*
 * Shared libraries that are opened at their first use, so that commands which do not need
 * them do not pay to load and relocate them. A library stays open until the process ends.
 *
 *	#define Z_FUNCTIONS(X) X(crc32) X(deflate)
 *	LAZY_LIBRARY(z, "libz.so.1", Z_FUNCTIONS);
 *	...
 *	if (lazy_open(&z_library, err))
 *		z.crc32(0, data, size);
 */
#ifndef BASE_LAZY_H
#define BASE_LAZY_H

#include <pthread.h>

#include "base/error.h"

struct lazy_library {
	const char *soname;
	const char *const *names; /* ends with NULL */
	void **functions;
	pthread_mutex_t lock;
	bool was_tried;
	struct deltac_error err;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names that are being declared. */
#define LAZY_POINTER(name, ...) __typeof__(name) *name;
#define LAZY_NAME(name, ...) #name,

/* Defines `table`, with a pointer for each function, and the struct lazy_library table_library. */
#define LAZY_LIBRARY(table, file_name, FUNCTIONS)                                    \
	static struct {                                                              \
		FUNCTIONS(LAZY_POINTER)                                              \
	} table;                                                                     \
	static const char *const table##_names[] = { FUNCTIONS(LAZY_NAME) NULL };    \
	static struct lazy_library table##_library = { .soname = file_name,          \
						       .names = table##_names,       \
						       .functions = (void **)&table, \
						       .lock = PTHREAD_MUTEX_INITIALIZER }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Any thread may call it, any number of times. The error names the library that is missing. */
bool lazy_open(struct lazy_library *library, struct deltac_error *err);

#endif
