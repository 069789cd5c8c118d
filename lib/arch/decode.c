#include "arch/decode.h"

#include <stddef.h>
#include <string.h>

void decode(const struct arch *arch, const uint8_t *code, size_t size, uint64_t vaddr,
	    struct insn *insn)
{
	memset(insn, 0, offsetof(struct insn, effects));
	insn->via = REG_UNKNOWN;
	if (arch == &arch_x86_64)
		decode_x86_64(code, size, vaddr, insn);
	else
		decode_aarch64(code, size, vaddr, insn);
}
