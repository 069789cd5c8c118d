/* SPDX-License-Identifier: MIT */
/*
 * Part of node.h: the rule for the code that V8 generates. Each piece follows the header of an
 * object, which is searched for, and keeps a frame pointer between its prologue and its epilogue.
 */
#ifndef DELTAC_NODE_CODE_H
#define DELTAC_NODE_CODE_H

#include <deltac/internal/runtimes/node/heap.h>
#include <deltac/internal/step_frame.h>

#define DELTAC_V8_STREAM_CODE_AT 8
#define DELTAC_V8_MAX_HEADER_BYTES 128
#define DELTAC_V8_KIND_MASK 15

/* Sets `code`, `start` and `kind`, and returns 1, if an object whose code holds `wanted` lies here.
 */
DELTAC_GLOBAL int deltac_v8_take_code(struct deltac_iter *it, __u64 address)
{
	struct deltac_node_state *v8;

	if (!it || deltac_v8_type(it, address + 1) != DELTAC_V8(it, type_stream))
		return 0;
	v8 = deltac_node_state(it);
	/* From V8 11 the instructions are an object of their own, the InstructionStream. */
	v8->code = address + 1;
	v8->start = address + DELTAC_V8(it, code_start);
	if (it->runtime.version >= 11) {
		v8->code = deltac_v8_field(it, v8->code, DELTAC_V8_STREAM_CODE_AT,
					   DELTAC_V8(it, type_code));
		v8->start = DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_start));
	}
	v8->kind = DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_flags)) & DELTAC_V8_KIND_MASK;
	v8->size = DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_size));
	return v8->start - address <= DELTAC_V8_MAX_HEADER_BYTES &&
	       v8->wanted - v8->start <= v8->size;
}

/* Looks at one place for a header, and moves `cursor` back. The block has the memory around it. */
static inline long deltac_v8_try_header(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_node_state *v8 = deltac_node_state(it);
	__u64 map;

	v8->cursor -= 16;
	if ((!index || v8->cursor % sizeof(it->block) == sizeof(it->block) - 16) &&
	    (++v8->work > DELTAC_V8_MAX_WORK ||
	     deltac_fetch_block(it, sizeof(it->block),
				v8->cursor - v8->cursor % sizeof(it->block))))
		return 1;
	map = deltac_block_field(it, v8->cursor % sizeof(it->block));
	v8->value = (map & 0xffff000000000007ULL) == 1 && map >> 20 &&
		    deltac_v8_take_code(it, v8->cursor);
	return v8->value != 0;
}

DELTAC_GLOBAL int deltac_v8_find_code(struct deltac_iter *it, __u64 pc)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_node_state *v8;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	v8->wanted = (__s64)pc;
	if (deltac_recall(it, pc / 128) && deltac_v8_take_code(it, it->word))
		return 1;
	v8->cursor = pc - pc % 16;
	v8->value = 0;
	DELTAC_LOOP(16 * DELTAC_BLOCK_WORDS * 128, deltac_v8_try_header, &loop);
	if (v8->value)
		deltac_remember(it, pc / 128, v8->cursor);
	return v8->value != 0;
}

/* `push %rbp; mov %rsp, %rbp` and `mov %rbp, %rsp; pop %rbp`; or stp and ldp of fp and lr. */
#define DELTAC_V8_PROLOGUE(it) ((it)->arch == DELTAC_ARCH_X86_64 ? 0xe5894855U : 0xa9bf7bfdU)
#define DELTAC_V8_EPILOGUE(it) ((it)->arch == DELTAC_ARCH_X86_64 ? 0x5de58b48U : 0xa8c17bfdU)
#define DELTAC_V8_PROLOGUE_BYTES 96
#define DELTAC_V8_EPILOGUE_BYTES 32

/* Shifts a byte of the block into it->word, until that holds `key`. `offset` counts them. */
static inline long deltac_v8_match_byte(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	it->word = (__u32)(it->word >> 8 | deltac_block_field(it, index) << 24);
	deltac_node_state(it)->offset = index + 1;
	return it->word == deltac_node_state(it)->key;
}

