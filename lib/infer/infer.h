/* Derives rules from machine code, where no unwind table covers it. infer.c says how. */
#ifndef INFER_INFER_H
#define INFER_INFER_H

#include "ehframe/outline.h"
#include "infer/gaps.h"

struct inference_request {
	const struct image *image;
	const struct table *known;
	struct gaps *gaps; /* those that `known` leaves. They are taken over, and left zeroed */
	/* Gets the addresses at which functions seem to begin: unsorted, and some without rules. */
	u64_vec *entries;
	/* The digest covers all data. Otherwise only what fileid/data_digest.h always hashes is
	 * read. */
	bool may_read_data;
	const struct outline *outline; /* set it if only the gaps in its excerpt were read */
	bool needs_all_gaps;	       /* is then set if something leads to another */
};

/*
 * Initialises `inferred`, which the caller frees even on failure, with rules for the gaps. Code
 * that cannot be understood is no error: it gets no rule.
 */
bool infer_rules(struct inference_request *request, struct table *inferred,
		 struct deltac_error *err);

#endif
