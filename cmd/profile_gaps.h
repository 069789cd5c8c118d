/* What a finished profile leaves out or cannot vouch for, in words and in JSON. */
#ifndef CMD_PROFILE_GAPS_H
#define CMD_PROFILE_GAPS_H

#include "output.h"
#include "profile/profiler.h"

void warn_of_gaps(const struct profiler *profiler);
/* An object whose members belong in the summary. */
json_t *json_gaps(const struct profiler *profiler);

#endif
