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

#include <deltac/internal/runtimes/java/code_cache.h>
#include <deltac/internal/runtimes/java/methods.h>
#include <deltac/internal/step_frame.h>

/* Offsets from an interpreted frame's fp. */
#define DELTAC_JAVA_CALLER_SP_AT (-8)
#define DELTAC_JAVA_LAST_SP_AT (-16) /* its own sp while it calls Java, and else 0 */
#define DELTAC_JAVA_METHOD_AT (-24)
#define DELTAC_JAVA_BY_ARCH(it, x86_64, aarch64) \
	((it)->arch == DELTAC_ARCH_X86_64 ? (x86_64) : (aarch64))
#define DELTAC_JAVA_BCP_AT(it) DELTAC_JAVA_BY_ARCH(it, -64, -72)
/* The interpreter's register for the current bytecode. On x86-64 a call passes its sp there. */
#define DELTAC_JAVA_BCP_REGISTER(it) DELTAC_JAVA_BY_ARCH(it, 13, 22)
#define DELTAC_JAVA_MAX_ARGUMENT_BYTES (1U << 19)
#define DELTAC_JAVA_MAX_STUB_FRAME 4096

DELTAC_INLINE __u64 deltac_java_sp(struct deltac_walk *w)
{
	return *deltac_register(w, deltac_sp_number(w));
}

DELTAC_INLINE __u64 deltac_java_fp(struct deltac_walk *w)
{
	return deltac_knows(w, deltac_fp_number(w)) ? *deltac_register(w, deltac_fp_number(w)) : 0;
}

/* For a frame of this size. The link register holds the return address of one without a saved fp.
 */
DELTAC_INLINE void deltac_java_set_rule(struct deltac_walk *w, __u64 bytes, int has_saved_fp)
{
	w->rule.cfa = (struct deltac_cfa){ .reg = deltac_sp_number(w), .offset = (__s32)bytes };
	w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -8 };
	w->rule.fp = (struct deltac_saved){ .place = has_saved_fp ? DELTAC_AT_CFA : DELTAC_SAME,
					    .offset = -16 * has_saved_fp };
	if (!has_saved_fp && w->arch == DELTAC_ARCH_AARCH64)
		w->rule.ra =
			(struct deltac_saved){ .place = DELTAC_IN_REG, .reg = DELTAC_AARCH64_LR };
}

/* Does w->rule lead to an address to which generated code returns? */
DELTAC_GLOBAL int deltac_java_returns_to_vm(struct deltac_iter *it, struct deltac_walk *w)
{
	__u64 pc;

	if (!it || !w || deltac_find_cfa(w) || deltac_recover(w, &w->rule.ra, 0, w->words[0]))
		return 0;
	pc = w->words[0] & w->address_mask;
	/* It need not follow a call: the VM also writes return addresses, as when it deoptimises.
	 */
	return deltac_java_heap_of(it, pc) >= 0;
}

DELTAC_GLOBAL int deltac_java_try_frame(struct deltac_iter *it, struct deltac_walk *w, __u64 bytes,
					int has_saved_fp)
{
	if (!w)
		return 0;
	deltac_java_set_rule(w, bytes, has_saved_fp != 0);
	return deltac_java_returns_to_vm(it, w);
}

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

#define DELTAC_X86_64_R13 13
/* `pop %r13; mov %rbx, %rsp; jmp *%r13`, with which an interpreted method ends. */
#define DELTAC_JAVA_X86_64_EXIT 0xe5ff41e38b485d41ULL

/*
 * For the interpreter's code before it has built a frame, and after it has dropped one. The
 * caller's sp is then in r13 and in rbx. Returns 1 for those; 0 for other code; or -1 if it cannot
 * tell.
 */
DELTAC_INLINE int deltac_java_x86_64_between_frames(struct deltac_iter *it, struct deltac_walk *w)
{
	deltac_java_set_rule(w, 0, 0);
	w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_REG, .reg = DELTAC_X86_64_SP };
	w->rule.cfa.reg = DELTAC_X86_64_BX;
	if (deltac_word_at(it, w->pc) == DELTAC_JAVA_X86_64_EXIT)
		return deltac_java_returns_to_vm(it, w) ?: -1;
	if (deltac_word_at(it, w->pc - 2) == DELTAC_JAVA_X86_64_EXIT ||
	    deltac_word_at(it, w->pc - 5) == DELTAC_JAVA_X86_64_EXIT) {
		w->rule.ra =
			(struct deltac_saved){ .place = DELTAC_IN_REG, .reg = DELTAC_X86_64_R13 };
		return w->regs[DELTAC_X86_64_BX] > w->regs[DELTAC_X86_64_SP] &&
				       deltac_java_returns_to_vm(it, w)
			       ? 1
			       : -1;
	}
	if (w->regs[DELTAC_X86_64_R13] - w->regs[DELTAC_X86_64_SP] - 1 >=
	    DELTAC_JAVA_MAX_ARGUMENT_BYTES)
		return 0;
	w->rule.cfa.reg = DELTAC_X86_64_R13;
	if (w->regs[DELTAC_X86_64_FP] - w->regs[DELTAC_X86_64_SP] <= 16 &&
	    w->regs[DELTAC_X86_64_FP] < w->regs[DELTAC_X86_64_R13]) {
		w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_REG,
						    .reg = DELTAC_X86_64_FP,
						    .offset = 8 };
		w->rule.fp =
			(struct deltac_saved){ .place = DELTAC_AT_REG, .reg = DELTAC_X86_64_FP };
	} else if (!deltac_java_returns_to_vm(it, w)) {
		/* It is in rax while room is made for the locals. */
		w->rule.ra = (struct deltac_saved){ .place = DELTAC_IN_REG };
	}
	return deltac_java_returns_to_vm(it, w) ?: -1;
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

