/*
 * Finding the few items of an array that pass a test, without a branch that the CPU cannot predict
 * for each: a loop that the compiler vectorises sets a flag for every item of a group, and the
 * flags become a bitmap.
 */
#ifndef BASE_FLAGS_H
#define BASE_FLAGS_H

#include <endian.h>
#include <string.h>

#include "base/util.h"

#define FLAG_GROUP 64

/* Bit N is flags[N], of which there are FLAG_GROUP. Each must be 0 or 1. */
static inline uint64_t flags_to_bits(const uint8_t *flags)
{
	uint64_t bits = 0, eight;

#pragma GCC unroll 8
	for (size_t i = 0; i < FLAG_GROUP; i += sizeof(eight)) {
		memcpy(&eight, flags + i, sizeof(eight));
		/* The product has the low bit of each byte in its top byte. */
		bits |= le64toh(eight) * 0x0102040810204080ULL >> 56 << i;
	}
	return bits;
}

#endif
