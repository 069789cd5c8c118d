/*
 * The results of `audit --run`: for each instruction that ran, how often its rule was right. A
 * struct findings owns its sites, which point to objects that it does not own.
 */
#ifndef AUDIT_RUN_FINDINGS_H
#define AUDIT_RUN_FINDINGS_H

#include "arch/decode.h"
#include "process/space.h"

enum finding {
	WAS_RIGHT,
	WAS_WRONG,
	HAD_NO_RULE,   /* none, or unsupported */
	WAS_UNCHECKED, /* its true caller was not known */
	FINDING_COUNT,
};

/* The part of a rule that disagreed with the shadow stack. */
enum discrepancy {
	IN_NOTHING,
	IN_CFA,
	IN_RA,
	IN_FP,
	IN_KIND, /* such as a `stop` in a frame that has a caller */
};

/* One instruction of one file. */
struct site {
	struct object *object; /* NULL for code that is in no file */
	uint64_t vaddr;
	uint64_t group; /* the start of its function, for sorting */
	uint64_t counts[FINDING_COUNT];

	uint8_t flow, size;
	bool replaces_sp; /* it loads sp, or sets it from a register other than sp and fp */
	bool begins_exclusive;

	/* The first mismatch at this site. */
	struct deltac_rule rule;
	enum discrepancy discrepancy;
	int64_t cfa_error; /* the rule's CFA minus the true one */
};

struct findings {
	struct intern known; /* maps an object's pointer and an address to an index into sites */
	VEC(struct site) sites;
	uint64_t steps, long_jumps, stack_switches, signals, threads;
};

struct function_findings {
	struct object *object;
	struct symbol *symbol; /* NULL: all of the object's code that has no symbol */
	uint64_t counts[FINDING_COUNT];
	/* Its sites, in address order. */
	const struct site *sites;
	size_t site_count;
};

typedef VEC(struct function_findings) function_vec;

/*
 * Groups the sites by function, which reorders them, so call it only after tracing has ended.
 * Functions with wrong rules come first, then those that lack rules. The caller frees
 * `functions`, whose entries point into the findings.
 */
bool findings_by_function(struct findings *findings, struct objects *objects,
			  function_vec *functions, struct deltac_error *err);
void findings_free(struct findings *findings);

#endif
