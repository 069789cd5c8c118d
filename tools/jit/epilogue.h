/*
 * Derives a rule for generated code by following it from the pc to a return. .NET needs that: its
 * small methods keep no frame pointer, so a walk by frame pointers would leave out their callers.
 */
#ifndef JIT_EPILOGUE_H
#define JIT_EPILOGUE_H

#include <sys/types.h>

#include "arch/arch.h"

/* The rules that were derived last, for one process. Zero it, and free `entries`. */
struct epilogue_cache {
	struct epilogue_entry *entries;
};

/* Leaves the rule as it is if no return is near, or the way there is unclear. */
void epilogue_find_rule(struct epilogue_cache *cache, pid_t pid, uint64_t pc,
			struct deltac_rule *rule);

#endif
