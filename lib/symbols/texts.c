/* Tells strings apart by a 128-bit hash. */
#include "symbols/texts.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

void texts_free(struct texts *texts)
{
	intern_free(&texts->hashes);
	strings_free(&texts->strings);
	intern_free(&texts->origins);
	vec_free(&texts->derived);
}

const char *texts_keep(struct texts *texts, const char *text)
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

const char *texts_format(struct texts *texts, const char *format, ...)
{
	scoped_free char *text = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return text ? texts_keep(texts, text) : "?";
}

const char *texts_remember(struct texts *texts, const char *origin, const char *derived)
{
	texts->origins.item_size = sizeof(origin);
	if (vec_reserve(&texts->derived, 1) &&
	    intern_add(&texts->origins, &origin) == texts->derived.len)
		texts->derived.at[texts->derived.len++] = derived;
	return derived;
}

const char *texts_recall(const struct texts *texts, const char *origin)
{
	uint32_t number = texts->derived.len ? intern_find(&texts->origins, &origin) : INTERN_NONE;

	return number == INTERN_NONE ? NULL : texts->derived.at[number];
}
