/* SPDX-License-Identifier: MIT */
/*
 * The maps of OpenTelemetry's layouts, and finding a file's rule in them. They are used only if
 * deltac_maps_bind has chosen such a layout.
 */
#ifndef DELTAC_OTEL_BPF_H
#define DELTAC_OTEL_BPF_H

#include <deltac/internal/config.h>
#include <deltac/internal/native.bpf.h>
#include <deltac/internal/walk.h>
#include <deltac/otel.h>
#include <deltac/pins.h>

const volatile struct deltac_config deltac_config SEC(".rodata.deltac") DELTAC_WEAK = {};

#define DELTAC_MAP(map_name, map_type, key_bytes, value_bytes) \
	struct {                                               \
		__uint(type, map_type);                        \
		__uint(key_size, key_bytes);                   \
		__uint(value_size, value_bytes);               \
		__uint(max_entries, 1);                        \
	} map_name SEC(".maps") DELTAC_WEAK

/* Placeholders. deltac_maps_bind gives each the real map, or keeps libbpf from creating it. */
DELTAC_MAP(stack_delta_page_to_info, BPF_MAP_TYPE_HASH, 16, 8);
DELTAC_MAP(unwind_info_array, BPF_MAP_TYPE_ARRAY, 4, 12);

#define DELTAC_EACH_BUCKET(X) \
	X(8)                  \
	X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19) X(20) X(21) X(22) X(23)
#define DELTAC_BUCKET_MAP(n) \
	DELTAC_MAP(exe_id_to_##n##_stack_deltas, BPF_MAP_TYPE_HASH_OF_MAPS, 8, 4);
DELTAC_EACH_BUCKET(DELTAC_BUCKET_MAP)

DELTAC_INLINE int deltac_is_otel(void)
{
	return deltac_config.layout != DELTAC_LAYOUT_NATIVE;
}

/*
 * Finds the delta that covers the low 16 bits of an address. Returns its info in bits
 * 0 to 15, and above them how far the address lies past the delta; or -1.
 */
DELTAC_INLINE long deltac_otel_search(void *deltas, const struct deltac_otel_page *page, __u32 low)
{
	/* The search starts at the last delta of an earlier page, which covers this one's start. */
	__u32 first = page->first_delta, at = first - 1, count = page->deltas + 1;
	const struct deltac_otel_delta *delta;

	for (int i = 0; i < 16 && count > 1; i++) {
		__u32 half = count / 2, probe = at + half;

		delta = bpf_map_lookup_elem(deltas, &probe);
		if (!delta)
			return -1;
		at += half & deltac_mask_if_not_above(delta->low, low);
		count -= half;
	}
	low += at + 1 == first ? 0x10000 : 0;
	delta = bpf_map_lookup_elem(deltas, &at);
	return delta ? (long)(low - delta->low) << 16 | delta->info : -1;
}

#define DELTAC_BUCKET_CASE(n)                                                       \
	case n:                                                                     \
		deltas = bpf_map_lookup_elem(&exe_id_to_##n##_stack_deltas, &file); \
		break;

/* Sets the rule at an ELF address of a file. Returns 0, or DELTAC_END_NOT_LOADED. */
DELTAC_GLOBAL int deltac_otel_lookup(__u64 file, __u64 address, struct deltac_rule *rule)
{
	struct deltac_otel_page_key key = { file, address & ~0xffffULL };
	const struct deltac_otel_page *found;
	const struct deltac_otel_info *info;
	struct deltac_otel_page page;
	void *deltas = NULL;
	__u32 slot;
	long delta;

	/*
	 * Linux 6.1 verifies a global function even if it is never called,
	 * and the maps may be off.
	 */
	if (!deltac_is_otel() || !rule ||
	    !(found = bpf_map_lookup_elem(&stack_delta_page_to_info, &key)))
		return DELTAC_END_NOT_LOADED;
	page = *found;
	switch (page.bucket) {
		DELTAC_EACH_BUCKET(DELTAC_BUCKET_CASE)
	}
	if (!deltas)
		return DELTAC_END_NOT_LOADED;
	delta = deltac_otel_search(deltas, &page, address & 0xffff);
	if (delta < 0)
		return 0;
	slot = delta & 0xffff;
	if (slot >= DELTAC_OTEL_INVALID)
		rule->kind = deltac_otel_command_kind(slot);
	else if (!(info = bpf_map_lookup_elem(&unwind_info_array, &slot)))
		return 0;
	else if (deltac_config.layout == DELTAC_LAYOUT_OTEL2024)
		deltac_otel2024_raise(info, delta >> 16, deltac_host_arch(), rule);
	else
		deltac_otel2026_raise(info, delta >> 16, deltac_host_arch(), rule);
	return 0;
}

#endif
