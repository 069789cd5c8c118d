/* SPDX-License-Identifier: MIT */
/*
 * The frames of HotSpot 11 to 25. ../iter.h says what this header must define.
 *
 * Java's frames lie on the native stack, so the walk asks for a rule at each, and then for the
 * methods that it holds. Those of compiled code are kept for later walks under the number of
 * its compilation, so code that has been replaced cannot lend its name.
 */
#ifndef DELTAC_JAVA_H
#define DELTAC_JAVA_H

#include <deltac/internal/runtimes/java/rules.h>
#include <deltac/internal/runtimes/memo.h>

DELTAC_INLINE int deltac_java_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	(void)it;
	(void)w;
	return 0;
}

DELTAC_INLINE int deltac_java_next(struct deltac_iter *it)
{
	if (deltac_recall_function(it))
		return 1;
	deltac_java_read_scope(it);
	it->frame = deltac_java_state(it)->scope != 0;
	return deltac_count_decoded(it) && deltac_java_describe(it, it->frame);
}

/* Notes where the methods of an nmethod's frame are to be found. */
DELTAC_INLINE int deltac_java_enter_nmethod(struct deltac_iter *it, struct deltac_walk *w)
{
	struct deltac_java_state *vm;

	vm = deltac_java_state(it);
	vm->method = DELTAC_JAVA_READ(it, vm->blob, nmethod_method);
	vm->bci = -1;
	/* A PcDesc is at the end of the code that it describes. */
	vm->pc = w->pc + w->is_exact;
	DELTAC_JAVA_READ(it, vm->blob, nmethod_original_pc);
	vm->original_pc =
		w->is_exact ? 0
			    : deltac_word_at(it, deltac_java_sp(w) + (__s32)it->word) | !it->word;
	it->identity = deltac_hash_pair((__u32)DELTAC_JAVA_READ(it, vm->blob, nmethod_compile_id),
					deltac_current_frame(w));
	/* Deoptimising leaves a pc that is the same for all calls. Until then this word holds
	 * anything. */
	it->identity = deltac_mix(
		it->identity, vm->original_pc - vm->code < vm->blob_bytes ? vm->original_pc : 0);
	return 0;
}

/* Returns 0 if the pc is not the VM's; 1 in the interpreter; or 2 in the blob that it has found. */
DELTAC_GLOBAL int deltac_java_locate(struct deltac_iter *it, struct deltac_walk *w)
{
	if (!it || !w || !deltac_java_read_vm(it) || !deltac_knows(w, deltac_sp_number(w)))
		return 0;
	deltac_java_state(it)->pc = deltac_java_state(it)->scope = it->identity = 0;
	if (deltac_java_is_interpreter(it, w->pc))
		return 1;
	if (!deltac_java_find_blob(it, w->pc))
		return 0;
	if (deltac_java_state(it)->is_nmethod)
		deltac_java_enter_nmethod(it, w);
	return 2;
}

/* Completes the rule. `found` is DELTAC_IS_FRAME or 0; or negative if there is no rule. */
DELTAC_GLOBAL int deltac_java_claim(struct deltac_walk *w, int found)
{
	if (!w || found < 0)
		return 0;
	w->rule.kind = DELTAC_FRAME;
	w->rule.source = DELTAC_FROM_INFERENCE;
	w->rule.extra.place = DELTAC_UNDEFINED;
	return found | DELTAC_HAS_RULE | DELTAC_IS_HIDDEN;
}

/* It is inline so that calls do not nest too deeply. */
DELTAC_INLINE int deltac_java_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	switch (deltac_java_locate(it, w)) {
	case 1:
		return deltac_java_claim(w, deltac_java_rule_in_interpreter(it, w));
	case 2:
		if (deltac_java_rule_by_size(it, w))
			return deltac_java_claim(w, deltac_java_state(it)->is_nmethod *
							    DELTAC_IS_FRAME);
		return deltac_java_claim(w, deltac_java_rule_in_stub(it, w) - 1);
	default:
		return 0;
	}
}

#endif
