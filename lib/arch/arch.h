/* An architecture is data. The input's e_machine picks one, never the host. */
#ifndef ARCH_ARCH_H
#define ARCH_ARCH_H

#include "base/util.h"

#define ARCH_REGISTERS 32 /* the DWARF numbers that a rule may name are below this */
#define ARCH_NO_REGISTER UINT32_MAX

struct code_pattern {
	const char *bytes;
	size_t size;
};

struct arch {
	const char *name;
	uint16_t machine;
	uint8_t number; /* enum deltac_arch */
	unsigned int instruction_align;
	uint32_t relative_relocation, word_relocation;

	/* DWARF register numbers. */
	uint32_t sp, fp;
	uint32_t callee_saved;	/* a bit for each, but sp and the link register */
	uint32_t link;		/* holds the return address on entry, if a register does */
	uint32_t pc;		/* as expressions name it */
	uint32_t extra;		/* tracked in files where a CFA is based on it */
	uint32_t vector_length; /* SVE's VG */
	const char *registers[ARCH_REGISTERS]; /* readelf's names, for those that rules can use */

	/* The rt_sigreturn trampoline in each spelling; an empty pattern ends the list. */
	struct code_pattern sigreturn[3];
	/* Where a trampoline's sp finds the interrupted sp. */
	int32_t signal_sp_offset;

	/* Whether the linker describes PLT entries with the expression of DELTAC_RULE_PLT. */
	bool has_plt_rule;
};

extern const struct arch arch_x86_64;
extern const struct arch arch_aarch64;

/* NULL for a machine that deltac does not handle. */
const struct arch *arch_by_machine(unsigned int machine);
const struct arch *arch_of_host(void);

static inline bool arch_has_register(const struct arch *arch, uint64_t reg)
{
	return reg < ARCH_REGISTERS && arch->registers[reg];
}

#endif
