/*
 * A function's control-flow graph. Its blocks are basic blocks that also end at each call, system
 * call and switch of stacks, and wherever the rule of the CFI changes.
 */
#ifndef REPAIR_BLOCKS_H
#define REPAIR_BLOCKS_H

#include "repair/function.h"

#define NO_BLOCK UINT32_MAX

struct block {
	struct range range;
	const struct deltac_rule *rule;
	/* The flow of its last instruction, which is FLOW_INVALID for data. */
	uint8_t flow;
	uint32_t next;	 /* the block that it falls through to, or NO_BLOCK */
	uint32_t target; /* that of its direct jump or branch, if inside the function */
	/* If it leaves the function: its last instruction that writes the link register, or 0. */
	uint64_t link_restored_at;
	bool is_padding;
	bool is_entered; /* some block that is no padding jumps or falls through to it */
	bool is_called;	 /* by the function itself */
};

typedef VEC(struct block) block_vec;

/* Fills an empty list, in address order. False for lack of memory. */
bool blocks_find(const struct cfi_function *f, block_vec *blocks);

/* Does the instruction give sp a value from memory or from another register? */
bool insn_replaces_sp(const struct arch *arch, const struct insn *insn);

#endif
