/* What `deltac profile` prints at its end: the hottest functions, and how whole the stacks were. */
#ifndef CMD_PROFILE_SUMMARY_H
#define CMD_PROFILE_SUMMARY_H

#include "commands.h"
#include "profile/profiler.h"

/* These print text or JSON; with --quiet, nothing. The first is for a profile of one period. */
bool print_summary(const struct options *options, const struct profiler *profiler,
		   const struct period *period, struct deltac_error *err);

/* With --every: before the first period, after each, and after the last. */
void print_periods_begin(const struct options *options);
void print_period(const struct options *options, const struct period *period,
		  const string_vec *written);
void print_periods_end(const struct options *options, const struct profiler *profiler,
		       uint64_t lost);

/* Where the text goes. A command has standard output to itself. */
static inline FILE *summary_stream(const struct options *options)
{
	return options->arg_count ? stderr : stdout;
}

#endif
