/* Counts distinct stacks in a call tree, and names their frames. A tally owns those names. */
#ifndef PROFILE_TALLY_H
#define PROFILE_TALLY_H

#include "process/space.h"
#include "report/profile.h"

/* Beside enum deltac_end: the code was replaced before user space could finish the walk. */
#define END_STALE DELTAC_END_COUNT
#define END_COUNT (END_STALE + 1)

const char *end_name(unsigned int end);

#define IN_NO_FILE UINT32_MAX

/* A frame. For a caller, the address is one inside its call. */
struct site {
	uint64_t vaddr;
	uint32_t object; /* its number, or IN_NO_FILE */
	uint32_t is_guess;
};

typedef VEC(struct site) site_vec;

/* Both of its stacks begin at the leaf. */
struct sample {
	const char *command; /* 16 bytes */
	const struct site *user;
	const uint64_t *kernel;
	size_t user_depth, kernel_depth;
	bool kernel_is_cut; /* its outermost frames may be missing */
	unsigned int end;
};

struct stack_tally {
	struct intern sites;  /* an address in a file */
	struct intern nodes;  /* a site and the node of its caller */
	struct intern stacks; /* a leaf's node, a command and an end */
	u64_vec counts;
	VEC(struct profile_frame) names; /* by site; `function` is NULL until it is named */
	VEC(const char *) build_ids;	 /* by object; NULL until it is needed */

	/* What a finished profile points into. */
	bool tried_kernel;
	struct symbols kernel;
	string_vec strings;
	u32_vec frames;
};

void tally_init(struct stack_tally *tally);
void tally_free(struct stack_tally *tally);

/* False without memory. */
bool tally_add(struct stack_tally *tally, const struct sample *sample);

/* Names the frames in the chosen objects now, so that those can be released. False without memory.
 */
bool tally_name_early(struct stack_tally *tally, const struct objects *objects,
		      bool (*is_chosen)(const void *context, uint32_t object), const void *context);

/* Fills the profile's frames and stacks. They live as long as the tally and the objects. */
bool tally_finish(struct stack_tally *tally, const struct objects *objects, struct profile *profile,
		  struct deltac_error *err);

#endif
