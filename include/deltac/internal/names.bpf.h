/* SPDX-License-Identifier: MIT */
/*
 * The pinned map in which walks leave the names of runtimes' frames, for user space. A name is
 * written again when it is met in the older half of the ring. So it stays until nearly half a
 * ring of other names has been written since it was last met.
 *
 * A hash map will not do. A perf event can interrupt a uprobe's program while that holds the map's
 * lock, and it cannot allocate the many elements that one new stack may need.
 */
#ifndef DELTAC_NAMES_BPF_H
#define DELTAC_NAMES_BPF_H

#include <deltac/internal/mapping.bpf.h>

#define DELTAC_NAME_TRIES 3

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_name_ring));
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE);
	DELTAC_PINNED
} deltac_names SEC(".maps") DELTAC_WEAK;

DELTAC_INLINE struct deltac_name_ring *deltac_get_name_ring(void)
{
	const __u32 zero = 0;

	return bpf_map_lookup_elem(&deltac_names, &zero);
}

/* A walk need not publish a name again while this is the same. */
DELTAC_INLINE __u64 deltac_names_epoch(void)
{
	const struct deltac_name_ring *ring = deltac_get_name_ring();

	return ring ? ring->written / (DELTAC_NAME_RING_WORDS / 16) + 1 : 0;
}

DELTAC_INLINE __u64 *deltac_name_slot(struct deltac_name_ring *ring, __u64 index)
{
	DELTAC_OPAQUE(index);
	return &ring->slots[index % DELTAC_NAME_SLOTS];
}

DELTAC_INLINE __u64 *deltac_ring_word(struct deltac_name_ring *ring, __u64 position)
{
	DELTAC_OPAQUE(position);
	return &ring->words[position % DELTAC_NAME_RING_WORDS];
}

/* Returns -1 if the ring has the name; or the slot for it, which is free, its own or the oldest. */
DELTAC_GLOBAL int deltac_find_name_slot(__u64 key)
{
	struct deltac_name_ring *ring = deltac_get_name_ring();
	__u64 slot, entry, age, oldest = 0;

	if (!ring)
		return -1;
	for (slot = 0; slot < DELTAC_NAME_PROBES; slot++) {
		/* `written` is read after the entry, so that a new one does not seem ancient. */
		entry = *(volatile __u64 *)deltac_name_slot(ring, key + slot);
		age = (__u32)(*(volatile __u64 *)&ring->written - entry);
		if (!entry || (entry >> 32 == key >> 32 && *deltac_ring_word(ring, entry) == key))
			return entry && age < DELTAC_NAME_RING_WORDS / 2
				       ? -1
				       : (int)((key + slot) % DELTAC_NAME_SLOTS);
		/* The greatest of these words has the greatest age. */
		entry = age * DELTAC_NAME_PROBES + slot;
		oldest += (entry - oldest) & deltac_mask_if_not_above(oldest, entry);
	}
	return (int)((key + oldest % DELTAC_NAME_PROBES) % DELTAC_NAME_SLOTS);
}

/* Appends a name to the ring. Returns 0 if another walk has got in between. */
DELTAC_GLOBAL int deltac_write_name(const struct deltac_name *name, __u32 slot)
{
	struct deltac_name_ring *ring = deltac_get_name_ring();
	__u64 words, position, former;

	if (!ring || !name)
		return 1;
	words = DELTAC_NAME_HEAD_WORDS + name->words;
	former = *deltac_name_slot(ring, slot);
	position = ring->written;
	/* An entry among the latest was not there when the slot was chosen. */
	if ((former && (__u32)(position - former) < DELTAC_NAME_RING_WORDS / 64) ||
	    __sync_val_compare_and_swap(&ring->written, position, position + words) != position ||
	    !deltac_is_at_most(&words, sizeof(*name) / 8))
		return 0;
	bpf_probe_read_kernel(deltac_ring_word(ring, position), 8 * words, name);
	return __sync_val_compare_and_swap(deltac_name_slot(ring, slot), former,
					   name->key >> 32 << 32 | (__u32)position) == former;
}

/* Makes sure that deltac_names has the name. */
DELTAC_GLOBAL int deltac_publish_name(const struct deltac_name *name)
{
	int slot, i;

	for (i = 0; name && i < DELTAC_NAME_TRIES; i++)
		if ((slot = deltac_find_name_slot(name->key)) < 0 || deltac_write_name(name, slot))
			break;
	return 0;
}

#endif
