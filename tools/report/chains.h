/*
 * Turns a profile's stacks into what folded stacks and flame graphs show. A chain is a stack
 * as a sequence of labels: the command, an "[incomplete: ...]" label if the walk failed, and
 * the functions from the root to the leaf. Stacks with equal labels merge into one chain.
 *
 * A struct chains owns its labels but borrows the profile's stacks, so its memory does not
 * grow with their depth.
 */
#ifndef REPORT_CHAINS_H
#define REPORT_CHAINS_H

#include "report/profile.h"

enum label_kind {
	LABEL_COMMAND,
	LABEL_INCOMPLETE,
	LABEL_USER,
	LABEL_GUESS,
	LABEL_KERNEL,
	LABEL_INLINED,
	LABEL_JIT,
	LABEL_INTERPRETED,
};

/*
 * Writes a name's label in the output format. The name is printable UTF-8, and not empty.
 * A command and a reason have no frame.
 */
typedef void label_writer(const char *name, enum label_kind kind, const struct profile_frame *frame,
			  FILE *out);

struct chain {
	const struct profile_stack *stack;
	uint32_t head[2]; /* the labels before the functions */
	size_t head_len, len;
	uint64_t count;
};

struct chains {
	string_vec labels;	/* distinct and sorted */
	uint32_t *frame_labels; /* for each of the profile's frames, an index in labels */
	VEC(struct chain) list; /* distinct, and sorted label by label with a prefix first */
};

/* Fills a zeroed struct. False if memory runs out; the caller frees it in either case. */
bool chains_build(struct chains *chains, const struct profile *profile, label_writer *write);
void chains_free(struct chains *chains);

/* Returns the index in `labels` of the chain's label at this level. Level 0 is the command. */
static inline uint32_t chain_label(const struct chains *chains, const struct chain *chain,
				   size_t level)
{
	if (level < chain->head_len)
		return chain->head[level];
	return chains->frame_labels[chain->stack->frames[chain->len - 1 - level]];
}

#endif
