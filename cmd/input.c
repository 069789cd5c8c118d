/* Reads lists of addresses for `lookup` and `symbolize`. */
#include "input.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "output.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool parse_address(const char *text, uint64_t *vaddr)
{
	char *end;

	errno = 0;
	*vaddr = strtoull(text, &end, 16);
	return isxdigit((unsigned char)*text) && !*end && !errno;
}

bool print_line_error(size_t number, const char *format, ...)
{
	struct deltac_error err;
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	error_set(&err, DELTAC_INVALID, 0, "line %zu%s", number, text);
	return print_error("standard input", &err);
}

bool answer_lines(bool (*answer)(void *context, char *line, size_t number), void *context)
{
	scoped_free char *line = NULL;
	size_t room = 0, number = 0;
	struct deltac_error err;
	struct stat status;
	bool is_interactive = fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode);
	bool ok = true;

	for (ssize_t size; !output_has_failed() && (size = getline(&line, &room, stdin)) >= 0;) {
		size_t mark = !number++ && strncmp(line, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
		char *rest = line + mark;

		if (strlen(line) < (size_t)size) {
			ok = print_line_error(
				number,
				" has a NUL byte: addresses must be ASCII or UTF-8 text, not UTF-16");
			continue;
		}
		/* A carriage return alone ends a line too. */
		while (rest)
			ok &= answer(context, strsep(&rest, "\r"), number);
		if (is_interactive)
			fflush(stdout);
	}
	if (feof(stdin) || output_has_failed())
		return ok;
	error_set(&err, DELTAC_SYSTEM, errno, "cannot read");
	return print_error("standard input", &err);
}
