/*
 * What the FDEs of a section say about which code has to be read: that which they leave out, and
 * that whose CFI looks hand-written. It follows from their headers alone, without interpreting
 * them. format-spec/blob.md defines it, as the excerpt. An outline owns its lists.
 */
#ifndef EHFRAME_OUTLINE_H
#define EHFRAME_OUTLINE_H

#include "ehframe/records.h"

struct outline {
	range_vec flat;	   /* the FDEs of some size that keep one rule throughout */
	range_vec gaps;	   /* those that may be more than padding */
	range_vec excerpt; /* both, sorted and joined; or all of a little code */
	bool has_faults;   /* some FDE has given no rules, although it is no gap here */
};

/* Fills a zeroed outline. Without records, all the code is a gap. */
bool outline_of(const struct image *image, const struct records *records, struct outline *outline,
		struct deltac_error *err);
/* The same for a section that has not been parsed, or NULL. */
bool outline_of_section(const struct image *image, const struct frame_section *section,
			struct outline *outline, struct deltac_error *err);
void outline_free(struct outline *outline);

/* Does the excerpt hold all of the range? */
bool outline_holds(const struct outline *outline, struct range range);

#endif
