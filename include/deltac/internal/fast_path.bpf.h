/* SPDX-License-Identifier: MIT */
/*
 * A run is up to DELTAC_RUN_FRAMES consecutive native frames that one short loop unwinds from what
 * is at hand: cached mappings, cached rules and a copy of the stack that is read in blocks. That
 * loop does for each frame just what deltac_step would do, and stops at the first for which it
 * lacks something, or which is in any way unusual.
 */
#ifndef DELTAC_FAST_PATH_BPF_H
#define DELTAC_FAST_PATH_BPF_H

#include <deltac/internal/mapping_cache.bpf.h>
#include <deltac/internal/rule_cache.bpf.h>
#include <deltac/internal/step_clone.h>

/* What the next frame needs, in the order in which that is found out. */
enum deltac_need {
	DELTAC_NEED_NOTHING,
	DELTAC_NEED_MAPPING,
	DELTAC_NEED_RULE,
	DELTAC_NEED_BLOCK,
	DELTAC_NEED_STEP,
};

/* Reads the block for the word at s->block_start. It stops at a page's end, as the stack may. */
DELTAC_GLOBAL int deltac_load_block(struct deltac_scratch *s)
{
	__u64 size;

	if (!s)
		return 0;
	size = ((s->block_start + 7) | 4095) + 1 - s->block_start;
	if (!deltac_is_at_most(&size, DELTAC_STACK_BLOCK))
		size = DELTAC_STACK_BLOCK;
	s->block_size = size - 7;
	if (deltac_read(&s->walk, s->block, DELTAC_BLOCK_MARGIN + size,
			s->block_start - DELTAC_BLOCK_MARGIN))
		s->block_size = 0;
	return 0;
}

/* The word that lies some words below the one at this distance from s->block_start. */
DELTAC_INLINE __u64 deltac_block_word(const struct deltac_scratch *s, __u64 at, __u64 words_below)
{
	at += DELTAC_BLOCK_MARGIN - 8 * words_below;
	DELTAC_OPAQUE(at);
	return *(const __u64 *)(s->block + (at & (2 * DELTAC_STACK_BLOCK - 1)));
}

/* Is the current frame one at which a run can begin? */
DELTAC_INLINE int deltac_is_plain_frame(struct deltac_walk *w)
{
	return !w->assumed && deltac_knows(w, DELTAC_HOST(sp)) &&
	       deltac_knows(w, DELTAC_HOST(fp)) &&
	       !(w->is_exact && (deltac_is_asleep(w) || deltac_may_be_clone_child(w)));
}

/* Copies the walk's registers to s->fast. Returns an enum deltac_need. */
DELTAC_GLOBAL int deltac_begin_run(struct deltac_scratch *s)
{
	struct deltac_walk *w;

	if (!s)
		return DELTAC_NEED_STEP;
	w = &s->walk;
	s->run.length = 0;
	s->fast.address = deltac_rule_address(w);
	if (deltac_may_be_trampoline(w->pc) || !deltac_recent_mapping(s, s->fast.address))
		return DELTAC_NEED_MAPPING;
	if (!deltac_is_plain_frame(w))
		return DELTAC_NEED_STEP;
	s->run.sp = s->fast.sp = *deltac_register(w, DELTAC_HOST(sp));
	s->fast.fp = *deltac_register(w, DELTAC_HOST(fp));
	s->fast.extra = *deltac_register(w, DELTAC_HOST(extra));
	s->fast.unchecked_at = w->is_exact > w->has_returned ? 1 : w->is_unchecked ? 0 : 2;
	s->fast.knows_extra = w->known & deltac_register_bit(DELTAC_HOST(extra));
	return DELTAC_NEED_NOTHING;
}

