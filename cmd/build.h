/* What the parts of `deltac build` for files and for archives share: the counts of its summary. */
#ifndef CMD_BUILD_H
#define CMD_BUILD_H

#include "archive/batch.h"
#include "archive/sniff.h"
#include "commands.h"

struct build_totals {
	size_t written, current, skipped, failed;
	size_t archives, passed_over;
	struct skipped unsuitable;
	uint64_t rows, bytes;
};

static inline void count_built(struct build_totals *totals, const struct blob_info *info,
			       bool was_written)
{
	++*(was_written ? &totals->written : &totals->current);
	totals->rows += info->rows;
	totals->bytes += info->size;
}

/* Reports and counts an archive's members, and then its own failure if it has one. */
void report_input(const struct options *options, const struct batch_input *input, bool was_named,
		  struct build_totals *totals);

#endif
