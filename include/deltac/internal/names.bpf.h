/* SPDX-License-Identifier: MIT */
/* The pinned map in which walks leave the names of interpreted frames, for user space. */
#ifndef DELTAC_NAMES_BPF_H
#define DELTAC_NAMES_BPF_H

#include <deltac/internal/mapping.bpf.h>

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct deltac_name));
	__uint(max_entries, DELTAC_NAME_SLOTS);
	DELTAC_PINNED
} deltac_names SEC(".maps") DELTAC_WEAK;

/*
 * Makes sure that deltac_names has the name, in place of the one in its run of slots that
 * was met longest ago. An LRU map will not do: a perf event can interrupt a uprobe's program
 * while that holds the map's lock. Walks that write one slot at once leave a name that does
 * not match its key, and it is written again when it is met a second later.
 */
DELTAC_GLOBAL int deltac_publish_name(struct deltac_name *name)
{
	__u32 now = (bpf_ktime_get_ns() >> 30) + 1, oldest = now + 1, slot = 0;
	struct deltac_name *place;

	if (!name)
		return 0;
	for (__u32 i = 0; i < DELTAC_NAME_PROBES; i++) {
		__u32 probe = (name->key + i) % DELTAC_NAME_SLOTS;
		const struct deltac_name *held = bpf_map_lookup_elem(&deltac_names, &probe);

		if (held && held->key == name->key) {
			if (held->used == now)
				return 0;
			slot = probe;
			break;
		}
		if (held && held->used < oldest) {
			oldest = held->used;
			slot = probe;
		}
	}
	name->used = now;
	/* Linux 6.1 takes no map value from a global function's argument. */
	place = bpf_map_lookup_elem(&deltac_names, &slot);
	if (place)
		*place = *name;
	return 0;
}

#endif
