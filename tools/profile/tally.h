/* Counts distinct stacks in a call tree, and has their frames named. A tally owns those names. */
#ifndef PROFILE_TALLY_H
#define PROFILE_TALLY_H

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
};

struct stack_tally {
	struct intern sites;
	struct intern nodes;	    /* a site and the node of its caller */
	struct intern stacks;	    /* a leaf's node, a thread and an end */
	u64_vec counts;		    /* by stack: samples, or off the CPU nanoseconds */
	VEC(struct frame_run) runs; /* by site */

	/* What a finished profile points into. */
	struct site_names names;
	u32_vec frames;
};

void tally_init(struct stack_tally *tally, struct objects *objects, bool inlines);
void tally_free(struct stack_tally *tally);

/* Returns the stack's index in `counts`, which the caller raises; INTERN_NONE without memory. */
uint32_t tally_add(struct stack_tally *tally, const struct sample *sample);

/* Names the frames in the chosen objects now, so that those can be released. False without memory.
 */
bool tally_name_early(struct stack_tally *tally,
		      bool (*is_chosen)(const void *context, uint32_t object), const void *context);

/* Fills the profile's frames and stacks. They live as long as the tally and the objects. */
bool tally_finish(struct stack_tally *tally, struct profile *profile, struct deltac_error *err);

#endif
