/*
 * Errors and warnings. A function that can fail returns false and fills in the
 * caller's error. A cause does not name the file that the caller passed in.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <deltac.h>
#include <errno.h>

#include "base/util.h"

void error_set(struct deltac_error *err, enum deltac_code code, int sys_errno, const char *format,
	       ...) PRINTF_LIKE(4, 5);

/* Puts "CONTEXT: " before the cause. */
void error_prefix(struct deltac_error *err, const char *context);

static inline bool error_result(void)
{
	return false;
}

/* Each is false, for use in a return statement. */
#define fail(err, code, ...) (error_set(err, code, 0, __VA_ARGS__), error_result())
#define fail_errno(err, ...) (error_set(err, DELTAC_SYSTEM, errno, __VA_ARGS__), error_result())
#define fail_memory(err) (error_set(err, DELTAC_SYSTEM, ENOMEM, "out of memory"), error_result())
#define fail_in(err, context) (error_prefix(err, context), error_result())

/* Is it what a scan must expect: a file of another kind, or one that has just vanished? */
static inline bool error_means_no_program(const struct deltac_error *err)
{
	return err->code == DELTAC_WRONG_TYPE || err->code == DELTAC_UNSUITABLE ||
	       err->sys_errno == ENOENT;
}

/* Takes what is worth saying but stops nothing; may be NULL. Any thread may call it. */
typedef void warning_sink(const char *path, const char *text);

void warn_about(warning_sink *sink, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);

#endif
