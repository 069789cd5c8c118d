/* Writes lines, messages, the progress line and streamed JSON. */
#include "output.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <time.h>

#include "base/text.h"

#define PROGRESS_INTERVAL_MS 100

/* Guarded by the lock of stderr. */
static bool progress_shown;
static int is_terminal = -1;

void forbid_progress(void)
{
	is_terminal = false;
}

void end_progress(void)
{
	flockfile(stderr);
	if (progress_shown) {
		fputs("\r\033[K", stderr);
		fflush(stderr);
	}
	progress_shown = false;
	funlockfile(stderr);
}

void print_progress(const char *format, ...)
{
	static int64_t shown_ms;
	struct timespec now;
	int64_t now_ms;
	va_list args;

	if (is_terminal < 0)
		is_terminal = isatty(STDERR_FILENO);
	clock_gettime(CLOCK_MONOTONIC, &now);
	now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
	flockfile(stderr);
	if (is_terminal && (!progress_shown || now_ms - shown_ms >= PROGRESS_INTERVAL_MS)) {
		fputs("\r\033[K", stderr);
		va_start(args, format);
		vfprintf(stderr, format, args);
		va_end(args);
		fflush(stderr);
		progress_shown = true;
		shown_ms = now_ms;
	}
	funlockfile(stderr);
}

static PRINTF_LIKE(2, 0) void put_line(FILE *out, const char *format, va_list args)
{
	scoped_free char *line = NULL;

	if (vasprintf(&line, format, args) < 0)
		line = NULL;
	end_progress();
	text_put(line ? line : "(out of memory)", out);
	putc('\n', out);
}

void print_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(stdout, format, args);
	va_end(args);
}

void print_line_to(FILE *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(out, format, args);
	va_end(args);
}

/*
 * The errno of the first failed write to standard output. stdio discards its buffer on
 * failure, so a later fflush has nothing to write and does not set errno again.
 */
static int output_errno;

bool output_has_failed(void)
{
	if (!ferror(stdout))
		return false;
	if (!output_errno)
		output_errno = errno;
	return true;
}

bool finish_output(void)
{
	struct deltac_error err;

	end_progress();
	fflush(stdout);
	if (!output_has_failed())
		return true;
	error_set(&err, DELTAC_SYSTEM, output_errno, "cannot write to standard output");
	return print_error(NULL, &err);
}

bool reader_has_gone(void)
{
	struct pollfd out = { .fd = STDOUT_FILENO };

	return poll(&out, 1, 0) > 0 && out.revents & POLLERR;
}

static void print_message(const char *path, const char *kind, const char *text)
{
	flockfile(stderr);
	end_progress();
	fputs("deltac: ", stderr);
	if (path) {
		text_put(path, stderr);
		fputs(": ", stderr);
	}
	fputs(kind, stderr);
	text_put(text, stderr);
	fputc('\n', stderr);
	funlockfile(stderr);
}

bool print_error(const char *path, const struct deltac_error *err)
{
	print_message(path, "", err->cause);
	return false;
}

void print_warning(const char *path, const char *text)
{
	print_message(path, "warning: ", text);
}

void print_skipped(const char *path, const char *cause)
{
	print_message(path, "skipped: ", cause);
}

struct short_text process_name(pid_t pid)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "process %d", pid);
	return out;
}

struct short_text percent(uint64_t part, uint64_t whole)
{
	double share = whole ? 100.0 * (double)part / (double)whole : 0;
	struct short_text out;

	if (part && part < whole)
		share = MIN(MAX(share, 0.01), 99.99);
	snprintf(out.text, sizeof(out.text), "%.2f%%", share);
	return out;
}

static size_t items_printed;
static bool ends_lines_at_once;

void report_begin(const char *list_name)
{
	printf("{\"%s\": [", list_name);
	items_printed = 0;
}

void report_begin_answers(const char *list_name)
{
	report_begin(list_name);
	putchar('\n');
	ends_lines_at_once = true;
}

void report_next(void)
{
	end_progress();
	if (items_printed++)
		putchar(',');
	if (!ends_lines_at_once)
		putchar('\n');
}

void report_item(json_t *item)
{
	report_next();
	json_dumpf(item ? item : json_null(), stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
	if (ends_lines_at_once)
		putchar('\n');
	json_decref(item);
}

void report_end(json_t *rest)
{
	fputs(ends_lines_at_once ? "]" : "\n]", stdout);
	if (json_object_size(rest)) {
		fputs(", ", stdout);
		json_dumpf(rest, stdout, JSON_EMBED | JSON_ENSURE_ASCII);
	}
	json_decref(rest);
	puts("}");
}

json_t *json_name(const char *name)
{
	json_t *string = json_string(name);
	scoped_free char *escaped = string ? NULL : text_escape(name);

	return string ? string : json_string(escaped);
}

json_t *json_address(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

json_t *json_key(uint64_t key)
{
	return json_sprintf("%016" PRIx64, key);
}

json_t *json_merged(json_t *object, json_t *more)
{
	json_object_update_new(object, more);
	return object;
}

json_t *json_failure(const char *path, const struct deltac_error *err)
{
	return json_pack("{s:o, s:s, s:o}", "path", json_name(path), "status", "failed", "error",
			 json_name(err->cause));
}
