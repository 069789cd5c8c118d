/* SPDX-License-Identifier: MIT */
/*
 * Finds the rule for an address in a table of the native layout. It declares no
 * maps. Include vmlinux.h or linux/bpf.h first.
 */
#ifndef DELTAC_NATIVE_BPF_H
#define DELTAC_NATIVE_BPF_H

#include <bpf/bpf_helpers.h>
#include <deltac/native.h>

/*
 * All ones if a <= b, and else 0, for numbers below 2^63. A binary search that uses
 * this has no branch on the data, so the verifier has one path through it and not 2^n.
 */
DELTAC_INLINE __u64 deltac_mask_if_not_above(__u64 a, __u64 b)
{
	__s64 difference = (__s64)(a - b - 1);

	asm volatile("" : "+r"(difference));
	return difference >> 63;
}

/*
 * A bounds check that the verifier can follow. The compiler may neither drop it
 * nor work out an address before it, which Linux 6.1 would take as unbounded.
 */
DELTAC_INLINE int deltac_is_at_most(__u64 *index, __u64 limit)
{
	asm volatile("" : "+r"(*index));
	if (*index > limit)
		return 0;
	asm volatile("" : "+r"(*index));
	return 1;
}

/* The `size` bytes at an offset of a native table, or NULL. `head` is its first chunk. */
DELTAC_INLINE const void *deltac_native_at(void *table, const void *head, __u32 at, __u64 size)
{
	__u32 number = at / DELTAC_NATIVE_CHUNK;
	const char *chunk = number ? bpf_map_lookup_elem(table, &number) : head;
	__u64 within = at % DELTAC_NATIVE_CHUNK;

	return chunk && deltac_is_at_most(&within, DELTAC_NATIVE_CHUNK - size) ? chunk + within
									       : NULL;
}

/* Reads 4 bytes, even where a row has 3; the format leaves room for that. */
DELTAC_INLINE __u32 deltac_native_row(const char *chunk, __u64 within)
{
	return deltac_is_at_most(&within, DELTAC_NATIVE_CHUNK - 4)
		       ? *(const __u32 *)(chunk + within)
		       : 0;
}

/* The offset of the index entry for an address's bucket, or 0 if no range holds the address. */
DELTAC_INLINE __u32 deltac_native_index_of(const struct deltac_native_header *header, __u64 address)
{
	__u64 bucket;
	int i;

	for (i = 0; i < DELTAC_NATIVE_RANGES; i++) {
		bucket = (address - header->ranges[i].start) >> DELTAC_NATIVE_BUCKET_BITS;
		if (bucket < header->ranges[i].buckets)
			return header->ranges[i].index_at + 4 * bucket;
	}
	return 0;
}

/*
 * The first chunk of a table, which may be NULL, if it is that file's. The check is
 * needed because the kernel may hand a deleted hash element to another key at once.
 */
DELTAC_INLINE const struct deltac_native_header *deltac_native_head(void *table, __u64 file)
{
	__u32 zero = 0;
	const struct deltac_native_header *header =
		table ? bpf_map_lookup_elem(table, &zero) : NULL;

	return header && header->file == file ? header : NULL;
}

/* Sets the rule at an ELF address, or leaves it as it is if the table does not reach there. */
DELTAC_INLINE void deltac_native_search(void *table, const struct deltac_native_header *header,
					__u64 address, struct deltac_rule *rule)
{
	__u32 low = address % DELTAC_NATIVE_BUCKET, at, row_size, count, number;
	const struct deltac_rule *found;
	const __u32 *entry;
	const char *rows;

	at = deltac_native_index_of(header, address);
	if (!at || !(entry = deltac_native_at(table, header, at, 4)))
		return;
	at = *entry % DELTAC_NATIVE_CHUNK;
	rows = deltac_native_at(table, header, *entry & -DELTAC_NATIVE_CHUNK, DELTAC_NATIVE_CHUNK);
	if (!rows)
		return;
	row_size = header->row_size;
	count = deltac_native_row_low(deltac_native_row(rows, at)) + 1;
	for (int i = 0; i < DELTAC_NATIVE_BUCKET_BITS && count > 1; i++) {
		__u32 half = count / 2, skip = half * row_size;

		at += skip &
		      deltac_mask_if_not_above(
			      deltac_native_row_low(deltac_native_row(rows, at + skip)), low);
		count -= half;
	}
	number = deltac_native_row_rule(deltac_native_row(rows, at), row_size);
	found = deltac_native_at(table, header, deltac_native_rule_at(header->first_rule + number),
				 sizeof(*found));
	if (found)
		*rule = *found;
}

#endif
