/* SPDX-License-Identifier: MIT */
/*
 * The fast path of a walk. Nearly every frame has a plain rule: its CFA is sp or fp plus an offset,
 * and its registers lie just below that. Such a rule is cached in one word, and applied to a copy
 * of the stack that is read in blocks. Whatever is unusual is left to deltac_step.
 *
 * The key is the ELF address plus the table's stamp, so all processes share an entry, and none
 * outlives its table. All CPUs share the cache without a lock: an entry holds its rule and that
 * rule mixed with its key, so one that is read while it is written matches no key.
 */
#ifndef DELTAC_RULE_CACHE_BPF_H
#define DELTAC_RULE_CACHE_BPF_H

#include <deltac/internal/scratch.bpf.h>

#define DELTAC_RULE_CACHE_BITS 14
#define DELTAC_RULE_CACHE_WAYS 2

/*
 * From its lowest byte, a packed rule has: the words from the return address up to the CFA; those
 * from the saved fp and from the saved extra register up to the return address, or else one of the
 * two values below; the CFA's register; and 4 bytes of its offset. A root is DELTAC_PACKED_STOP.
 */
#define DELTAC_PACKED_SAME 0
#define DELTAC_PACKED_LOST 0xff
#define DELTAC_PACKED_MAX_WORDS 63
#define DELTAC_PACKED_STOP 0x100

struct deltac_rule_set {
	struct {
		__u64 check, rule;
	} ways[DELTAC_RULE_CACHE_WAYS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_rule_set));
	__uint(max_entries, 1 << DELTAC_RULE_CACHE_BITS);
} deltac_rule_cache SEC(".maps") DELTAC_WEAK;

DELTAC_INLINE __u64 deltac_rule_key(const struct deltac_cached_mapping *cached, __u64 address)
{
	return (cached->stamp + address - cached->mapping.bias) * 0x9e3779b97f4a7c15ULL;
}

DELTAC_INLINE volatile struct deltac_rule_set *deltac_rule_set_of(__u64 key)
{
	__u32 index = key >> (64 - DELTAC_RULE_CACHE_BITS);

	return bpf_map_lookup_elem(&deltac_rule_cache, &index);
}

/* A byte of a packed rule for a saved register, or -1 if it has no such form. */
DELTAC_INLINE __s64 deltac_pack_saved(const struct deltac_saved *saved, __s64 ra_offset)
{
	__u64 below = ra_offset - saved->offset;

	if (saved->place == DELTAC_SAME)
		return DELTAC_PACKED_SAME;
	if (saved->place == DELTAC_UNTRACKED || saved->place == DELTAC_UNDEFINED)
		return DELTAC_PACKED_LOST;
	return saved->place == DELTAC_AT_CFA && below &&
			       !(below & ~(8ULL * DELTAC_PACKED_MAX_WORDS))
		       ? (__s64)(below / 8)
		       : -1;
}

/* 0 for a rule that is not plain. */
DELTAC_INLINE __u64 deltac_pack_rule(const struct deltac_walk *w)
{
	const struct deltac_rule *rule = &w->rule;
	__u64 ra_below = -(__s64)rule->ra.offset;
	__s64 fp, extra;

	if (rule->kind == DELTAC_STOP)
		return DELTAC_PACKED_STOP;
	if (rule->kind != DELTAC_FRAME || rule->hint || rule->cfa.form != DELTAC_CFA_REGISTER ||
	    rule->cfa.scale || rule->cfa.addend || rule->cfa.offset <= 0 ||
	    rule->ra.place != DELTAC_AT_CFA || !ra_below || ra_below & ~(8ULL * 0xff))
		return 0;
	fp = deltac_pack_saved(&rule->fp, rule->ra.offset);
	extra = deltac_pack_saved(&rule->extra, rule->ra.offset);
	/* As in deltac_recover_extra. */
	if (rule->extra.place == DELTAC_UNTRACKED && rule->cfa.reg == deltac_sp_number(w) &&
	    rule->cfa.offset == 8)
		extra = DELTAC_PACKED_SAME;
	return (fp | extra) < 0
		       ? 0
		       : ra_below / 8 | fp << 8 | extra << 16 | (__u64)rule->cfa.reg << 24 |
				 (__u64)rule->cfa.offset << 32;
}

/* Caches s->walk.rule, which deltac_find_rule has just found at this address. Returns 1 if it
 * could. */
