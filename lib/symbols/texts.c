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
