/* The writer of each output format. Code outside this folder finds them through report.h. */
#ifndef REPORT_FORMATS_H
#define REPORT_FORMATS_H

#include "report/profile.h"

/* The name of the pseudo-frame at the root of an incomplete stack. %s is the reason. */
#define INCOMPLETE_FORMAT "[incomplete: %s]"

bool folded_write(const struct profile *profile, FILE *out, struct deltac_error *err);
bool pprof_write(const struct profile *profile, FILE *out, struct deltac_error *err);
bool svg_write(const struct profile *profile, FILE *out, struct deltac_error *err);

/* Fails if this or any earlier write to the stream did. */
bool report_flush(FILE *out, struct deltac_error *err);

#endif
