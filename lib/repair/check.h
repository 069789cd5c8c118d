/*
 * Finds where a function's CFI contradicts its code. The check is local: it compares what one
 * instruction does with how the rule changes across it, and follows no paths. So it shows that one
 * of two rules is false, but not which; trace.h decides that.
 */
#ifndef REPAIR_CHECK_H
#define REPAIR_CHECK_H

#include "repair/contradiction.h"
#include "repair/function.h"

/*
 * Appends to `found` at most one contradiction of each kind for a row, and to `callees` the
 * targets of the direct calls and jumps that leave the function while its CFI says that fp is the
 * caller's. False for lack of memory.
 */
bool check_function(const struct cfi_function *f, contradiction_vec *found, u64_vec *callees);

/* Are both the same register plus an offset? */
static inline bool cfas_share_base(const struct deltac_cfa *a, const struct deltac_cfa *b)
{
	return a->reg == b->reg && a->form == DELTAC_CFA_REGISTER && b->form == DELTAC_CFA_REGISTER;
}

/*
 * A function may be entered with a frame, as from a PLT, and its CFI leave that out. True if it
 * begins with the return address above the CFA; *whole then has a CFA that takes that in.
 */
bool find_frame_at_entry(const struct cfi_function *f, struct deltac_rule *whole);

/*
 * If the rule stays the same across the instruction, is its CFA then false? That is so if the
 * register that it is based on changes, other than by a switch of stacks.
 */
bool insn_moves_cfa(const struct arch *arch, const struct insn *insn, const struct deltac_cfa *cfa);

#endif