/* Takes one frame into s->run, and moves s->fast to its caller. Returns an enum deltac_need. */
DELTAC_INLINE int deltac_fast_step(struct deltac_scratch *s, struct deltac_rule_cache *cache,
				   const struct deltac_cached_mapping *cached, __u64 *address,
				   __u64 index)
{
	__u64 rule = deltac_cached_rule(cache, deltac_rule_key(cached, *address));
	__u64 slot, at, pc, words;

	if (!(rule & 0xff)) {
		if (rule)
			s->walk.end = DELTAC_END_ROOT;
		return DELTAC_NEED_RULE;
	}
	if (index < 2 && index == s->fast.unchecked_at && !(rule & DELTAC_PACKED_AFTER_CALL))
		return DELTAC_NEED_RULE;
	slot = (rule & DELTAC_PACKED_ON_FP ? s->fast.fp : s->fast.sp) + (rule >> 32);
	at = slot - s->block_start;
	if (at >= s->block_size) {
		s->block_start = slot;
		s->block_size = 0;
		return DELTAC_NEED_BLOCK;
	}
	pc = deltac_block_word(s, at, 0) & s->walk.address_mask;
	slot += 8 * (rule & 0xff);
	if (slot <= s->fast.sp || !deltac_may_be_code(pc))
		return DELTAC_NEED_STEP;
	s->fast.sp = slot;
	*address = pc - 1;
	if ((words = rule >> 8 & 0xff))
		s->fast.fp = deltac_block_word(s, at, words);
	if ((words = rule >> 16 & 0xff)) {
		s->fast.knows_extra = words ^ DELTAC_PACKED_LOST;
		if (words != DELTAC_PACKED_LOST)
			s->fast.extra = deltac_block_word(s, at, words);
	}
	return DELTAC_NEED_NOTHING;
}

/* Fills s->run with at most s->run_limit return addresses. Returns an enum deltac_need. */
DELTAC_GLOBAL int deltac_take_run(struct deltac_scratch *s)
{
	struct deltac_rule_cache *cache = deltac_get_rule_cache();
	const struct deltac_cached_mapping *cached;
	int need = DELTAC_NEED_NOTHING;
	__u64 address, i;

	if (!s || !cache)
		return DELTAC_NEED_STEP;
	cached = deltac_cached_mapping_at(s, s->current_mapping);
	address = s->fast.address;
	for (i = 0; i < DELTAC_RUN_FRAMES && i < s->run_limit; i++) {
		if (!deltac_mapping_holds(&cached->mapping, address))
			cached = deltac_hinted_mapping(s, address);
		if (!cached || (i && deltac_may_be_trampoline(address + 1))) {
			need = DELTAC_NEED_MAPPING;
			break;
		}
		s->run.at[i].frame = address + 1;
		s->run.at[i].mapping = s->current_mapping;
		need = cached->stamp ? deltac_fast_step(s, cache, cached, &address, i)
				     : DELTAC_NEED_STEP;
		s->run.at[i].cfa = s->fast.sp;
		if (need)
			break;
	}
	s->run.length = i + (s->walk.end != 0);
	s->fast.address = address;
	return need;
}

/* Moves the walk past a run of some frames. */
DELTAC_GLOBAL int deltac_end_run(struct deltac_scratch *s)
{
	struct deltac_walk *w;

	if (!s)
		return 0;
	w = &s->walk;
	w->frame = s->run.at[0].frame = deltac_current_frame(w);
	w->pc = s->fast.address + 1;
	w->is_unchecked = w->frame & DELTAC_FRAME_EXACT && s->run.length == 1;
	w->is_exact = w->guessed = 0;
	w->known = deltac_register_bit(DELTAC_HOST(sp)) | deltac_register_bit(DELTAC_HOST(fp));
	*deltac_register(w, DELTAC_HOST(sp)) = s->fast.sp;
	*deltac_register(w, DELTAC_HOST(fp)) = s->fast.fp;
	if (DELTAC_HOST(extra) != DELTAC_NO_REGISTER) {
		*deltac_register(w, DELTAC_HOST(extra)) = s->fast.extra;
		w->known |= s->fast.knows_extra ? deltac_register_bit(DELTAC_HOST(extra)) : 0;
	}
	return 0;
}

#endif
