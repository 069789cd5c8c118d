/* A set of strings that stay where they are until it is freed. A zeroed set is empty. */
#ifndef SYMBOLS_STRING_POOL_H
#define SYMBOLS_STRING_POOL_H

#include "base/intern.h"

struct string_pool {
	struct intern hashes;
	string_vec strings;
	struct intern origins;
	VEC(const char *) derived; /* by origin */
};

void string_pool_free(struct string_pool *pool);

/* Each returns the set's one copy of the text, or "?" without memory. */
const char *string_pool_keep(struct string_pool *pool, const char *text);
const char *string_pool_format(struct string_pool *pool, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * A cache of what was derived from a string, by that string's address. string_pool_remember returns
 * `derived`, and string_pool_recall NULL if there is none yet.
 */
const char *string_pool_remember(struct string_pool *pool, const char *origin, const char *derived);
const char *string_pool_recall(const struct string_pool *pool, const char *origin);

#endif
