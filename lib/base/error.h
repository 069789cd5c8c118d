/*
 * Errors and warnings. A function that can fail returns false and fills in a struct
 * deltac_error that the caller owns. The message leaves out the path that the caller passed
 * in, since the caller prints that in front of it.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <deltac.h>
#include <errno.h>

#include "base/util.h"

/* Fills in err. If sys_errno is not 0, its strerror text is appended to the message. */
void error_set(struct deltac_error *err, enum deltac_code code, int sys_errno, const char *format,
	       ...) PRINTF_LIKE(4, 5);

/* For a BPF program that failed with errno. `what` is as in "cannot load the program". */
void error_set_program(struct deltac_error *err, const char *what);

/* Puts "CONTEXT: " before the cause. */
void error_prefix(struct deltac_error *err, const char *context);

static inline bool error_result(void)
{
	return false;
}

/* Each sets the error and evaluates to false, as in `return fail(err, ...)`. */
#define fail(err, code, ...) (error_set(err, code, 0, __VA_ARGS__), error_result())
#define fail_errno(err, ...) (error_set(err, DELTAC_SYSTEM, errno, __VA_ARGS__), error_result())
#define fail_program(err, what) (error_set_program(err, what), error_result())
#define fail_memory(err) (error_set(err, DELTAC_SYSTEM, ENOMEM, "out of memory"), error_result())
#define fail_in(err, context) (error_prefix(err, context), error_result())

/*
 * True if the error says only that the file is not one that deltac compiles, or that it has
 * vanished. A scan of a folder skips such files and does not fail.
 */
static inline bool error_means_no_program(const struct deltac_error *err)
{
	return err->code == DELTAC_WRONG_TYPE || err->code == DELTAC_UNSUITABLE ||
	       err->sys_errno == ENOENT;
}

/* A callback that receives warnings. It may be called from any thread. */
typedef void warning_sink(const char *path, const char *text);

/* Formats a warning and passes it to the sink. Does nothing if the sink is NULL. */
void warn_about(warning_sink *sink, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);

#endif
