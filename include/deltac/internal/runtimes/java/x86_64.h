/* SPDX-License-Identifier: MIT */
/* Part of rules.h: how far HotSpot's code for x86-64 has built an interrupted frame. */
#ifndef DELTAC_JAVA_X86_64_H
#define DELTAC_JAVA_X86_64_H

#include <deltac/internal/runtimes/java/frame.h>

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

#endif
