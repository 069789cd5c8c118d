/*
 * The work of `deltac audit FILE`: finds where a file's stacks will break, without running it.
 * That is code with no rule, code with an unsupported rule, and CFI that contradicts the
 * instructions. A struct survey owns its lists.
 */
#ifndef AUDIT_FILES_SURVEY_H
#define AUDIT_FILES_SURVEY_H

#include "deltas/blob.h"

struct code_range {
	struct range range;
	enum deltac_reason reason; /* only for the ranges in `unsupported` */
};

/* An instruction whose effect does not match the rules before and after it. */
struct contradiction {
	uint64_t vaddr;
	enum contradiction_kind {
		CONTRADICTS_SP,	    /* sp and the CFA offset change by different amounts */
		CONTRADICTS_RETURN, /* it returns with another CFA offset than at entry */
		CONTRADICTS_FP,	    /* it overwrites fp, which the rules say is unchanged */
	} kind;
	int64_t by_code, by_rules; /* CONTRADICTS_SP: the frame's growth in bytes */
	struct deltac_rule rule;
};

struct survey {
	/* Sorted by size, the largest first. A gap has no rule; its leading padding is left out. */
	VEC(struct code_range) gaps, unsupported;
	uint64_t padding_bytes;
	VEC(struct contradiction) contradictions; /* in address order */
};

/* Fills a zeroed survey, which the caller frees in any case. */
bool survey_file(struct survey *survey, const struct image *image, const struct table *table,
		 struct deltac_error *err);
void survey_free(struct survey *survey);

#endif
