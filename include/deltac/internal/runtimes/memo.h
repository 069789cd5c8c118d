/* SPDX-License-Identifier: MIT */
/*
 * A cache of words by process, which saves later walks a search. An entry may be gone at any time,
 * and the process may have changed since it was written, so a value must be checked before use.
 * All CPUs share it without a lock: an entry that is read while it is written matches no key.
 */
#ifndef DELTAC_RUNTIMES_MEMO_H
#define DELTAC_RUNTIMES_MEMO_H

#include <deltac/internal/runtimes/iter.h>

#define DELTAC_MEMO_BITS 13
#define DELTAC_MEMO_WAYS 4

struct deltac_memo {
	struct deltac_memo_set {
		struct {
			__u64 check, value;
		} ways[DELTAC_MEMO_WAYS];
	} sets[1 << DELTAC_MEMO_BITS];
};

#ifdef __bpf__
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_memo));
	__uint(max_entries, 1);
} deltac_memo SEC(".maps") DELTAC_WEAK;

DELTAC_INLINE struct deltac_memo *deltac_memo_of(const struct deltac_iter *it)
{
	const __u32 zero = 0;

	return bpf_map_lookup_elem(&deltac_memo, &zero);
}
#else
#define deltac_memo_of(it) ((it)->memo)
#endif

/* NULL without a memo. */
DELTAC_INLINE volatile struct deltac_memo_set *deltac_memo_set(struct deltac_memo *memo, __u64 key)
{
	__u64 index = key >> (64 - DELTAC_MEMO_BITS);

	DELTAC_OPAQUE(index);
	return memo ? &memo->sets[index % (1 << DELTAC_MEMO_BITS)] : 0;
}

/* 0 if there is none. The key must be a hash. */
DELTAC_INLINE __u64 deltac_memo_get(struct deltac_memo *memo, __u64 key)
{
	volatile struct deltac_memo_set *set = deltac_memo_set(memo, key);
	__u64 value;
	int way;

	for (way = 0; set && way < DELTAC_MEMO_WAYS; way++) {
		value = set->ways[way].value;
		if (set->ways[way].check == deltac_mix(key, value))
			return value;
	}
	return 0;
}

/* A value of 0 frees the entry. */
DELTAC_INLINE void deltac_memo_put(struct deltac_memo *memo, __u64 key, __u64 value)
{
	volatile struct deltac_memo_set *set = deltac_memo_set(memo, key);
	__u64 chosen = key;

	if (!set)
		return;
	for (__u64 way = 0; way < DELTAC_MEMO_WAYS; way++) {
		const __u64 held = set->ways[way].value;

		if (set->ways[way].check == deltac_mix(key, held)) {
			if (held == value)
				return;
			chosen = way;
			break;
		}
		/* In a full set the victim depends on the values, so no two keys fight for good. */
		chosen = !held			     ? way
			 : chosen < DELTAC_MEMO_WAYS ? chosen
						     : deltac_mix(chosen, held);
	}
	DELTAC_OPAQUE(chosen);
	set->ways[chosen % DELTAC_MEMO_WAYS].value = value;
	set->ways[chosen % DELTAC_MEMO_WAYS].check = deltac_mix(key, value);
}

/* For a runtime: the key of a word of its own choice, in this process. */
DELTAC_INLINE __u64 deltac_memo_key(const struct deltac_iter *it, __u64 word)
{
	return deltac_mix(deltac_mix(it->process, it->bias), word);
}

/* Leaves in it->word what deltac_remember was last given for that word. Returns 0 if that is 0. */
DELTAC_GLOBAL int deltac_recall(struct deltac_iter *it, __u64 word)
{
	return it && (it->word = deltac_memo_get(deltac_memo_of(it), deltac_memo_key(it, word)));
}

DELTAC_GLOBAL int deltac_remember(struct deltac_iter *it, __u64 word, __u64 value)
{
	if (it)
		deltac_memo_put(deltac_memo_of(it), deltac_memo_key(it, word), value);
	return 0;
}

/*
 * Does the work of deltac_NAME_next, and returns 1, if an earlier walk has described the next
 * function of a frame with this identity.
 */
DELTAC_GLOBAL int deltac_recall_function(struct deltac_iter *it)
{
	if (!it || !it->identity || !it->epoch || it->decoded ||
	    !deltac_recall(it, deltac_hash_pair(it->identity + it->given, it->epoch)))
		return 0;
	it->name.key = it->word;
	if (!deltac_recall(it, deltac_hash_pair(it->identity + it->given, it->name.key)))
		return 0;
	it->line = it->word >> 1;
	it->frame = it->word & 1;
	it->is_repeat = 1;
	it->given++;
	return 1;
}

/* Counts a function that has been decoded. Returns 0 if it was recalled, and so has been given. */
DELTAC_INLINE int deltac_count_decoded(struct deltac_iter *it)
{
	if (it->decoded++ < it->given)
		return 0;
	it->given++;
	return 1;
}

/* For the function that has just been described. */
DELTAC_INLINE void deltac_remember_function(struct deltac_iter *it)
{
	deltac_remember(it, deltac_hash_pair(it->identity + it->given - 1, it->name.key),
			(__u64)it->line << 1 | (it->frame != 0));
	deltac_remember(it, deltac_hash_pair(it->identity + it->given - 1, it->epoch),
			it->name.key);
}

#endif
