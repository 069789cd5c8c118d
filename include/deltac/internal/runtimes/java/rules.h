/* SPDX-License-Identifier: MIT */
/*
 * Part of java.h: rules for the code that HotSpot generates. Every frame ends in the caller's fp
 * and the return address.
 *
 * A compiled method's frame has a fixed size, and fp may hold anything. The interpreter and most
 * stubs keep a frame pointer. An interpreted frame also holds its caller's sp, since an adapter may
 * have put arguments between the two. An interrupted frame may be half built, so its instructions
 * are looked at, and its rule must lead to a return address in the code cache.
 */
#ifndef DELTAC_JAVA_RULES_H
#define DELTAC_JAVA_RULES_H

#include <deltac/internal/runtimes/java/aarch64.h>
#include <deltac/internal/runtimes/java/methods.h>
#include <deltac/internal/runtimes/java/x86_64.h>

/* Sets the state's method and bci. Returns 0 if fp leads to no method; else 1, or 2 if bcp is in
 * its bytecode.
 */
DELTAC_GLOBAL int deltac_java_read_interpreted(struct deltac_iter *it, __u64 fp, __u64 bcp)
{
	struct deltac_java_state *vm;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	vm->method = deltac_word_at(it, fp + DELTAC_JAVA_METHOD_AT);
	if (!deltac_java_read_method(it, vm->method) ||
	    deltac_word_at(it, fp + DELTAC_JAVA_CALLER_SP_AT) - fp +
			    DELTAC_JAVA_MAX_ARGUMENT_BYTES >
		    2 * DELTAC_JAVA_MAX_ARGUMENT_BYTES ||
	    !DELTAC_JAVA_READ(it, DELTAC_JAVA_FIELD(it, const_pool), pool_class))
		return 0;
	bcp -= vm->low + deltac_java_layout(it)->const_bytes;
	vm->bci = bcp < (__u16)DELTAC_JAVA_FIELD(it, const_code_size) ? (__s32)bcp : -1;
	return 1 + (vm->bci >= 0);
}

/*
 * An interpreted caller's sp can lie inside this frame: on aarch64 it has room for all its
 * operands, and a method handle's adapter pops one late. That caller needs only its fp.
 */
DELTAC_INLINE void deltac_java_set_interpreted_rule(struct deltac_walk *w)
{
	const __s64 offset = (__s64)(deltac_peek(w, deltac_java_fp(w) + DELTAC_JAVA_CALLER_SP_AT) -
				     deltac_java_fp(w));

	w->rule.cfa = (struct deltac_cfa){ .reg = deltac_fp_number(w),
					   .offset = offset > 16 ? (__s32)offset : 16 };
	w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_REG,
					    .reg = deltac_fp_number(w),
					    .offset = 8 };
	w->rule.fp = (struct deltac_saved){ .place = DELTAC_AT_REG, .reg = deltac_fp_number(w) };
}

/*
 * For an interrupted frame whose bcp register is not its method's. Just after a return, its sp is
 * close to the one that it has saved. A native method has no bytecode.
 */
DELTAC_INLINE int deltac_java_is_current(struct deltac_iter *it, struct deltac_walk *w)
{
	const __u64 last_sp = deltac_word_at(it, deltac_java_fp(w) + DELTAC_JAVA_LAST_SP_AT);

	if (!(__u16)DELTAC_JAVA_FIELD(it, const_code_size))
		return deltac_java_fp(w) - deltac_java_sp(w) < DELTAC_JAVA_MAX_STUB_FRAME &&
		       it->arch == DELTAC_ARCH_X86_64;
	/* From 21 it is in words from fp. Without one, the frame is not in a call. */
	return it->arch == DELTAC_ARCH_X86_64 &&
	       (!last_sp || ((__s64)last_sp < 0 ? deltac_java_fp(w) + 8 * last_sp : last_sp) -
					    deltac_java_sp(w) <
				    32);
}