DELTAC_GLOBAL int deltac_cache_rule(struct deltac_scratch *s, __u64 address)
{
	const struct deltac_cached_mapping *cached;
	volatile struct deltac_rule_set *set;
	__u64 key, rule;

	if (!s)
		return 0;
	cached = deltac_cached_mapping_at(s, s->current_mapping);
	key = deltac_rule_key(cached, address);
	if (!cached->stamp || !(rule = deltac_pack_rule(&s->walk)) ||
	    !(set = deltac_rule_set_of(key)))
		return 0;
	set->ways[1].check = set->ways[0].check;
	set->ways[1].rule = set->ways[0].rule;
	set->ways[0].check = key ^ rule;
	set->ways[0].rule = rule;
	return 1;
}

/* 0 if the cache has none. */
DELTAC_INLINE __u64 deltac_cached_rule(const struct deltac_cached_mapping *cached, __u64 address)
{
	__u64 key = deltac_rule_key(cached, address), rule;
	volatile struct deltac_rule_set *set = deltac_rule_set_of(key);

	if (!set || !cached->stamp)
		return 0;
	rule = set->ways[0].rule;
	if ((set->ways[0].check ^ rule) == key)
		return rule;
	rule = set->ways[1].rule;
	return (set->ways[1].check ^ rule) == key ? rule : 0;
}

/*
 * Makes the block hold the stack from `low` to the word at `high`. It reads on to the end of
 * that word's page at most, since the stack may end there. Returns 1 if it could.
 */
DELTAC_INLINE int deltac_load_block(struct deltac_scratch *s, __u64 low, __u64 high)
{
	__u64 size = ((high + 7) | 4095) + 1 - low;

	if (low - s->block_start < s->block_size && high + 8 - s->block_start <= s->block_size)
		return 1;
	DELTAC_OPAQUE(size);
	if (size > DELTAC_STACK_BLOCK)
		size = DELTAC_STACK_BLOCK;
	s->block_start = low;
	s->block_size = size;
	if (!deltac_read(&s->walk, s->block, size, low))
		return 1;
	s->block_size = 0;
	return 0;
}

/* A word that the block holds. Its distance from the block's start must be a multiple of 8. */
DELTAC_INLINE __u64 deltac_block_word(const struct deltac_scratch *s, __u64 address)
{
	__u64 at = address - s->block_start;

	DELTAC_OPAQUE(at);
	return *(const __u64 *)(s->block + (at & (DELTAC_STACK_BLOCK - 8)));
}

/* Restores a register by its byte of a packed rule. Returns its bit for w->known, or 0. */
DELTAC_INLINE __u32 deltac_restore(struct deltac_scratch *s, __u32 reg, __u64 words, __u64 ra_slot)
{
	if (reg == DELTAC_NO_REGISTER || words == DELTAC_PACKED_LOST)
		return 0;
	if (words == DELTAC_PACKED_SAME)
		return s->walk.known & deltac_register_bit(reg);
	*deltac_register(&s->walk, reg) = deltac_block_word(s, ra_slot - 8 * words);
	return deltac_register_bit(reg);
}

/* Does what deltac_step would do with a packed rule, and returns 1; or does nothing. */
DELTAC_INLINE int deltac_apply_packed(struct deltac_scratch *s, __u64 rule)
{
	struct deltac_walk *w = &s->walk;
	__u64 cfa, ra_slot, fp, extra, pc;

	if (rule == DELTAC_PACKED_STOP) {
		w->frame = deltac_current_frame(w);
		w->end = DELTAC_END_ROOT;
		return 1;
	}
	cfa = *deltac_register(w, rule >> 24) + (rule >> 32);
	if (!deltac_knows(w, rule >> 24) || cfa % 8 || cfa <= *deltac_register(w, DELTAC_HOST(sp)))
		return 0;
	/* Adding 1 turns DELTAC_PACKED_LOST into 0. */
	fp = ((rule >> 8) + 1) & 0xff;
	extra = ((rule >> 16) + 1) & 0xff;
	ra_slot = cfa - 8 * (rule & 0xff);
	fp = fp > extra ? fp : extra;
	if (!deltac_load_block(s, fp ? ra_slot + 8 - 8 * fp : ra_slot, ra_slot))
		return 0;
	pc = deltac_block_word(s, ra_slot) & w->address_mask;
	if (!deltac_may_be_code(pc))
		return 0;
	w->frame = deltac_current_frame(w);
	w->pc = pc;
	w->is_exact = w->guessed = 0;
	*deltac_register(w, DELTAC_HOST(sp)) = cfa;
	w->known = deltac_register_bit(DELTAC_HOST(sp)) |
		   deltac_restore(s, DELTAC_HOST(fp), rule >> 8 & 0xff, ra_slot) |
		   deltac_restore(s, DELTAC_HOST(extra), rule >> 16 & 0xff, ra_slot);
	return 1;
}

#endif
