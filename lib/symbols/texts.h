/* A set of strings that stay where they are until it is freed. A zeroed set is empty. */
#ifndef SYMBOLS_TEXTS_H
#define SYMBOLS_TEXTS_H

#include "base/intern.h"

struct texts {
	struct intern hashes;
	string_vec strings;
	struct intern origins;
	VEC(const char *) derived; /* by origin */
};

void texts_free(struct texts *texts);

/* Each returns the set's one copy of the text, or "?" without memory. */
const char *texts_keep(struct texts *texts, const char *text);
const char *texts_format(struct texts *texts, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * A cache of what was derived from a string, by that string's address. texts_remember returns
 * `derived`, and texts_recall NULL if there is none yet.
 */
const char *texts_remember(struct texts *texts, const char *origin, const char *derived);
const char *texts_recall(const struct texts *texts, const char *origin);

#endif
