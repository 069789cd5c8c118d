/* An instruction whose effect does not match the rules of the CFI around it. A plain value. */
#ifndef REPAIR_CONTRADICTION_H
#define REPAIR_CONTRADICTION_H

#include <deltac/rule.h>

#include "base/vec.h"

enum contradiction_kind {
	CONTRADICTS_SP,	    /* the CFA's register and its offset change by different amounts */
	CONTRADICTS_BASE,   /* it overwrites the CFA's register, and the rule stays */
	CONTRADICTS_JUMP,   /* it jumps to a rule with another offset */
	CONTRADICTS_CALL,   /* it calls code that has its own rule, which has a frame */
	CONTRADICTS_RETURN, /* it returns with another offset than at entry */
	CONTRADICTS_ENTRY,  /* the function begins with its return address above the CFA */
	CONTRADICTS_FP,	    /* it overwrites fp, which the rules say is the caller's */
	CONTRADICTS_LINK,   /* the same for the link register */
};

struct contradiction {
	uint64_t vaddr;
	uint64_t next; /* the address of the rule that it was compared with */
	enum contradiction_kind kind;
	int64_t by_code, by_rules; /* for SP and JUMP: the frame's growth in bytes */
	bool may_restore;	   /* for FP and LINK: the value may be the caller's */
	struct deltac_rule rule;
};

typedef VEC(struct contradiction) contradiction_vec;

/*
 * True if it may be no fault. Compilers change the rules alone across an edge that is never taken,
 * as at __builtin_unreachable, and code may load the CFA's register with the value that it had.
 */
static inline bool contradiction_is_doubtful(const struct contradiction *c)
{
	return c->may_restore || c->kind == CONTRADICTS_BASE || c->kind == CONTRADICTS_JUMP ||
	       c->kind == CONTRADICTS_ENTRY || (c->kind == CONTRADICTS_SP && !c->by_code);
}

#endif
