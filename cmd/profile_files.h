/* The files that `deltac profile` writes with -o. */
#ifndef CMD_PROFILE_FILES_H
#define CMD_PROFILE_FILES_H

#include "options.h"
#include "report/profile.h"

/* Before the profile, so that a mistake in a name does not cost it. Prints what is wrong. */
enum exit_status files_check(const struct options *options);

typedef void failure_sink(void *context, const struct deltac_error *err);

/*
 * Writes each file, under a name that with --every has the profile's start in it. It may drop the
 * profile's native frames. Adds the names of those that it has written to `written`. Any thread may
 * call it.
 */
void files_write(const struct options *options, struct profile *profile, string_vec *written,
		 failure_sink *on_failure, void *context);

#endif
