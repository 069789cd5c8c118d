/* Ranges of addresses that may nest or overlap, each for a numbered item. */
#ifndef SYMBOLS_INTERVALS_H
#define SYMBOLS_INTERVALS_H

#include "base/vec.h"

#define NO_ITEM UINT32_MAX

struct interval {
	uint64_t start, end;
	uint64_t reach; /* the highest end of this interval and of all before it */
	uint32_t item;
};

typedef VEC(struct interval) interval_vec;

/* Call it after the last interval is added. */
static inline void intervals_sort(interval_vec *intervals)
{
	uint64_t reach = 0;

	vec_sort(intervals, compare_u64);
	vec_each (interval, intervals)
		interval->reach = reach = MAX(reach, interval->end);
}

/* The highest or the lowest of the items that cover the address; or NO_ITEM. */
static inline uint32_t intervals_find(const interval_vec *intervals, uint64_t address, bool highest)
{
	uint32_t found = NO_ITEM;

	for (size_t i = vec_count_up_to(intervals, address);
	     i-- && intervals->at[i].reach > address;)
		if (intervals->at[i].end > address &&
		    (found == NO_ITEM || (intervals->at[i].item > found) == highest))
			found = intervals->at[i].item;
	return found;
}

#endif
