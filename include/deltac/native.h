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
	/* The blob's digests, which tell the table from one of another file with the same ID. */
	__u64 digest, code_digest;
	/* A random number, new each time a table is written. Cached rules are keyed by it. */
	__u64 stamp;
};

/*
 * A word has the digest of a file's excerpt in its high half, and that of all its code in its low
 * one. A half is 0 where it is not known. The file must have each that the table has, but the first
 * can stand in for the second.
 */
DELTAC_INLINE int deltac_code_digests_match(__u64 table, __u64 file)
{
	__u64 compared = (table >> 32 ? ~0ULL << 32 : 0) |
			 ((__u32)table && ((__u32)file || !(table >> 32)) ? ~0U : 0);

	return !((table ^ file) & compared);
}

/* Was the table made for a file with these digests? */
DELTAC_INLINE int deltac_native_has_digests(const struct deltac_native_header *header, __u64 digest,
					    __u64 code_digest)
{
	return header->digest == digest &&
	       deltac_code_digests_match(header->code_digest, code_digest);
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
