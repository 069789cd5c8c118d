/* What became of each instruction that an audited program ran. */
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

enum discrepancy {
	IN_NOTHING,
	IN_CFA,
	IN_RA,
	IN_FP,
	IN_KIND, /* as a `stop` that has a caller */
};

struct site {
	struct object *object; /* NULL for code that is in no file */
	uint64_t vaddr;
	uint64_t group; /* the start of its function, for sorting */
	uint64_t counts[FINDING_COUNT];

	uint8_t flow, size;
	bool replaces_sp; /* with a value that does not come from it */
	bool begins_exclusive;

	/* Of the first disagreement. */
	struct deltac_rule rule;
	enum discrepancy discrepancy;
	int64_t cfa_error;
};

struct findings {
	struct intern known; /* an object's number and an address */
	VEC(struct site) sites;
	uint64_t steps, long_jumps, stack_switches, signals, threads;
};

struct function_findings {
	struct object *object;
	struct symbol *symbol; /* NULL: all of the object that has no name */
	uint64_t counts[FINDING_COUNT];
	/* Its sites, in address order. */
	const struct site *sites;
	size_t site_count;
};

typedef VEC(struct function_findings) function_vec;

/* Reorders the sites. Functions with wrong rules come first, then those that lack rules. */
bool findings_by_function(struct findings *findings, const struct objects *objects,
			  function_vec *functions, struct deltac_error *err);
void findings_free(struct findings *findings);

#endif
