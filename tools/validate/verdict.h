/*
 * The result of comparing a blob with a witness, which is libdw or the kernel's maps. It is a
 * plain value, with nothing to free.
 */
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
	uint64_t gaps;	      /* neither side has a rule */
	uint64_t unsupported; /* "unsupported", and the witness does not refute that */
	uint64_t unchecked;   /* the witness has no answer */
	uint64_t repaired;    /* the rule takes the place of false CFI */
	uint64_t wrong;
	struct difference first[5];
	size_t first_count;
	/*
	 * For native pins: the file's entries in deltac_inodes, and those
	 * checked at their paths.
	 */
	bool has_inodes;
	size_t inodes, checked_inodes;
};

static inline void verdict_differs(struct verdict *verdict, uint64_t vaddr, uint64_t size,
				   struct rule_text ours, struct rule_text theirs)
{
	verdict->wrong += size;
	if (verdict->first_count < ARRAY_LEN(verdict->first))
		verdict->first[verdict->first_count++] = (struct difference){ vaddr, ours, theirs };
}

#endif
