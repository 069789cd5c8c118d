/* What can be learnt about an IFUNC's implementation without running its resolver. */
#ifndef PROFILE_RESOLVER_H
#define PROFILE_RESOLVER_H

#include "process/space.h"

/*
 * Adds the functions of the file that the resolver at vaddr might return: those whose
 * address it forms, loads, or finds in a table, also in the functions that it calls.
 * The list may have too many, and lacks what other code stores at run time.
 */
bool resolver_candidates(struct objects *objects, struct object *object, uint64_t vaddr,
			 u64_vec *candidates, struct deltac_error *err);

/*
 * Adds the run-time addresses that a live process has bound the IFUNC to, from its GOT
 * slots: the IRELATIVE ones of the defining file, or else other files' for `name`.
 */
bool resolver_bindings(struct objects *objects, const struct object *object, uint64_t vaddr,
		       const char *name, pid_t pid, const struct space *space, u64_vec *addresses,
		       struct deltac_error *err);

static inline bool objects_are_one_file(const struct object *a, const struct object *b)
{
	return a && b && is_same_inode(&a->status, &b->status);
}

static inline bool list_has(const u64_vec *list, uint64_t value)
{
	vec_each (item, list)
		if (*item == value)
			return true;
	return false;
}

#endif
