/*
 * A profile's stacks as chains of labels: the command, the incomplete frame if
 * there is one, and the functions from the root to the leaf. The frames are not
 * copied, so memory does not grow with the depth of the stacks.
 */
#ifndef REPORT_CHAINS_H
#define REPORT_CHAINS_H

#include "report/profile.h"

enum label_kind {
	LABEL_COMMAND,
	LABEL_INCOMPLETE,
	LABEL_USER,
	LABEL_GUESS,
	LABEL_KERNEL
};

/* Makes a label from a name that is printable UTF-8 and not empty. */
typedef void label_writer(const char *name, enum label_kind kind, FILE *out);

struct chain {
	const struct profile_stack *stack;
	uint32_t head[2]; /* the labels before the functions */
	size_t head_len, len;
	uint64_t count;
};

struct chains {
	string_vec labels;	/* distinct and sorted */
	uint32_t *frame_labels; /* for each of the profile's frames */
	VEC(struct chain) list; /* distinct, and sorted label by label with a prefix first */
};

/* Fills a zeroed struct, which must be freed even if memory runs out and this is false. */
bool chains_build(struct chains *chains, const struct profile *profile, label_writer *write);
void chains_free(struct chains *chains);

/* The index in labels of a chain's link. Level 0 is the command. */
static inline uint32_t chain_label(const struct chains *chains, const struct chain *chain,
				   size_t level)
{
	if (level < chain->head_len)
		return chain->head[level];
	return chains->frame_labels[chain->stack->frames[chain->len - 1 - level]];
}

#endif
