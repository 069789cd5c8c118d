/*
 * All that the commands print: lines, errors, progress and JSON. Paths and symbol names are
 * untrusted, so these functions escape control characters and invalid UTF-8.
 */
#ifndef CMD_OUTPUT_H
#define CMD_OUTPUT_H

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"

/* Prints a line to standard output, escaped, and adds the newline. */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);
void print_line_to(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * True if a write to standard output has failed. Loops that print must test it, since with
 * SIGPIPE ignored nothing else stops them when the reader has gone. Call it right after
 * writing, because it saves errno for finish_output.
 */
bool output_has_failed(void);
/* Flushes standard output. False, after an error message, if any write to it has failed. */
bool finish_output(void);

/* Is standard output a pipe with no reader? For long work that writes only at its end. */
bool reader_has_gone(void);

/*
 * These print "deltac: PATH: ..." to standard error. path may be NULL. print_error returns
 * false.
 */
bool print_error(const char *path, const struct deltac_error *err);
void print_warning(const char *path, const char *text);
void print_skipped(const char *path, const char *cause);

/* Shows a status line if standard error is a terminal. print_line and messages erase it. */
void print_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void end_progress(void);
void forbid_progress(void);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

struct short_text {
	char text[32];
};

/* Returns "process N", for messages that would otherwise begin with a path. */
struct short_text process_name(pid_t pid);

/* Never rounds a part to 0% or to 100%. */
struct short_text percent(uint64_t part, uint64_t whole);

/*
 * With --json a command prints one object. Its first member is a list, whose items are printed
 * as they come. These functions, and json_merged for `more`, release the references passed to
 * them.
 */
void report_begin(const char *list_name);
/* For a reader that awaits each item: its line ends at once, and so its comma stands before it. */
void report_begin_answers(const char *list_name);
void report_item(json_t *item);
/* After report_begin, for an item that the caller prints itself. */
void report_next(void);
/* rest holds the object's other members, or is NULL. */
void report_end(json_t *rest);

/* Bytes that are not UTF-8 become \xNN. */
json_t *json_name(const char *name);
/* These are hex strings, since many JSON parsers round numbers above 2^53. */
json_t *json_address(uint64_t address);
json_t *json_key(uint64_t key);
/* Adds the members of `more` to an object, and returns it. */
json_t *json_merged(json_t *object, json_t *more);
/* An item for an input that failed. */
json_t *json_failure(const char *path, const struct deltac_error *err);

#endif
