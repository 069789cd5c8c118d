/* SPDX-License-Identifier: MIT */
/*
 * Part of php.h: the rule for the code of opcache's JIT, which lies in shared memory.
 *
 * The hybrid VM jumps to that code as it does to its own for an instruction, so it runs in the
 * native frame of execute_ex and has that function's rule. Only its stubs push more. Each depth
 * that a stub can have is tried, from the smallest: until the true one, the slot of the return
 * address holds a saved register, and not an address after a call in PHP's own code.
 */
#ifndef DELTAC_PHP_JIT_H
#define DELTAC_PHP_JIT_H

#include <deltac/internal/runtimes/php/structs.h>
#include <deltac/internal/step_frame.h>

/*
 * For a rule on sp, which only x86-64 has: a stub for an assignment before and after it has
 * aligned the stack, and a trace's exit with all registers, before 8.4 and from then on.
 */
#define DELTAC_PHP_STUB_DEPTHS 4
#define DELTAC_PHP_STUB_WORDS(index) (0x2220020100ULL >> 8 * (index)&0xff)

DELTAC_INLINE int deltac_php_returns_to_php(struct deltac_iter *it, struct deltac_walk *w)
{
	const struct deltac_php_layout *layout;
	__u64 pc;

	if (deltac_find_cfa(w))
		return 0;
	layout = deltac_php_layout(it);
	pc = deltac_peek(w, w->words[0] + w->rule.ra.offset) & w->address_mask;
	return pc - it->bias > layout->text_start && pc - it->bias <= layout->text_end &&
	       deltac_may_follow_call(w, pc);
}

/* Makes w->rule that for a stub, or with 0 the loop's own. Returns 0 if there is no such stub. */
DELTAC_INLINE int deltac_php_try_stub(const struct deltac_iter *it, struct deltac_walk *w, int stub)
{
	if (w->rule.cfa.reg == deltac_sp_number(w)) {
		w->rule.cfa.offset = deltac_php_layout(it)->loop_rule.cfa.offset +
				     8 * DELTAC_PHP_STUB_WORDS(stub);
	} else if (stub) {
		/* A stub that changes fp makes a frame record first. */
		w->rule.cfa.form = DELTAC_CFA_LOADED;
		w->rule.cfa.addend = w->rule.cfa.offset;
		w->rule.cfa.offset = 0;
		return stub == 1;
	}
	return 1;
}

DELTAC_INLINE int deltac_php_claim(struct deltac_iter *it, const struct deltac_walk *w)
{
	deltac_php_state(it)->is_compiled |= !it->loops;
	deltac_php_state(it)->has_lost_opline |= !it->loops && w->is_exact;
	return DELTAC_HAS_RULE | DELTAC_IS_LOOP | DELTAC_IS_HIDDEN;
}

DELTAC_GLOBAL int deltac_php_rule_in_jit(struct deltac_iter *it, struct deltac_walk *w)
{
	int stub;

	if (!it || !w || !w->is_shared || !deltac_php_layout(it)->text_end)
		return 0;
	w->rule = deltac_php_layout(it)->loop_rule;
	for (stub = 0; stub <= DELTAC_PHP_STUB_DEPTHS && deltac_php_try_stub(it, w, stub); stub++)
		if (deltac_php_returns_to_php(it, w))
			return deltac_php_claim(it, w);
	__builtin_memset(&w->rule, 0, sizeof(w->rule));
	return 0;
}

#endif
