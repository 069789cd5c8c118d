/* The parts of decoding that are the same for every architecture. */
#include "arch/decode.h"

#include <stddef.h>
#include <string.h>

void decode(const struct arch *arch, const uint8_t *code, size_t size, uint64_t vaddr,
	    struct insn *insn)
{
	memset(insn, 0, offsetof(struct insn, effects));
	insn->via = REG_UNKNOWN;
	arch->decode(code, size, vaddr, insn);
}

size_t skip_padding(const struct arch *arch, const uint8_t *code, size_t size)
{
	size_t at = 0;

	for (size_t step; at < size && (step = padding_size(arch, code + at, size - at));)
		at += step;
	return at;
}
