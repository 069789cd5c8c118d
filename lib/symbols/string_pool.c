/* Tells strings apart by a 128-bit hash. */
#include "symbols/string_pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void string_pool_free(struct string_pool *pool)
{
	intern_free(&pool->hashes);
	strings_free(&pool->strings);
	intern_free(&pool->origins);
	vec_free(&pool->derived);
}

const char *string_pool_keep(struct string_pool *pool, const char *text)
{
	uint32_t number = vec_reserve(&pool->strings, 1) ? intern_add_string(&pool->hashes, text)
							 : INTERN_NONE;

	if (number == pool->strings.len)
		pool->strings.at[pool->strings.len++] = strdup(text);
	return number == INTERN_NONE ? "?" : pool->strings.at[number] ?: "?";
}

const char *string_pool_format(struct string_pool *pool, const char *format, ...)
{
	scoped_free char *text = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return text ? string_pool_keep(pool, text) : "?";
}

const char *string_pool_remember(struct string_pool *pool, const char *origin, const char *derived)
{
	pool->origins.item_size = sizeof(origin);
	if (vec_reserve(&pool->derived, 1) &&
	    intern_add(&pool->origins, &origin) == pool->derived.len)
		pool->derived.at[pool->derived.len++] = derived;
	return derived;
}

const char *string_pool_recall(const struct string_pool *pool, const char *origin)
{
	uint32_t number = pool->derived.len ? intern_find(&pool->origins, &origin) : INTERN_NONE;

	return number == INTERN_NONE ? NULL : pool->derived.at[number];
}
