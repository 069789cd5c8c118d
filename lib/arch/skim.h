/*
 * Passing quickly over instructions that cannot matter to a frame. A skimmer may stop at any
 * instruction; its caller then decodes that one, and goes on. Nothing here allocates.
 */
#ifndef ARCH_SKIM_H
#define ARCH_SKIM_H

#include "arch/decode.h"
#include "base/clones.h"

#define SKIM_MAX_BYTES 64
/* A skimmer may read this many bytes past those that it is given. */
#define SKIM_MARGIN_BYTES 8

/* Where to stop: a bit for each register, other than those that an instruction implies. */
struct skim_filter {
	uint32_t registers; /* at one that is read or written */
	uint32_t bases;	    /* at one that is the base of an address */
	uint64_t encoded;   /* both, as the architecture's skimmer wants them */
};

/* The low five bits are how many of a 32-bit operand's are unused. */
enum skimmed_kind {
	SKIMMED_BRANCH = 0,
	SKIMMED_SHORT_BRANCH = 24,
	SKIMMED_CALL = 32,
};

/* A conditional branch or a direct call that was passed. */
struct skimmed_transfer {
	uint32_t operand;
	uint8_t end; /* an offset into the code */
	uint8_t kind;
};

/* `vaddr` is that of the code that was skimmed. */
static inline uint64_t skimmed_target(const struct skimmed_transfer *transfer, uint64_t vaddr)
{
	const unsigned int unused = transfer->kind & 31;

	return vaddr + transfer->end + ((int32_t)(transfer->operand << unused) >> unused);
}

struct skim {
	uint64_t starts; /* a bit for the first byte of each instruction */
	size_t count;
	struct skimmed_transfer transfers[SKIM_MAX_BYTES / 2 + 1];
};

static inline struct skim_filter skim_filter_for(const struct arch *arch, uint32_t registers,
						 uint32_t bases)
{
	return (struct skim_filter){ registers, bases,
				     arch->skim ? arch->skim_filter(registers, bases) : 0 };
}

/*
 * Passes whole instructions within `size` bytes, which is at most SKIM_MAX_BYTES, and returns their
 * length. Each falls through, and neither moves sp nor meets the filter.
 */
static inline size_t skim(const struct arch *arch, const uint8_t *code, size_t size,
			  struct skim_filter filter, struct skim *out)
{
	if (arch->skim)
		return arch->skim(code, size, filter.encoded, out);
	out->starts = out->count = 0;
	return 0;
}

uint64_t skim_filter_x86_64(uint32_t registers, uint32_t bases);
size_t skim_x86_64(const uint8_t *code, size_t size, uint64_t filter, struct skim *out);

/* The filter's test, for an instruction that has been decoded. */
static inline bool insn_meets_filter(const struct insn *insn, struct skim_filter filter)
{
	uint64_t named = insn->clobbers, bases = 0;

	for (const struct effect *e = insn->effects; e < insn->effects + insn->effect_count; e++) {
		named |= 1ULL << e->reg;
		bases |= 1ULL << e->base;
		if (e->operation == OP_SET && !e->number)
			named |= 1ULL << e->base;
	}
	return named & filter.registers || bases & filter.bases;
}

#endif
