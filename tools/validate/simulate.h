/*
 * Compares a deltac rule with a libdw row by evaluating both, since equivalent DWARF
 * expressions can be spelt in many ways. Both unwind the same simulated thread, in which each
 * register holds a hash of its number and each word of memory a hash of its address. Equal
 * results then mean the same computation, barring a hash collision.
 */
#ifndef VALIDATE_SIMULATE_H
#define VALIDATE_SIMULATE_H

#include <elfutils/libdw.h>

#include "arch/rule.h"

/* The value that unwinding gives for one register, or for the CFA. */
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
	bool is_plain; /* only registers and 32-bit offsets, so "unsupported" would be wrong */
};

struct unwound simulate_libdw(const struct arch *arch, Dwarf_Frame *frame, uint64_t pc);
/* The rule must be of kind DELTAC_FRAME or DELTAC_PLT. */
struct unwound simulate_rule(const struct arch *arch, const struct deltac_rule *rule, uint64_t pc);

/* True if the CFA is the interrupted sp, loaded from the kernel's signal frame. */
bool is_signal_cfa(const struct arch *arch, struct outcome cfa);

/* Formats libdw's row like a rule. A part that a rule cannot spell is shown as "expression". */
struct rule_text describe_libdw(const struct arch *arch, Dwarf_Frame *frame);

#endif
