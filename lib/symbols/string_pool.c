/* Tells strings apart by a 128-bit hash. */
#include "symbols/string_pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

void string_pool_free(struct string_pool *texts)
{
	intern_free(&texts->hashes);
	strings_free(&texts->strings);
	intern_free(&texts->origins);
	vec_free(&texts->derived);
}

const char *string_pool_keep(struct string_pool *texts, const char *text)
{
	XXH128_hash_t hash = XXH3_128bits(text, strlen(text));
	uint32_t number;

	texts->hashes.item_size = sizeof(hash);
	number = intern_find(&texts->hashes, &hash);
	if (number != INTERN_NONE)
		return texts->strings.at[number];
	if (!strings_add(&texts->strings, text))
		return "?";
	if (intern_add(&texts->hashes, &hash) != INTERN_NONE)
		return *vec_last(&texts->strings);
	free(texts->strings.at[--texts->strings.len]);
	return "?";
}

const char *string_pool_format(struct string_pool *texts, const char *format, ...)
{
	scoped_free char *text = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return text ? string_pool_keep(texts, text) : "?";
}

const char *string_pool_remember(struct string_pool *texts, const char *origin, const char *derived)
{
	texts->origins.item_size = sizeof(origin);
	if (vec_reserve(&texts->derived, 1) &&
	    intern_add(&texts->origins, &origin) == texts->derived.len)
		texts->derived.at[texts->derived.len++] = derived;
	return derived;
}

const char *string_pool_recall(const struct string_pool *texts, const char *origin)
{
	uint32_t number = texts->derived.len ? intern_find(&texts->origins, &origin) : INTERN_NONE;

	return number == INTERN_NONE ? NULL : texts->derived.at[number];
}
