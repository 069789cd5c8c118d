/* Counts distinct stacks in a call tree, and has their frames named. The tree owns those names. */
#ifndef PROFILE_CALL_TREE_H
#define PROFILE_CALL_TREE_H

#include "process/space.h"
#include "profile/site_names.h"

/* Beside enum deltac_end: the code was replaced before user space could finish the walk. */
#define END_STALE DELTAC_END_COUNT
#define END_COUNT (END_STALE + 1)

const char *end_name(unsigned int end);

/* Both of its stacks begin at the leaf. */
struct sample {
	const char *command; /* 16 bytes */
	pid_t pid, tid;
	const struct site *user;
	const uint64_t *kernel;
	size_t user_depth, kernel_depth;
	bool kernel_is_cut; /* its outermost frames may be missing */
	unsigned int end;
	const char *cgroup; /* or NULL */
	struct deltac_span span;
};

struct call_node {
	uint32_t site, caller; /* a caller is a node's number plus 1, or 0 */
};

struct stack_key {
	struct deltac_span span;
	const char *cgroup; /* among the tree's texts, or NULL */
	uint32_t leaf, end;
	uint32_t jit; /* as in those of its sites that have one */
	pid_t pid, tid;
	char command[16];
	uint32_t zero;
};

/* A part of a stack's count. */
struct dated_count {
	uint64_t time_ns, count;
	uint32_t stack;
};

/* How much of a profile had JIT code, in the unit of its counts. */
struct jit_coverage {
	uint64_t all;	     /* with JIT code or without */
	uint64_t unnamed;    /* with a JIT frame that has no name */
	uint64_t incomplete; /* with the others, if the walk ended in one */
	const char *advice;  /* for the process that had the most of these; may be NULL */
	bool is_set_up;	     /* that process has all the flags that could be advised */
};

struct call_tree {
	struct intern sites;
	struct intern nodes;	    /* of struct call_node */
	struct intern stacks;	    /* of struct stack_key */
	u64_vec counts;		    /* by stack: samples, or off the CPU nanoseconds */
	VEC(struct frame_run) runs; /* by site */
	/* Those of stacks with JIT code, whose names are known only later and change with time. */
	VEC(struct dated_count) dated;
	struct jit_coverage jit_coverage; /* once it is finished */

	/* What a finished profile points into. */
	struct site_names names;
	u32_vec frames;
};

/* It takes the first five fields of `names`. */
void call_tree_init(struct call_tree *tree, const struct site_names *names);
void call_tree_free(struct call_tree *tree);

/* Returns the stack's number, or INTERN_NONE without memory. */
uint32_t call_tree_add(struct call_tree *tree, const struct sample *sample);
/* The same for another tree's stack. It keeps the sent names that this needs. */
uint32_t call_tree_copy(struct call_tree *tree, const struct call_tree *from, uint32_t stack);
/* For call_tree_jit.h. The first moves from a node, numbered as callers are, to a callee's. */
bool call_tree_descend(struct call_tree *tree, uint32_t *node, struct site site);
/* The site of such a node. It moves the node to its caller. */
static inline struct site call_tree_site(const struct call_tree *tree, uint32_t *node)
{
	const struct call_node *at = intern_at(&tree->nodes, *node - 1);

	*node = at->caller;
	return *(const struct site *)intern_at(&tree->sites, at->site);
}

uint32_t call_tree_add_key(struct call_tree *tree, const struct stack_key *key);
/* Raises the count of a stack that was taken at this time. False without memory. */
bool call_tree_count(struct call_tree *tree, uint32_t stack, uint64_t time_ns, uint64_t count);

struct object_total {
	uint64_t count; /* of the stacks that have a frame in the object */
	uint32_t stacks_seen;
};

/* One for each object, in an array that the caller frees. NULL without memory. */
struct object_total *call_tree_by_object(const struct call_tree *tree);

typedef bool site_chooser(const void *context, const struct site *site);

/* Names some sites now, while what they need is still there. False without memory. */
bool call_tree_name_early(struct call_tree *tree, site_chooser *is_chosen, const void *context);
/* Names sites from *next on, until CLOCK_MONOTONIC has passed a time. False without memory. */
bool call_tree_name_until(struct call_tree *tree, uint32_t *next, uint64_t until_ns);

/* Once all sites have names, fills the profile's frames and stacks. They live as long as the tree.
 */
bool call_tree_finish(struct call_tree *tree, struct profile *profile);

#endif