DELTAC_GLOBAL int deltac_java_rule_in_interpreter(struct deltac_iter *it, struct deltac_walk *w)
{
	int found;

	if (!it || !w)
		return 0;
	if (w->is_exact &&
	    deltac_java_read_interpreted(it, deltac_java_fp(w),
					 *deltac_register(w, DELTAC_JAVA_BCP_REGISTER(it))) == 2) {
		deltac_java_set_interpreted_rule(w);
		return deltac_java_returns_to_vm(it, w) ? DELTAC_IS_FRAME : -1;
	}
	if (w->is_exact && it->arch == DELTAC_ARCH_X86_64 &&
	    (found = deltac_java_x86_64_between_frames(it, w)))
		return found > 0 ? 0 : -1;
	if (!deltac_java_read_interpreted(
		    it, deltac_java_fp(w),
		    deltac_word_at(it, deltac_java_fp(w) + DELTAC_JAVA_BCP_AT(it))) ||
	    (w->is_exact && !deltac_java_is_current(it, w)))
		return -1;
	deltac_java_set_interpreted_rule(w);
	return DELTAC_IS_FRAME;
}

/* Returns 0 for a blob that has no frame size. */
DELTAC_GLOBAL int deltac_java_rule_by_size(struct deltac_iter *it, struct deltac_walk *w)
{
	struct deltac_java_state *vm;

	if (!it || !w || !deltac_java_state(it)->frame_bytes)
		return 0;
	vm = deltac_java_state(it);
	if (!w->is_exact) {
		deltac_java_set_rule(w, vm->frame_bytes, 1);
		return 1;
	}
	vm->low = 0;
	if (deltac_fetch_block(it, DELTAC_JAVA_LOOK_BACK + 16, w->pc - DELTAC_JAVA_LOOK_BACK))
		return 0;
	if (it->arch == DELTAC_ARCH_X86_64)
		deltac_java_x86_64_measure(it, w->pc - vm->code);
	else
		deltac_java_aarch64_measure(it, w->pc - vm->code);
	/* No scope tells of a frame that is half built. */
	vm->pc = vm->low == vm->frame_bytes ? vm->pc : 0;
	return deltac_java_try_frame(it, w, (vm->low + 1) & ~7ULL,
				     vm->low >= 16 && vm->low % 8 == 0);
}

/* For any other. It has pushed nothing, or keeps a frame pointer. */
DELTAC_GLOBAL int deltac_java_rule_in_stub(struct deltac_iter *it, struct deltac_walk *w)
{
	__u64 bytes;

	if (!it || !w)
		return 0;
	bytes = deltac_java_fp(w) - deltac_java_sp(w);
	/* Through this stub, C calls Java. */
	if (w->pc == deltac_java_state(it)->call_stub_return) {
		deltac_java_set_rule(w, 16, 1);
		w->rule.cfa.reg = deltac_fp_number(w);
		return 1;
	}
	if (deltac_java_state(it)->is_nmethod && deltac_java_state(it)->frame_bytes)
		return 0;
	if (w->is_exact && it->arch == DELTAC_ARCH_X86_64 &&
	    (deltac_java_try_frame(it, w, 8, 0) ||
	     ((__u8)deltac_word_at(it, w->pc - 1) == 0x55 && deltac_java_try_frame(it, w, 16, 1))))
		return 1;
	/* fp may still be that of an interpreted frame further out, or of the call stub. */
	if (bytes < DELTAC_JAVA_MAX_STUB_FRAME &&
	    (!bytes || !deltac_java_read_interpreted(it, deltac_java_fp(w), 0)) &&
	    deltac_java_try_frame(it, w, bytes + 16, 1) &&
	    (!deltac_java_has_link(it, w) ||
	     deltac_peek(w, deltac_java_fp(w) + 8) == w->regs[DELTAC_AARCH64_LR]))
		return 1;
	return deltac_java_has_link(it, w) && deltac_java_try_frame(it, w, 0, 0);
}

#endif
