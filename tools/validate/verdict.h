/* The result of comparing a table with a second opinion. */
#ifndef VALIDATE_VERDICT_H
#define VALIDATE_VERDICT_H

#include "arch/rule.h"

struct difference {
	uint64_t vaddr;
	struct rule_text ours, theirs;
};

/* Counts are bytes of code. */
struct verdict {
	uint64_t exact;	      /* a rule that agrees */
	uint64_t gaps;	      /* "none" on both sides */
	uint64_t unsupported; /* rightly so, as far as can be told */
	uint64_t unchecked;   /* no second opinion can be had */
	uint64_t wrong;
	struct difference first[5];
	size_t first_count;
};

static inline void verdict_differs(struct verdict *verdict, uint64_t vaddr, uint64_t size,
				   struct rule_text ours, struct rule_text theirs)
{
	verdict->wrong += size;
	if (verdict->first_count < ARRAY_LEN(verdict->first))
		verdict->first[verdict->first_count++] = (struct difference){ vaddr, ours, theirs };
}

#endif
