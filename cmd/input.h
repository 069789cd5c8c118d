/* Addresses as users give them: as arguments, or in lines of text on standard input. */
#ifndef CMD_INPUT_H
#define CMD_INPUT_H

#include "base/error.h"

#define INPUT_BLANKS " \t\r\n"

/* Hex, in either case, with or without 0x. */
bool parse_address(const char *text, uint64_t *vaddr);

/* Prints "standard input: line N" and the rest of the message as an error. Returns false. */
bool print_line_error(size_t number, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Passes each line of standard input, without a byte order mark, to `answer`. Another program
 * may wait for each answer before it asks again, so the output is flushed after each line
 * unless the input is a file. False if any line or the reading has failed.
 */
bool answer_lines(bool (*answer)(void *context, char *line, size_t number), void *context);

#endif
