/* Makes untrusted bytes, such as paths and symbol names, safe to print. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdio.h>

#include "base/util.h"

/* Writes text with control characters and bytes that are not UTF-8 as \xNN. */
void text_put(const char *text, FILE *out);
/* Like text_put, into a string that the caller frees. NULL if memory runs out. */
char *text_escape(const char *text);

/* Writes the bytes in hex to `out`, which needs room for 2 * size + 1 characters. Returns out. */
char *text_hex(char *out, const uint8_t *bytes, size_t size);

#endif
