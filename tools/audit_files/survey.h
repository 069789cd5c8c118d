/*
 * The work of `deltac audit FILE`: finds where a file's stacks will break, without running it.
 * That is code with no rule, and code with an unsupported rule; false_cfi.h has the rest. A struct
 * survey owns its lists.
 */
#ifndef AUDIT_FILES_SURVEY_H
#define AUDIT_FILES_SURVEY_H

#include "deltas/blob.h"

struct code_range {
	struct range range;
	enum deltac_reason reason; /* only for the ranges in `unsupported` */
};

struct survey {
	/* Sorted by size, the largest first. A gap has no rule; its leading padding is left out. */
	VEC(struct code_range) gaps, unsupported;
	uint64_t padding_bytes;
};

/* Fills a zeroed survey, which the caller frees in any case. */
bool survey_file(struct survey *survey, const struct image *image, const struct table *table,
		 struct deltac_error *err);
void survey_free(struct survey *survey);

#endif
