/* A set of strings that stay where they are until it is freed. A zeroed set is empty. */
#ifndef SYMBOLS_TEXTS_H
#define SYMBOLS_TEXTS_H

#include "base/intern.h"

struct texts {
	struct intern hashes;
	string_vec strings;
};

void texts_free(struct texts *texts);

/* Each returns the set's one copy of the text, or "?" without memory. */
const char *texts_keep(struct texts *texts, const char *text);
const char *texts_format(struct texts *texts, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
