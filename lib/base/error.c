/* Formats errors and warnings into fixed buffers, so that reporting one never allocates. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FEW_DESCRIPTORS 64

void error_set(struct deltac_error *err, enum deltac_code code, int sys_errno, const char *format,
	       ...)
{
	va_list args;
	size_t used;

	err->code = code;
	err->sys_errno = sys_errno;
	va_start(args, format);
	vsnprintf(err->cause, sizeof(err->cause), format, args);
	va_end(args);
	used = strlen(err->cause);
	if (sys_errno)
		snprintf(err->cause + used, sizeof(err->cause) - used, ": %s", strerror(sys_errno));
}

void error_set_program(struct deltac_error *err, const char *what)
{
	int cause = errno;

	/* libbpf takes a feature for missing if it has no descriptor to probe with. */
	if (cause == EMFILE || (cause == EINVAL && sysconf(_SC_OPEN_MAX) < FEW_DESCRIPTORS))
		error_set(err, DELTAC_SYSTEM, EMFILE, "%s within the limit of `ulimit -n'", what);
	else if (cause == ENFILE || cause == ENOMEM)
		error_set(err, DELTAC_SYSTEM, cause, "%s", what);
	else
		error_set(err, DELTAC_SYSTEM, cause,
			  "%s, which needs root and Linux 6.1 or later with BTF", what);
}

void error_prefix(struct deltac_error *err, const char *context)
{
	struct deltac_error inner = *err;

	error_set(err, inner.code, 0, "%.240s: %s", context, inner.cause);
	err->sys_errno = inner.sys_errno;
}

void warn_about(warning_sink *sink, const char *path, const char *format, ...)
{
	char text[1024];
	va_list args;

	if (!sink)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	sink(path, text);
}
