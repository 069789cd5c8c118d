/* Bytes from users' files as text. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdio.h>

#include "base/util.h"

/* Writes text with control characters and bytes that are not UTF-8 as \xNN. */
void text_put(const char *text, FILE *out);
/* The same as a new string, or NULL. */
char *text_escape(const char *text);

/* Needs room for 2 * size + 1 characters. Returns out. */
char *text_hex(char *out, const uint8_t *bytes, size_t size);

#endif