/* The block has the code up to this many bytes before the pc, and some from there on. */
#define DELTAC_JAVA_LOOK_BACK 56

DELTAC_GLOBAL int deltac_java_code_at(const struct deltac_iter *it, __u64 at)
{
	return it ? (int)(deltac_block_field(it, at) | deltac_block_field(it, at + 8 - at % 8)
							       << 8 << (56 - at % 8 * 8))
		  : 0;
}

DELTAC_INLINE __u32 deltac_java_code_before(const struct deltac_iter *it, __u64 distance)
{
	return deltac_java_code_at(it, DELTAC_JAVA_LOOK_BACK - distance);
}

/* Does `add $bytes, %rsp` end at this distance before the pc? 0xec in place of 0xc4 makes it `sub`.
 */
DELTAC_INLINE int deltac_java_x86_64_moves_sp(const struct deltac_iter *it, __u64 distance,
					      __u32 bytes, __u32 operation)
{
	const __u32 last = deltac_java_code_before(it, distance + 4);

	operation <<= 16;
	return last == bytes ? (deltac_java_code_before(it, distance + 7) & 0xffffff) ==
				       (0x8148 | operation)
			     : bytes < 128 && last == (0x8348 | operation | bytes << 24);
}

/* Leaves in `low` how much of its frame the prologue has made, if that has moved sp at this
 * distance. */
static inline long deltac_java_x86_64_try_prologue(__u32 distance,
						   const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_java_state *vm = deltac_java_state(it);

	/* Without a check of the stack, C2 moves sp at once, and then stores fp. */
	if (deltac_java_x86_64_moves_sp(it, distance, vm->frame_bytes - 8, 0xec))
		vm->low = vm->frame_bytes - !distance;
	else if (deltac_java_x86_64_moves_sp(it, distance, vm->frame_bytes - 16, 0xec))
		vm->low = vm->frame_bytes;
	return vm->low != 0;
}

/* After `add; pop %rbp`, a poll's two instructions may come before the return. */
#define DELTAC_JAVA_X86_64_EPILOGUE (1 << 0 | 1 << 4 | 1 << 7 | 1 << 10 | 1 << 13)

static inline long deltac_java_x86_64_try_epilogue(__u32 distance,
						   const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	if (DELTAC_JAVA_X86_64_EPILOGUE >> (distance & 31) & 1 &&
	    (__u8)deltac_java_code_before(it, distance + 1) == 0x5d &&
	    deltac_java_x86_64_moves_sp(it, distance + 1, deltac_java_state(it)->frame_bytes - 16,
					0xc4) &&
	    /* Other code follows a jump. */
	    (!distance || (__u8)deltac_java_code_before(it, distance) != 0xe9))
		deltac_java_state(it)->low = 8;
	return deltac_java_state(it)->low != 0;
}

/* Leaves in `low` the size of an interrupted frame. One byte less says that fp is not yet saved. */
DELTAC_GLOBAL int deltac_java_x86_64_measure(struct deltac_iter *it, __u64 offset)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_java_state *vm;
	__u32 code;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	code = deltac_java_code_before(it, 0);
	if ((__u8)code == 0xc3 || (__u8)code == 0x5d) {
		vm->low = (__u8)code == 0xc3 ? 8 : 16;
	} else if (offset < vm->frame_complete) {
		DELTAC_LOOP(offset < DELTAC_JAVA_LOOK_BACK - 8 ? offset : DELTAC_JAVA_LOOK_BACK - 8,
			    deltac_java_x86_64_try_prologue, &loop);
		/* `push %rbp`, and perhaps `mov %rsp, %rbp`, come just before that. */
		vm->low = vm->low
				  ?: (__u8)deltac_java_code_before(it, 1) == 0x55 ||
					     deltac_java_code_before(it, 4) == 0xec8b4855
				     ? 16
				     : 8;
	} else {
		DELTAC_LOOP(14, deltac_java_x86_64_try_epilogue, &loop);
		vm->low = vm->low ?: vm->frame_bytes;
	}
	return 0;
}

#define DELTAC_AARCH64_SUB_SP 0xd10003ffU
#define DELTAC_AARCH64_ADD_SP 0x910003ffU
#define DELTAC_AARCH64_RETURN 0xd65f03c0U

/* The same, with 1 for an empty frame. A frame too large for one instruction is not followed. */
DELTAC_GLOBAL int deltac_java_aarch64_measure(struct deltac_iter *it, __u64 offset)
{
	struct deltac_java_state *vm;
	int i;

	if (!it)
		return 0;
	vm = deltac_java_state(it);
	vm->low = offset < vm->frame_complete ? 1 : vm->frame_bytes;
	for (i = 4; i < DELTAC_JAVA_LOOK_BACK - 8 && i <= (__s64)offset; i += 4) {
		const __u32 code = deltac_java_code_before(it, i) ^ (__u32)vm->frame_bytes << 10;

		if (code == DELTAC_AARCH64_SUB_SP)
			vm->low = vm->frame_bytes - (i == 4);
		else if (code == DELTAC_AARCH64_ADD_SP && i <= 20)
			vm->low = 1;
		else if (deltac_java_code_before(it, i) != DELTAC_AARCH64_RETURN)
			continue;
		break;
	}
	return 0;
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

/* Does lr hold a stub's return address? Not once it has called a part of its own. */
DELTAC_INLINE int deltac_java_has_link(struct deltac_iter *it, const struct deltac_walk *w)
{
	return w->is_exact && it->arch == DELTAC_ARCH_AARCH64 &&
	       w->regs[DELTAC_AARCH64_LR] - deltac_java_state(it)->blob >=
		       deltac_java_state(it)->blob_bytes;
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
