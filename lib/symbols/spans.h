/* Ranges of addresses that may nest or overlap, each for a numbered item. */
#ifndef SYMBOLS_SPANS_H
#define SYMBOLS_SPANS_H

#include "base/vec.h"

#define NO_ITEM UINT32_MAX

struct span {
	uint64_t start, end;
	uint64_t reach; /* the highest end of this span and of all before it */
	uint32_t item;
};

typedef VEC(struct span) span_vec;

/* Call it after the last span is added. */
static inline void spans_sort(span_vec *spans)
{
	uint64_t reach = 0;

	vec_sort(spans, compare_u64);
	vec_each (span, spans)
		span->reach = reach = MAX(reach, span->end);
}

/* The highest or the lowest of the items that cover the address; or NO_ITEM. */
static inline uint32_t spans_find(const span_vec *spans, uint64_t address, bool highest)
{
	uint32_t found = NO_ITEM;

	for (size_t i = vec_count_up_to(spans, address); i-- && spans->at[i].reach > address;)
		if (spans->at[i].end > address &&
		    (found == NO_ITEM || (spans->at[i].item > found) == highest))
			found = spans->at[i].item;
	return found;
}

#endif
