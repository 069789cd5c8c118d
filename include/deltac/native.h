/* SPDX-License-Identifier: MIT */
/* The records of the native layout. format-spec/maps.md explains them. */
#ifndef DELTAC_NATIVE_H
#define DELTAC_NATIVE_H

#include <deltac/rule.h>

/* A file's table is one run of bytes, cut into the values of an ARRAY. No record spans two. */
#define DELTAC_NATIVE_CHUNK 4096
#define DELTAC_NATIVE_BUCKET_BITS 10
#define DELTAC_NATIVE_BUCKET (1U << DELTAC_NATIVE_BUCKET_BITS)
#define DELTAC_NATIVE_RANGES 8
#define DELTAC_NATIVE_RULES_PER_CHUNK (DELTAC_NATIVE_CHUNK / (__u32)sizeof(struct deltac_rule))

struct deltac_native_range {
	__u64 start;
	__u32 buckets;	/* 0 ends the list */
	__u32 index_at; /* of a __u32 for each bucket: where its rows are */
};

struct deltac_native_header {
	__u64 file;
	__u32 row_size;	  /* 3 or 4 */
	__u32 first_rule; /* the slot of rule 0 */
	struct deltac_native_range ranges[DELTAC_NATIVE_RANGES];
};

/* It follows the header, except in the tables of 0.1.0, whose index does. */
struct deltac_native_extension {
	__u32 size; /* of this struct; later releases may add fields */
	/* Where a byte for each rule has its hint, or 0. The rules themselves have 0 there. */
	__u32 hints_at;
	/* The blob's digests, which tell the table from one of another file with the same ID. */
	__u64 digest, code_digest;
};

/* For these functions, the header must lie at the start of a whole chunk. */
DELTAC_INLINE int deltac_native_is_extended(const struct deltac_native_header *header)
{
	return header->ranges[0].index_at > sizeof(*header);
}

DELTAC_INLINE __u32 deltac_native_hints_at(const struct deltac_native_header *header)
{
	const struct deltac_native_extension *extension =
		(const struct deltac_native_extension *)(header + 1);

	return deltac_native_is_extended(header) ? extension->hints_at : 0;
}

/* Was the table made for a file with these digests? One without inferred rules may lack the second.
 */
DELTAC_INLINE int deltac_native_has_digests(const struct deltac_native_header *header, __u64 digest,
					    __u64 code_digest)
{
	const struct deltac_native_extension *extension =
		(const struct deltac_native_extension *)(header + 1);

	return deltac_native_is_extended(header) && extension->digest == digest &&
	       (!extension->code_digest || extension->code_digest == code_digest);
}

DELTAC_INLINE __u32 deltac_native_rule_at(__u32 slot)
{
	return slot / DELTAC_NATIVE_RULES_PER_CHUNK * DELTAC_NATIVE_CHUNK +
	       slot % DELTAC_NATIVE_RULES_PER_CHUNK * (__u32)sizeof(struct deltac_rule);
}

/*
 * A row has its offset in the bucket in its low bits, and its rule above them.
 * The first row of a bucket begins at offset 0, so it holds there the number
 * of rows that follow it.
 */
DELTAC_INLINE __u32 deltac_native_row_low(__u32 word)
{
	return word & (DELTAC_NATIVE_BUCKET - 1);
}

DELTAC_INLINE __u32 deltac_native_row_rule(__u32 word, __u32 row_size)
{
	return (row_size == 3 ? word & 0xffffff : word) >> DELTAC_NATIVE_BUCKET_BITS;
}

#endif
