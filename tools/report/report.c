/* Picks the output format from a file name's suffix. */
#include "report/report.h"

#include <string.h>

#include "report/formats.h"

static const struct report_format formats[] = {
	{ ".svg", svg_write },
	{ ".folded", folded_write },
	{ ".pb.gz", pprof_write },
};

const struct report_format *report_format_for(const char *path)
{
	size_t len = strlen(path);

	for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
		size_t suffix_len = strlen(formats[i].suffix);

		if (len >= suffix_len && strcmp(path + len - suffix_len, formats[i].suffix) == 0)
			return &formats[i];
	}
	return NULL;
}

bool report_flush(FILE *out, struct deltac_error *err)
{
	if (fflush(out) != 0 || ferror(out))
		return fail_errno(err, "cannot write");
	return true;
}
