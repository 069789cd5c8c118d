/* SPDX-License-Identifier: MIT */
/* Part of ruby.h: finding a thread's execution context, which holds its control frames. */
#ifndef DELTAC_RUBY_CONTEXT_H
#define DELTAC_RUBY_CONTEXT_H

#include <deltac/internal/runtimes/ruby/layout.h>

#define DELTAC_RUBY_MAX_TLS_WORDS 4096
#define DELTAC_RUBY_MAX_STACK_WORDS (1U << 28)
/* No search goes through more control frames. */
#define DELTAC_RUBY_MAX_FRAMES 4096

/* Takes the context to which this variable points, if its thread points back and its stack is sane.
 */
DELTAC_INLINE int deltac_ruby_take_context(struct deltac_iter *it, __u64 variable)
{
	struct deltac_ruby_state *state = deltac_ruby_state(it);
	const __u64 context = deltac_word_at(it, variable);

	if (!context || deltac_fetch_block(it, DELTAC_RUBY_AT(it, context_thread) + 8, context) ||
	    DELTAC_RUBY_FIELD(it, context_stack_words) > DELTAC_RUBY_MAX_STACK_WORDS)
		return 0;
	/* Control frames grow down from the stack's end, where a dummy stands for their root. */
	state->innermost = DELTAC_RUBY_FIELD(it, context_frame);
	state->end = DELTAC_RUBY_FIELD(it, context_stack) +
		     8 * DELTAC_RUBY_FIELD(it, context_stack_words) -
		     DELTAC_RUBY_AT(it, frame_bytes);
	if (state->innermost < DELTAC_RUBY_FIELD(it, context_stack) ||
	    state->innermost > state->end ||
	    (state->end - state->innermost) % DELTAC_RUBY_AT(it, frame_bytes) ||
	    deltac_word_at(it, DELTAC_RUBY_FIELD(it, context_thread) +
				       DELTAC_RUBY_AT(it, thread_context)) != context)
		return 0;
	state->context = context;
	return 1;
}

static inline long deltac_ruby_try_variable(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_ruby_state *state = deltac_ruby_state(loop->it);

	(void)index;
	return deltac_ruby_take_context(loop->it, state->cursor + 8 * state->key++);
}

/*
 * Returns 0 for a thread that has none. From 3.3 on no exported symbol tells which of the file's
 * few thread-local variables is ruby_current_ec, so the first walk of a process tries them all.
 */
DELTAC_GLOBAL int deltac_ruby_find_context(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_ruby_state *state;

	if (!it)
		return 0;
	state = deltac_ruby_state(it);
	if (state->context || !deltac_find_tls(it, &deltac_ruby_layout(it)->tls))
		return state->context != 0;
	state->cursor = it->word;
	if (deltac_recall(it, DELTAC_RUBY_MAX_TLS_WORDS))
		return deltac_ruby_take_context(it, state->cursor + 8 * (it->word - 1));
	state->key = 0;
	DELTAC_LOOP(deltac_ruby_layout(it)->tls_words, deltac_ruby_try_variable, &loop);
	if (!state->context)
		return 0;
	deltac_remember(it, DELTAC_RUBY_MAX_TLS_WORDS, state->key);
	return 1;
}

/* Finds the context's native stack. A coroutine's first frame has no caller, and ends at its top.
 */
DELTAC_INLINE void deltac_ruby_find_stack(struct deltac_iter *it)
{
	struct deltac_ruby_state *state = deltac_ruby_state(it);

	deltac_fetch_block(it, DELTAC_RUBY_AT(it, context_native_bytes) + 8, state->context);
	state->native_top = DELTAC_RUBY_FIELD(it, context_native_top);
	state->native_bytes = DELTAC_RUBY_FIELD(it, context_native_bytes);
	/*
	 * A fiber's fills whole pages, up to its control frames. An M:N thread's is only told by
	 * the null in its return address.
	 */
	if ((state->native_top == DELTAC_RUBY_FIELD(it, context_stack) &&
	     !((state->native_top - state->native_bytes) % 4096)) ||
	    (DELTAC_ARCH(it->arch, link) == DELTAC_NO_REGISTER &&
	     !deltac_word_at(it, (state->native_top & ~15ULL) - 8)))
		it->grouping.root_cfa = state->native_top & ~15ULL;
}

/*
 * For a moment in a switch between fibers, the walk is on another stack than the context's. In a
 * handler of SIGSEGV it only begins on another.
 */
DELTAC_INLINE int deltac_ruby_is_on_stack(struct deltac_iter *it)
{
	const struct deltac_ruby_state *state = deltac_ruby_state(it);

	return state->native_top - it->first_sp <= state->native_bytes ||
	       state->native_top - it->loop_sp <= state->native_bytes;
}

/* How many control frames a search goes through. */
DELTAC_INLINE __u32 deltac_ruby_depth(struct deltac_iter *it)
{
	const struct deltac_ruby_state *state = deltac_ruby_state(it);
	const __u64 depth = (state->end - state->innermost) / DELTAC_RUBY_AT(it, frame_bytes);

	return depth < DELTAC_RUBY_MAX_FRAMES ? depth : DELTAC_RUBY_MAX_FRAMES;
}

#endif
