/* SPDX-License-Identifier: MIT */
/*
 * A cache of plain rules, which nearly every frame has: the CFA is sp or fp plus an offset, and the
 * saved registers lie just below the return address. Such a rule is packed into one word.
 *
 * The key is the ELF address plus the table's stamp, so all processes share an entry, and none
 * outlives its table. All CPUs share the cache without a lock: an entry holds its rule and that
 * rule mixed with its key, so one that is read while it is written matches no key.
 */
#ifndef DELTAC_RULE_CACHE_BPF_H
#define DELTAC_RULE_CACHE_BPF_H

#include <deltac/internal/scratch.bpf.h>

#define DELTAC_RULE_CACHE_BITS 14

/*
 * From its lowest byte, a packed rule has: the words from the return address up to the CFA; those
 * from the saved fp, and from the saved extra register, up to the return address; two flags; and in
 * 4 bytes the return address's offset from sp or fp. A register that stays the same has 0 words.
 * A root has only DELTAC_PACKED_LOST for its extra register.
 */
#define DELTAC_PACKED_LOST 0xff
#define DELTAC_PACKED_AFTER_CALL (1ULL << 30) /* a call is known to end with this byte */
#define DELTAC_PACKED_ON_FP (1ULL << 31)      /* the CFA rests on fp */
#define DELTAC_PACKED_ROOT (DELTAC_PACKED_LOST << 16)

struct deltac_rule_cache {
	struct deltac_rule_set {
		struct {
			__u64 check, rule;
		} ways[2];
	} sets[1 << DELTAC_RULE_CACHE_BITS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_rule_cache));
	__uint(max_entries, 1);
} deltac_rule_cache SEC(".maps") DELTAC_WEAK;

DELTAC_INLINE struct deltac_rule_cache *deltac_get_rule_cache(void)
{
	const __u32 zero = 0;

	return bpf_map_lookup_elem(&deltac_rule_cache, &zero);
}

DELTAC_INLINE __u64 deltac_rule_key(const struct deltac_cached_mapping *cached, __u64 address)
{
	return (cached->stamp + address - cached->mapping.bias) * 0x9e3779b97f4a7c15ULL;
}

DELTAC_INLINE volatile struct deltac_rule_set *deltac_rule_set_of(struct deltac_rule_cache *cache,
								  __u64 key)
{
	__u64 index = key >> (64 - DELTAC_RULE_CACHE_BITS);

	DELTAC_OPAQUE(index);
	return &cache->sets[index];
}

/* The byte of a packed rule for a saved register, or -1 if it has no such form. */
DELTAC_INLINE __s64 deltac_pack_saved(const struct deltac_saved *saved, __s64 ra_offset)
{
	__u64 below = ra_offset - saved->offset;

	if (saved->place == DELTAC_SAME)
		return 0;
	return saved->place == DELTAC_AT_CFA && below && below % 8 == 0 &&
			       below <= DELTAC_BLOCK_MARGIN
		       ? (__s64)(below / 8)
		       : -1;
}

/* 0 for a rule that is not plain. */
DELTAC_INLINE __u64 deltac_pack_rule(const struct deltac_walk *w)
{
	const struct deltac_rule *rule = &w->rule;
	__u64 ra_below = -(__s64)rule->ra.offset;
	int is_on_sp = rule->cfa.reg == deltac_sp_number(w);
	__s64 fp, extra;

	if (rule->kind == DELTAC_STOP)
		return DELTAC_PACKED_ROOT;
	if (rule->kind != DELTAC_FRAME || rule->hint || rule->cfa.form != DELTAC_CFA_REGISTER ||
	    (!is_on_sp && rule->cfa.reg != deltac_fp_number(w)) || rule->cfa.scale ||
	    rule->cfa.addend || rule->ra.place != DELTAC_AT_CFA || !ra_below ||
	    ra_below & ~(8ULL * 0xff) || rule->cfa.offset < (__s64)ra_below)
		return 0;
	fp = deltac_pack_saved(&rule->fp, rule->ra.offset);
	extra = deltac_pack_saved(&rule->extra, rule->ra.offset);
	/* As in deltac_recover_extra. */
	if (rule->extra.place == DELTAC_UNTRACKED)
		extra = is_on_sp && rule->cfa.offset == 8 ? 0 : DELTAC_PACKED_LOST;
	if ((fp | extra) < 0)
		return 0;
	return ra_below / 8 | fp << 8 | extra << 16 | (is_on_sp ? 0 : DELTAC_PACKED_ON_FP) |
	       (rule->cfa.offset - ra_below) << 32;
}

DELTAC_INLINE __u64 deltac_current_rule_key(struct deltac_scratch *s)
{
	return deltac_rule_key(deltac_cached_mapping_at(s, s->current_mapping),
			       deltac_rule_address(&s->walk));
}

DELTAC_INLINE void deltac_store_rule(struct deltac_rule_cache *cache, __u64 key, __u64 rule)
{
	volatile struct deltac_rule_set *set = deltac_rule_set_of(cache, key);

	/* An entry that is only updated pushes out no other. */
	if ((set->ways[0].check ^ set->ways[0].rule) != key) {
		set->ways[1].check = set->ways[0].check;
		set->ways[1].rule = set->ways[0].rule;
	}
	set->ways[0].check = key ^ rule;
	set->ways[0].rule = rule;
}

/* Caches s->walk.rule, which deltac_find_rule has just found at the walk's pc, if it is plain. */
DELTAC_GLOBAL int deltac_cache_rule(struct deltac_scratch *s)
{
	struct deltac_rule_cache *cache = deltac_get_rule_cache();
	__u64 rule;

	if (s && cache && (rule = deltac_pack_rule(&s->walk)))
		deltac_store_rule(cache, deltac_current_rule_key(s), rule);
	return 0;
}

/* 0 if the cache has none. */
DELTAC_INLINE __u64 deltac_cached_rule(struct deltac_rule_cache *cache, __u64 key)
{
	volatile struct deltac_rule_set *set = deltac_rule_set_of(cache, key);
	__u64 rule = set->ways[0].rule;

	if ((set->ways[0].check ^ rule) == key)
		return rule;
	rule = set->ways[1].rule;
	return (set->ways[1].check ^ rule) == key ? rule : 0;
}

/*
 * Returns 1 if the rule at the walk's pc is cached. It then notes there if the pc follows a call,
 * so that later walks need not read the code for step_call.h's check.
 */
DELTAC_GLOBAL int deltac_note_call(struct deltac_scratch *s)
{
	struct deltac_rule_cache *cache = deltac_get_rule_cache();
	__u64 key, rule;

	if (!s || !cache)
		return 0;
	key = deltac_current_rule_key(s);
	rule = deltac_cached_rule(cache, key);
	if (rule && !(s->walk.pc & (DELTAC_HOST(instruction_align) - 1)) &&
	    DELTAC_ARCH_CALL(deltac_host_arch(), ends_in_call,
			     deltac_peek(&s->walk, s->walk.pc - 8)))
		deltac_store_rule(cache, key, rule | DELTAC_PACKED_AFTER_CALL);
	return rule != 0;
}

#endif
