/* What `deltac profile` prints at its end: the hottest functions, and how whole the stacks were. */
#ifndef CMD_PROFILE_SUMMARY_H
#define CMD_PROFILE_SUMMARY_H

#include "commands.h"
#include "profile/profiler.h"

/* As text or as JSON; with --quiet, not at all. */
bool print_summary(const struct options *options, const struct profiler *profiler,
		   struct deltac_error *err);

/* Where the text goes. A command has standard output to itself. */
static inline FILE *summary_stream(const struct options *options)
{
	return options->arg_count ? stderr : stdout;
}

#endif
