/* The writers behind report_format_for. */
#ifndef REPORT_FORMATS_H
#define REPORT_FORMATS_H

#include "report/profile.h"

/* The frame that stands for the missing root of a stack, given the reason. */
#define INCOMPLETE_FORMAT "[incomplete: %s]"

bool folded_write(const struct profile *profile, FILE *out, struct deltac_error *err);
bool pprof_write(const struct profile *profile, FILE *out, struct deltac_error *err);
bool svg_write(const struct profile *profile, FILE *out, struct deltac_error *err);

/* Fails if this or any earlier write to the stream did. */
bool report_flush(FILE *out, struct deltac_error *err);

#endif
