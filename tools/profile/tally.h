/* Counts stacks as they come, and names them at the end. */
#ifndef PROFILE_TALLY_H
#define PROFILE_TALLY_H

#include "process/space.h"
#include "report/profile.h"

/* Beside enum deltac_end: the process's mappings changed under the kernel's copy. */
#define END_STALE DELTAC_END_COUNT
#define END_COUNT (END_STALE + 1)

const char *end_name(unsigned int end);

struct sample {
	const char *command; /* 16 bytes */
	const struct space *space;
	const uint64_t *user, *kernel; /* each from its leaf */
	size_t user_depth, kernel_depth;
	bool kernel_is_cut; /* its outermost frames may be missing */
	unsigned int end;
};

struct stack_tally {
	struct intern sites;  /* an address in a file */
	struct intern nodes;  /* a site and the node of its caller */
	struct intern stacks; /* a leaf's node, a command and an end */
	u64_vec counts;

	/* What a finished profile points into. */
	struct symbols kernel;
	string_vec strings;
	u32_vec frames;
};

void tally_init(struct stack_tally *tally);
void tally_free(struct stack_tally *tally);

/* False without memory. */
bool tally_add(struct stack_tally *tally, const struct sample *sample);

/* Fills the profile's frames and stacks. They live as long as the tally and the objects. */
bool tally_finish(struct stack_tally *tally, const struct objects *objects, struct profile *profile,
		  struct deltac_error *err);

#endif
