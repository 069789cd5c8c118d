/* Shows that a small function leaves a register alone, although the ABI would let it change it. */
#include "infer/analysis.h"

#define MAX_BLOCKS 64

/* The targets of branches and calls, each listed once. */
struct blocks {
	uint64_t starts[MAX_BLOCKS];
	size_t count;
};

static bool add_block(struct blocks *blocks, uint64_t start)
{
	for (size_t i = 0; i < blocks->count; i++)
		if (blocks->starts[i] == start)
			return true;
	if (blocks->count == MAX_BLOCKS)
		return false;
	blocks->starts[blocks->count++] = start;
	return true;
}

static bool block_preserves(struct inference *in, struct blocks *blocks, uint64_t vaddr,
			    unsigned int reg)
{
	for (struct insn insn;; vaddr += insn.size) {
		if (!gaps_find(&in->gaps, vaddr) || in->budget-- < 0)
			return false;
		gaps_decode(&in->gaps, vaddr, &insn);
		if (insn_writes(&insn, reg))
			return false;
		switch (insn.flow) {
		case FLOW_NEXT:
			break;
		case FLOW_BRANCH:
		case FLOW_CALL:
			if (!add_block(blocks, insn.target))
				return false;
			break;
		case FLOW_JUMP:
			return add_block(blocks, insn.target);
		default:
			return insn.flow == FLOW_RETURN || insn.flow == FLOW_TRAP;
		}
	}
}

bool callee_preserves(struct inference *in, uint64_t entry, unsigned int reg)
{
	struct blocks blocks = { { entry }, 1 };

	/* The call itself overwrites the link register. */
	if (reg == in->arch->link)
		return false;
	for (size_t i = 0; i < blocks.count; i++)
		if (!block_preserves(in, &blocks, blocks.starts[i], reg))
			return false;
	return true;
}
