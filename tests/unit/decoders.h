/* Compares the two decoders of x86-64 on one instruction, for a unit test and bench/decoders. */
#ifndef UNIT_DECODERS_H
#define UNIT_DECODERS_H

#include <string.h>

#include "arch/x86_64_decode.h"

enum comparison {
	LEFT_TO_ZYDIS,
	AGREES,
	DIFFERS
};

/* `code` has X86_64_QUICK_BYTES. Sets *size to the length that Zydis finds. */
static inline enum comparison compare_decoders(const uint8_t *code, uint64_t vaddr, size_t *size)
{
	struct insn cleared, quick, full;
	bool is_quick;

	memset(&cleared, 0, sizeof(cleared));
	cleared.via = REG_UNKNOWN;
	memcpy(&quick, &cleared, sizeof(cleared));
	memcpy(&full, &cleared, sizeof(cleared));
	is_quick = x86_64_decode_quickly(code, vaddr, &quick);
	x86_64_decode_fully(code, X86_64_QUICK_BYTES, vaddr, &full);
	*size = full.size;
	/* Zydis may have added effects and taken them back. */
	memset(full.effects + full.effect_count, 0,
	       sizeof(full.effects) - full.effect_count * sizeof(*full.effects));
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding was cleared. */
	if (memcmp(&quick, is_quick ? &full : &cleared, sizeof(quick)) != 0)
		return DIFFERS;
	return is_quick ? AGREES : LEFT_TO_ZYDIS;
}

#endif
