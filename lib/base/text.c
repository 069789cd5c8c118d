/* Escapes text by the C.UTF-8 locale, so that the result does not depend on the user's. */
#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static locale_t utf8;

static void open_utf8(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Returns the length in bytes of the character at `text`, or 0 if it is not printable. */
static size_t printable_size(const char *text)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	mbstate_t state = { 0 };
	locale_t before;
	wchar_t wide;
	size_t size;

	if ((unsigned char)*text < 0x80)
		return *text >= ' ' && *text != 0x7f;
	pthread_once(&once, open_utf8);
	before = uselocale(utf8);
	size = mbrtowc(&wide, text, strnlen(text, 4), &state);
	if (size > 4 || !iswprint(wide))
		size = 0;
	uselocale(before);
	return size;
}

void text_put(const char *text, FILE *out)
{
	while (*text) {
		size_t run = 0;

		for (size_t size; (size = printable_size(text + run));)
			run += size;
		fwrite(text, 1, run, out);
		text += run;
		if (*text)
			fprintf(out, "\\x%02x", (unsigned char)*text++);
	}
}

char *text_escape(const char *text)
{
	char *escaped = NULL;
	size_t size;
	FILE *out = open_memstream(&escaped, &size);

	if (!out)
		return NULL;
	text_put(text, out);
	fclose(out);
	return escaped;
}

char *text_hex(char *out, const uint8_t *bytes, size_t size)
{
	*out = '\0';
	for (size_t i = 0; i < size; i++)
		snprintf(out + 2 * i, 3, "%02x", bytes[i]);
	return out;
}
