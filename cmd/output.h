/* What the commands print. Names from users' files stay text wherever they go. */
#ifndef CMD_OUTPUT_H
#define CMD_OUTPUT_H

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"

/* To standard output, with the whole line escaped, and a newline. */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * Has a write to standard output failed? Where SIGPIPE is ignored, nothing else ends
 * a loop whose reader has gone. Call it right after writing: it keeps errno for finish_output.
 */
bool output_has_failed(void);
/* Flushes standard output. False, after an error message, if any write to it has failed. */
bool finish_output(void);

/* Is standard output a pipe with no reader? For long work that writes only at its end. */
bool reader_has_gone(void);

/* To standard error, as "deltac: PATH: ...". The first returns false. path may be NULL. */
bool print_error(const char *path, const struct deltac_error *err);
void print_warning(const char *path, const char *text);
void print_skipped(const char *path, const char *cause);

/* A line on standard error, if that is a terminal. Other output wipes it. */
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

/* "process N", to stand where a path would. */
struct short_text process_name(pid_t pid);

/* Never rounds a part to 0% or to 100%. */
struct short_text percent(uint64_t part, uint64_t whole);

/*
 * With --json a command prints one object. It begins with a list, whose items
 * are printed as they come. These functions take over the values passed to them.
 */
void report_begin(const char *list_name);
void report_item(json_t *item);
/* rest holds the object's other members, or is NULL. */
void report_end(json_t *rest);

/* Bytes that are not UTF-8 become \xNN. */
json_t *json_name(const char *name);
/* JSON numbers lose the low bits of large ones, so these are strings. */
json_t *json_address(uint64_t address);
json_t *json_key(uint64_t key);
/* Adds the members of `more` to an object, and returns it. */
json_t *json_merged(json_t *object, json_t *more);
/* An item for an input that failed. */
json_t *json_failure(const char *path, const struct deltac_error *err);

#endif
