/*
 * Two descriptions of a frame are compared by what they compute. Both unwind
 * the same imaginary thread, in which every register and every word of memory
 * holds a different, unrelated number.
 */
#ifndef VALIDATE_SIMULATE_H
#define VALIDATE_SIMULATE_H

#include <elfutils/libdw.h>

#include "arch/rule.h"

struct outcome {
	enum {
		OUTCOME_UNKNOWN, /* it could not be evaluated */
		OUTCOME_UNDEFINED,
		OUTCOME_NUMBER,
	} kind;
	uint64_t number;
};

/* The caller's registers. */
struct unwound {
	struct outcome cfa, sp, ra, fp, extra;
	bool marked_signal; /* its CIE has the augmentation "S" */
	bool uses_pc;
	bool is_plain; /* only registers and small offsets: a rule can surely hold it */
};

struct unwound simulate_libdw(const struct arch *arch, Dwarf_Frame *frame, uint64_t pc);
/* For DELTAC_FRAME and DELTAC_PLT. */
struct unwound simulate_rule(const struct arch *arch, const struct deltac_rule *rule, uint64_t pc);

/* Is this the CFA that the kernel's signal frame gives? */
bool is_signal_cfa(const struct arch *arch, struct outcome cfa);

/* libdw's row in the notation of rules, with "expression" where it has none. */
struct rule_text describe_libdw(const struct arch *arch, Dwarf_Frame *frame);

#endif
