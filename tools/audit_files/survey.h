/* Where the stacks of a file will break, found without running it. */
#ifndef AUDIT_FILES_SURVEY_H
#define AUDIT_FILES_SURVEY_H

#include "deltas/blob.h"

struct stretch {
	struct range range;
	enum deltac_reason reason; /* for an unsupported one */
};

/* An instruction that the rules before and after it do not account for. */
struct contradiction {
	uint64_t vaddr;
	enum contradiction_kind {
		CONTRADICTS_SP,
		CONTRADICTS_RETURN,
		CONTRADICTS_FP,
	} kind;
	int64_t by_code, by_rules; /* with CONTRADICTS_SP: how much the frame grows */
	struct deltac_rule rule;
};

struct survey {
	/* The largest first. Gaps leave out their padding. */
	VEC(struct stretch) gaps, unsupported;
	uint64_t padding_bytes;
	VEC(struct contradiction) contradictions; /* in address order */
};

/* Fills a zeroed survey, which the caller frees in any case. */
bool survey_file(struct survey *survey, const struct image *image, const struct table *table,
		 struct deltac_error *err);
void survey_free(struct survey *survey);

#endif
