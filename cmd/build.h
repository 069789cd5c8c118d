/* What the parts of `deltac build` for files and for archives share: the counts of its summary. */
#ifndef CMD_BUILD_H
#define CMD_BUILD_H

#include "archive/batch.h"
#include "archive/sniff.h"
#include "commands.h"

struct build_tally {
	size_t written, kept, skipped, failed;
	size_t archives, passed_over;
	struct skipped unsuitable;
	uint64_t rows, bytes;
};

static inline void tally_built(struct build_tally *tally, const struct blob_info *info,
			       bool was_written)
{
	++*(was_written ? &tally->written : &tally->kept);
	tally->rows += info->rows;
	tally->bytes += info->size;
}

/* Reports and counts an archive's members, and then its own failure if it has one. */
void report_bundle(const struct options *options, const struct bundle *bundle, bool was_named,
		   struct build_tally *tally);

#endif
