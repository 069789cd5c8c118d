/* SPDX-License-Identifier: MIT */
/*
 * Part of ruby.h: the rule for YJIT's code. The interpreter calls an entry point, which saves three
 * registers. From there the code jumps from method to method and pushes only control frames, so all
 * of it is one native frame, whose caller is in Ruby's own file.
 */
#ifndef DELTAC_RUBY_YJIT_H
#define DELTAC_RUBY_YJIT_H

#include <deltac/internal/runtimes/ruby/context.h>
#include <deltac/internal/step_frame.h>

/* YJIT reserves one region. Its exit stub lies in the first page; or, in 3.1, in the middle. */
#define DELTAC_YJIT_BYTES_AFTER_EXIT (128U << 20)
#define DELTAC_YJIT_PAGE_BYTES (64U << 10)

static inline long deltac_ruby_try_jit_return(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;

	return deltac_word_at(it, deltac_ruby_state(it)->end -
					  (index + 1ULL) * DELTAC_RUBY_AT(it, frame_bytes) +
					  DELTAC_RUBY_AT(it, frame_jit_return)) != 0;
}

/*
 * No symbol leads to YJIT's region, but the outermost control frame that has run there returns to
 * the exit stub. This makes that the grouping's jit_address.
 */
DELTAC_GLOBAL int deltac_ruby_find_yjit(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };

	if (!it || deltac_ruby_state(it)->has_sought_yjit)
		return 0;
	deltac_ruby_state(it)->has_sought_yjit = 1;
	if (!deltac_recall(it, DELTAC_YJIT_PAGE_BYTES))
		DELTAC_LOOP(deltac_ruby_depth(it), deltac_ruby_try_jit_return, &loop);
	it->grouping.jit_address = it->word;
	return 0;
}

DELTAC_INLINE int deltac_ruby_is_yjit(const struct deltac_iter *it, __u64 pc)
{
	const __u64 exit_stub = it->grouping.jit_address;
	const __u64 before =
		DELTAC_RUBY_SINCE(it, 3, 2) ? DELTAC_YJIT_PAGE_BYTES : DELTAC_YJIT_BYTES_AFTER_EXIT;

	return exit_stub && pc - (exit_stub - before) < before + DELTAC_YJIT_BYTES_AFTER_EXIT;
}

DELTAC_INLINE int deltac_ruby_is_own_code(const struct deltac_iter *it, __u64 address)
{
	const struct deltac_ruby_layout *layout = deltac_ruby_layout(it);

	return address - it->bias - layout->code_start < layout->code_end - layout->code_start;
}

/* A frame holds at most the saved registers, and all others around a call. */
#define DELTAC_YJIT_FRAME_BYTES 192

/*
 * The frame's size changes in prologues, epilogues and stubs, and around some calls. But it only
 * ever grows by pushes, so it holds nothing stale, and the first return address in it is its own.
 */
DELTAC_GLOBAL int deltac_x86_64_yjit_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	__u64 cfa;
	int size;

	if (!it || !w || !deltac_knows(w, DELTAC_X86_64_SP))
		return 0;
	for (size = 16; size <= DELTAC_YJIT_FRAME_BYTES; size += 16) {
		/* The ABI aligns it to 16 bytes. */
		cfa = (w->regs[DELTAC_X86_64_SP] + size) & ~15ULL;
		if (!deltac_ruby_is_own_code(it, deltac_word_at(it, cfa - 8)) ||
		    !deltac_may_follow_call(w, it->word))
			continue;
		w->rule.cfa.reg = DELTAC_X86_64_SP;
		w->rule.cfa.offset = (__s32)(cfa - w->regs[DELTAC_X86_64_SP]);
		w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -8 };
		w->rule.extra.place = DELTAC_UNDEFINED;
		w->rule.fp.place = DELTAC_SAME;
		/* Only --yjit-perf makes it keep a frame pointer. */
		if (deltac_knows(w, DELTAC_X86_64_FP) && w->regs[DELTAC_X86_64_FP] == cfa - 16)
			w->rule.fp = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -16 };
		return 1;
	}
	return 0;
}

#define DELTAC_AARCH64_SET_FP 0x910003fd /* mov x29, sp */

/*
 * Here it keeps a frame pointer. Before that is set and after it is restored, lr has the return
 * address, and fp leads to another.
 */
DELTAC_GLOBAL int deltac_aarch64_yjit_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	if (!it || !w || !deltac_knows(w, DELTAC_AARCH64_FP))
		return 0;
	deltac_word_at(it, w->regs[DELTAC_AARCH64_FP] + 8);
	if (w->is_exact && w->regs[DELTAC_AARCH64_LR] != it->word &&
	    deltac_ruby_is_own_code(it, w->regs[DELTAC_AARCH64_LR])) {
		w->rule.cfa.reg = DELTAC_AARCH64_SP;
		w->rule.cfa.offset =
			(__u32)deltac_word_at(it, w->pc) == DELTAC_AARCH64_SET_FP ? 16 : 0;
		w->rule.ra =
			(struct deltac_saved){ .place = DELTAC_IN_REG, .reg = DELTAC_AARCH64_LR };
		w->rule.fp.place = DELTAC_SAME;
		return 1;
	}
	w->rule.cfa.reg = DELTAC_AARCH64_FP;
	w->rule.cfa.offset = 16;
	w->rule.ra = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -8 };
	w->rule.fp = (struct deltac_saved){ .place = DELTAC_AT_CFA, .offset = -16 };
	return deltac_ruby_is_own_code(it, it->word);
}

/* Ruby 3.1's YJIT, which is for x86-64, pushes a control frame, and fills it in the next so many
 * bytes. */
#define DELTAC_YJIT_FILL_BYTES 48

/* The pushes are `sub $64, %r13; mov %r13, 16(%r12)`, and for a C function `subq $64, 16(%r12)`. */
static inline long deltac_ruby_try_push(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_ruby_state *state = deltac_ruby_state(loop->it);
	const __u64 code = deltac_word_at(loop->it, state->cursor - 8 - index);

	if (code != 0x10246c894d40ed83ULL && code >> 16 != 0x4010246c8349ULL)
		return 0;
	state->innermost += DELTAC_RUBY_AT(loop->it, frame_bytes);
	return 1;
}

/* Until it is filled, such a frame is what an earlier call has left there. */
DELTAC_GLOBAL int deltac_ruby_skip_unfilled(struct deltac_iter *it, const struct deltac_walk *w)
{
	struct deltac_iter_loop loop = { it };

	if (!it || !w || DELTAC_RUBY_SINCE(it, 3, 2) || !w->is_exact ||
	    deltac_ruby_is_own_code(it, w->pc))
		return 0;
	deltac_ruby_state(it)->cursor = w->pc;
	DELTAC_LOOP(DELTAC_YJIT_FILL_BYTES, deltac_ruby_try_push, &loop);
	return 0;
}

DELTAC_INLINE int deltac_ruby_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	if (!it->grouping.jit_address && deltac_ruby_find_context(it))
		deltac_ruby_find_yjit(it);
	if (!deltac_ruby_is_yjit(it, w->pc) || !DELTAC_ARCH_CALL(it->arch, yjit_rule, it, w))
		return 0;
	/* Only now, since a control frame that is being pushed may hold a stale address. */
	deltac_remember(it, DELTAC_YJIT_PAGE_BYTES, it->grouping.jit_address);
	w->rule.kind = DELTAC_FRAME;
	w->rule.source = DELTAC_FROM_INFERENCE;
	return DELTAC_HAS_RULE | DELTAC_IS_HIDDEN;
}

#endif
