/*
 * The two decoders of x86-64. The quick one knows the common encodings from tables, and the full
 * one asks Zydis. They fill a struct insn alike, which tests/unit/x86_64_decoders.c and
 * bench/decoders check. Both expect it to be cleared as decode() does, and neither allocates.
 */
#ifndef ARCH_X86_64_DECODE_H
#define ARCH_X86_64_DECODE_H

#include "arch/decode.h"

/* The quick decoder may read this many bytes, however short the instruction is. */
#define X86_64_QUICK_BYTES 24

/* False, with insn unchanged, for a rare or invalid encoding. */
bool x86_64_decode_quickly(const uint8_t *code, uint64_t vaddr, struct insn *insn);
void x86_64_decode_fully(const uint8_t *code, size_t size, uint64_t vaddr, struct insn *insn);

/* The DWARF number of the general register that instructions encode as 0 to 15. */
static inline uint8_t x86_64_register(unsigned int encoding)
{
	static const uint8_t numbers[16] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

	return numbers[encoding];
}

#endif