/* Returns the distance from an address to the end of the first such instructions; or 0. */
DELTAC_GLOBAL int deltac_v8_find_instructions(struct deltac_iter *it, __u64 address, __u32 size,
					      __u32 wanted)
{
	struct deltac_iter_loop loop = { it };

	if (!it || deltac_fetch_block(it, size, address))
		return 0;
	it->word = 0;
	deltac_node_state(it)->key = wanted;
	DELTAC_LOOP(size, deltac_v8_match_byte, &loop);
	return it->word == wanted ? (int)deltac_node_state(it)->offset : 0;
}

enum deltac_v8_stage {
	DELTAC_V8_IN_FRAME,
	DELTAC_V8_FRAMELESS,
	DELTAC_V8_HAS_PUSHED, /* the frame record, and fp does not point to it yet */
	DELTAC_V8_UNCLEAR,
};

DELTAC_GLOBAL int deltac_v8_has_return_on_top(struct deltac_iter *it, const struct deltac_walk *w)
{
	return it && w && it->arch == DELTAC_ARCH_X86_64 &&
	       !deltac_fetch(it, &it->word, 8, deltac_word_at(it, w->regs[DELTAC_X86_64_SP]) - 8) &&
	       deltac_x86_64_ends_in_call(it->word);
}

/* Of an interrupted frame. */
DELTAC_INLINE int deltac_v8_find_stage(struct deltac_iter *it, struct deltac_walk *w)
{
	const struct deltac_node_state *v8;
	__u64 offset, end;

	v8 = deltac_node_state(it);
	offset = w->pc - v8->start;
	if (offset < DELTAC_V8_PROLOGUE_BYTES && v8->kind != DELTAC_V8(it, kind_baseline)) {
		end = deltac_v8_find_instructions(it, v8->start, DELTAC_V8_PROLOGUE_BYTES,
						  DELTAC_V8_PROLOGUE(it));
		if (offset + 4 <= end)
			return DELTAC_V8_FRAMELESS;
		if (end && offset == end - (it->arch == DELTAC_ARCH_X86_64 ? 3 : 0))
			return DELTAC_V8_HAS_PUSHED;
	}
	/* Baseline code calls a builtin to make its frame, and its table begins with the size of
	 * that call. */
	if (v8->kind == DELTAC_V8(it, kind_baseline))
		return offset < (__u8)DELTAC_V8_READ(
					it,
					DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_positions)),
					DELTAC_V8_ARRAY_DATA_AT)
			       ? DELTAC_V8_UNCLEAR
			       : DELTAC_V8_IN_FRAME;
	end = deltac_v8_find_instructions(it, w->pc - DELTAC_V8_EPILOGUE_BYTES,
					  DELTAC_V8_EPILOGUE_BYTES, DELTAC_V8_EPILOGUE(it));
	if (!end)
		return DELTAC_V8_IN_FRAME;
	/* It drops its arguments then. Other code may follow, which still has the frame. */
	if (it->arch != DELTAC_ARCH_X86_64)
		return end == DELTAC_V8_EPILOGUE_BYTES ? DELTAC_V8_FRAMELESS : DELTAC_V8_UNCLEAR;
	return deltac_v8_has_return_on_top(it, w) ? DELTAC_V8_FRAMELESS : DELTAC_V8_UNCLEAR;
}

/* Returns DELTAC_HAS_RULE, or 0. */
DELTAC_GLOBAL int deltac_v8_set_rule(struct deltac_walk *w, int stage)
{
	if (!w || stage == DELTAC_V8_UNCLEAR)
		return 0;
	w->rule.kind = DELTAC_FRAME;
	w->rule.source = DELTAC_FROM_INFERENCE;
	w->rule.cfa.reg = stage == DELTAC_V8_IN_FRAME ? deltac_fp_number(w) : deltac_sp_number(w);
	w->rule.cfa.offset = stage == DELTAC_V8_FRAMELESS ? (__s32)deltac_pushed_by_call(w) : 16;
	w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -8 };
	w->rule.fp = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -16 };
	w->rule.extra.place = DELTAC_UNDEFINED;
	if (stage == DELTAC_V8_FRAMELESS)
		w->rule.fp = (struct deltac_saved){ .place = DELTAC_SAME };
	if (!w->rule.cfa.offset)
		w->rule.ra =
			(struct deltac_saved){ .place = DELTAC_IN_REG, .reg = DELTAC_AARCH64_LR };
	return DELTAC_HAS_RULE;
}

#endif
