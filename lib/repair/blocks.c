/* Splits a function into blocks, by two linear sweeps: one finds the leaders, and one the blocks.
 */
#include "repair/blocks.h"

enum byte_mark {
	MARK_START = 1, /* of an instruction */
	MARK_LEADER = 2,
	MARK_CALLED = 4,
};

bool insn_replaces_sp(const struct arch *arch, const struct insn *insn)
{
	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++)
		if (effect_writes(e, arch->sp) && (e->operation == OP_LOAD || e->base != arch->sp))
			return true;
	return false;
}

static bool has_target(const struct cfi_function *f, const struct insn *insn)
{
	return (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH || insn->flow == FLOW_CALL) &&
	       function_holds(f, insn->target);
}

/* After bytes that do not decode, the sweep goes on at the next target of an earlier jump. */
static void mark_row(const struct cfi_function *f, struct range row, uint8_t *marks)
{
	bool is_leader = true, may_pad = true, is_data = false;
	struct insn insn;

	for (uint64_t at = row.start; at < row.end; at += insn.size) {
		uint8_t *mark = &marks[at - f->range.start];

		if (is_data && !(*mark & MARK_LEADER)) {
			insn.size = 1;
			continue;
		}
		function_decode(f, at, row.end, &insn);
		is_data = insn.flow == FLOW_INVALID;
		*mark |= MARK_START |
			 (is_leader || is_data || (may_pad && !insn.is_padding) ? MARK_LEADER : 0);
		if (has_target(f, &insn))
			marks[insn.target - f->range.start] |=
				MARK_LEADER | (insn.flow == FLOW_CALL ? MARK_CALLED : 0);
		is_leader = insn.flow != FLOW_NEXT || insn_replaces_sp(f->arch, &insn);
		may_pad = is_leader || (may_pad && insn.is_padding);
	}
}

/* A jump into the middle of an instruction, as over a lock prefix, leads to no block. */
static uint32_t block_at(const block_vec *blocks, uint64_t vaddr)
{
	const struct block *found = vec_find(blocks, &vaddr, compare_u64);

	return found ? found - blocks->at : NO_BLOCK;
}

static void link_block(const struct cfi_function *f, block_vec *blocks, struct block *block)
{
	struct insn insn = { .flow = FLOW_NEXT };

	block->is_padding = true;
	for (uint64_t at = block->range.start; at < block->range.end && insn.flow != FLOW_INVALID;
	     at += insn.size) {
		function_decode(f, at, block->range.end, &insn);
		block->is_padding &= insn.is_padding;
		if (f->arch->link != ARCH_NO_REGISTER && insn_writes(&insn, f->arch->link))
			block->link_restored_at = at;
	}
	if (insn.flow != FLOW_RETURN && (insn.flow != FLOW_JUMP || has_target(f, &insn)))
		block->link_restored_at = 0;
	block->flow = insn.flow;
	block->next = insn_falls_through(&insn) && block != vec_last(blocks)
			      ? block - blocks->at + 1
			      : NO_BLOCK;
	block->target = has_target(f, &insn) && insn.flow != FLOW_CALL
				? block_at(blocks, insn.target)
				: NO_BLOCK;
	if (block->next != NO_BLOCK && (!block->is_padding || block->is_entered))
		blocks->at[block->next].is_entered = true;
	if (block->target != NO_BLOCK)
		blocks->at[block->target].is_entered = true;
}

bool blocks_find(const struct cfi_function *f, block_vec *blocks)
{
	const size_t size = f->range.end - f->range.start;
	scoped_free uint8_t *marks = calloc(size, 1);

	if (!marks)
		return false;
	vec_each (row, &f->rows)
		mark_row(f, (struct range){ row->start, function_row_end(f, row) }, marks);
	for (size_t at = 0; at < size; at++) {
		const uint64_t vaddr = f->range.start + at;

		if (!(marks[at] & MARK_START && marks[at] & MARK_LEADER))
			continue;
		if (blocks->len)
			vec_last(blocks)->range.end = vaddr;
		if (!vec_push(blocks, (struct block){ { vaddr, f->range.end },
						      function_rule_at(f, vaddr),
						      .is_called = marks[at] & MARK_CALLED }))
			return false;
	}
	vec_each (block, blocks)
		link_block(f, blocks, block);
	return true;
}
