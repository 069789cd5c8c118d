/* SPDX-License-Identifier: MIT */
/*
 * The frames of PHP 8.0 to 8.5. ../iter.h says what this header must define.
 *
 * executor_globals leads to the innermost frame, and each frame to its caller. A call of
 * execute_ex runs a group that ends in a user function which C has called. Nothing of it lies on
 * the C stack, so groups are numbered. An internal function's frame is in its caller's group.
 *
 * A fiber has a native stack of its own, but its frames lead on to those that have resumed it.
 * Those follow the root, as they do in PHP's backtraces.
 */
#ifndef DELTAC_PHP_H
#define DELTAC_PHP_H

#include <deltac/internal/runtimes/php/describe.h>
#include <deltac/internal/runtimes/php/jit.h>
#include <deltac/internal/runtimes/php/returning.h>
#include <deltac/internal/runtimes/tls.h>

#define DELTAC_PHP_MAX_COUNTED 4096
#define DELTAC_PHP_MAX_DELEGATORS 4096
/* An anchor that no native frame holds. */
#define DELTAC_PHP_OTHER_STACK (DELTAC_LAST_GROUP_NUMBER + 1)

DELTAC_INLINE int deltac_php_read_frame(struct deltac_iter *it, __u64 address)
{
	return !deltac_fetch(it, &deltac_php_state(it)->frame, sizeof(struct deltac_php_frame),
			     address);
}

/* Has execute_ex been called for the frame that was read last? */
DELTAC_GLOBAL int deltac_php_ends_group(struct deltac_iter *it)
{
	const struct deltac_php_frame *frame;

	if (!it)
		return 0;
	frame = &deltac_php_state(it)->frame;
	if (!(frame->info & DELTAC_PHP_CALL_TOP) || !frame->function)
		return 0;
	/* A generator that yields from an iterator has C call that one's methods. */
	if (frame->info & DELTAC_PHP_CALL_GENERATOR)
		return deltac_word_at(it, frame->return_value +
						  deltac_php_layout(it)->at.generator_flags) &
			       DELTAC_PHP_GENERATOR_IS_RUNNING &&
		       !(__u8)deltac_word_at(
			       it, frame->return_value +
					   deltac_php_layout(it)->at.generator_values_type);
	return (__u8)deltac_word_at(it, frame->function) != DELTAC_PHP_INTERNAL;
}

/* Counts the group that php->at may end, and moves that on, unless it is a fiber's first frame. */
static inline long deltac_php_count_frame(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_php_state *php = deltac_php_state(it);

	(void)index;
	if (!php->at || !deltac_php_read_frame(it, php->at))
		return 1;
	/* That frame is zeros, but for its caller and a function with no name. */
	if (!php->frame.opline && !php->frame.info && !php->frame.argument_count &&
	    php->frame.function &&
	    !deltac_word_at(it, php->frame.function +
					__builtin_offsetof(struct deltac_php_function, name))) {
		php->fiber_bottom = php->at;
		php->at = 0;
		return 1;
	}
	if (deltac_php_ends_group(it))
		it->grouping.count += 1 + deltac_php_count_returning(it, php->at);
	php->at = php->frame.previous;
	return 0;
}

/* Makes a frame the innermost, and counts the groups from there to the end of its native stack. */
DELTAC_GLOBAL int deltac_php_start_at(struct deltac_iter *it, __u64 frame)
{
	struct deltac_iter_loop loop = { it };
	struct deltac_php_state *php;

	if (!it)
		return 0;
	php = deltac_php_state(it);
	it->frame = php->at = frame;
	it->grouping.count = php->fiber_bottom = 0;
	DELTAC_LOOP(DELTAC_PHP_MAX_COUNTED, deltac_php_count_frame, &loop);
	php->groups_left = php->at ? ~0ULL : it->grouping.count;
	it->grouping.count = php->at ? 0 : it->grouping.count;
	/* C may call an internal function with no user code around it. */
	it->anchor = php->groups_left ? 1 : it->first_sp;
	return 0;
}

/*
 * A switch of fibers changes the native stack some instructions before the frames. Meanwhile they
 * must not be matched with this stack.
 */
DELTAC_INLINE int deltac_php_check_fiber(struct deltac_iter *it)
{
	const struct deltac_php_offsets *at;
	struct deltac_php_state *php;
	int has_its_frames;

	at = &deltac_php_layout(it)->at;
	php = deltac_php_state(it);
	if (!at->globals_fiber || !php->innermost || php->at ||
	    !(php->at = deltac_word_at(it, php->globals + at->globals_fiber)))
		return 0;
	has_its_frames =
		deltac_word_at(it, php->at + at->fiber_bottom) == php->fiber_bottom && it->word;
	/* A zend_fiber_stack begins with its address and its size. */
	if (deltac_fetch_block(it, 16, deltac_word_at(it, php->at + at->fiber_stack)))
		return 0;
	if (it->first_sp - it->block[0] >= it->block[1])
		return has_its_frames;
	if (!has_its_frames) {
		it->grouping.count = php->groups_left = 0;
		it->anchor = DELTAC_PHP_OTHER_STACK;
	}
	return 0;
}

DELTAC_GLOBAL int deltac_php_take_registers(struct deltac_iter *it, struct deltac_walk *w)
{
	const struct deltac_php_layout *layout;
	struct deltac_php_state *php;

	if (!it || !w)
		return 0;
	layout = deltac_php_layout(it);
	php = deltac_php_state(it);
	for (int i = 0; i < 2; i++)
		if (w->pc - it->bias >= layout->unlinked[i].start &&
		    w->pc - it->bias < layout->unlinked[i].end &&
		    deltac_knows(w, layout->resumer_register))
			php->innermost = *deltac_register(w, layout->resumer_register);
	/*
	 * No rule restores these two, so they are the leaf's. A function that uses them for
	 * something else does not leave both a frame and its own instruction there.
	 */
	if (layout->frame_register && *deltac_register(w, layout->frame_register) == php->innermost)
		php->live_opline = *deltac_register(w, layout->opline_register);
	return 0;
}

DELTAC_GLOBAL int deltac_php_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	const struct deltac_php_layout *layout;
	struct deltac_php_state *php;

	if (!it || !w)
		return 0;
	layout = deltac_php_layout(it);
	php = deltac_php_state(it);
	php->globals = it->bias + layout->globals;
	if (layout->globals_is_in_got)
		php->globals = deltac_word_at(it, php->globals);
	if (layout->key) {
		php->globals = deltac_word_at(it, php->globals);
		if (!php->globals ||
		    !deltac_find_specific(it, deltac_word_at(it, it->bias + layout->key)))
			return 0;
		php->globals += it->word;
	}
	php->innermost = deltac_word_at(it, php->globals + layout->at.globals_frame);
	php->may_be_in_call = layout->frameless != 0;
	deltac_php_take_registers(it, (struct deltac_walk *)w);
	deltac_php_start_at(it, php->innermost);
	if (deltac_php_check_fiber(it))
		deltac_php_start_at(it, php->frame.previous);
	return 0;
}

/* Moves php->at to the generator that it yields from, unless that is the one to be shown after. */
static inline long deltac_php_pass_delegator(__u32 index, const struct deltac_iter_loop *loop)
{
	struct deltac_iter *it = loop->it;
	struct deltac_php_state *php = deltac_php_state(it);
	const __u64 parent =
		deltac_word_at(it, php->at + deltac_php_layout(it)->at.generator_parent);

	(void)index;
	if (parent &&
	    (php->delegator
		     ? parent == php->delegator
		     : !deltac_word_at(it, parent + deltac_php_layout(it)->at.generator_parent)))
		return 1;
	php->at = parent;
	return !parent;
}

/*
 * Under `yield from`, one placeholder stands for the generators that wait for the running one. It
 * lies in the outermost, from which they are linked inwards. Reads the next one's frame and returns
 * 1, or returns 0 after the last.
 */
DELTAC_GLOBAL int deltac_php_read_delegator(struct deltac_iter *it)
{
	struct deltac_iter_loop loop = { it };
	const struct deltac_php_offsets *at;
	struct deltac_php_state *php;

	if (!it)
		return 0;
	at = &deltac_php_layout(it)->at;
	php = deltac_php_state(it);
	php->at = php->frame.object;
	if (php->at + at->generator_placeholder != it->frame || php->at == php->delegator)
		php->at = 0;
	else if (php->delegator &&
		 (__u32)deltac_word_at(it, php->delegator + at->generator_child_count) == 1)
		php->at = deltac_word_at(it, php->delegator + at->generator_child);
	else
		DELTAC_LOOP(DELTAC_PHP_MAX_DELEGATORS, deltac_php_pass_delegator, &loop);
	php->delegator = php->at;
	if (php->at)
		deltac_php_read_frame(it, deltac_word_at(it, php->at + at->generator_frame));
	return php->at != 0;
}

/* Moves on from the frame that was read last. */
DELTAC_GLOBAL int deltac_php_leave_frame(struct deltac_iter *it)
{
	struct deltac_php_state *php;

	if (!it)
		return 0;
	php = deltac_php_state(it);
	if (it->frame == php->fiber_bottom) {
		php->groups_left = 0;
		it->anchor = DELTAC_PHP_OTHER_STACK;
	} else if (php->groups_left > 1 && deltac_php_ends_group(it)) {
		php->groups_left--;
		deltac_number_group(it);
		php->empty_groups = deltac_php_count_returning(it, it->frame);
	}
	if (php->frame.function)
		php->may_be_in_call =
			(php->frame.info & (DELTAC_PHP_CALL_TOP | DELTAC_PHP_CALL_CODE)) ==
			DELTAC_PHP_CALL_TOP;
	it->frame = php->frame.previous;
	return 0;
}

DELTAC_GLOBAL int deltac_php_next(struct deltac_iter *it)
{
	struct deltac_php_state *php;
	int is_innermost, found;

	if (!it)
		return 0;
	php = deltac_php_state(it);
	if (php->empty_groups && php->groups_left > 1) {
		php->empty_groups--;
		php->groups_left--;
		deltac_number_group(it);
		return 0;
	}
	is_innermost = it->frame == php->innermost;
	if (!deltac_php_read_frame(it, it->frame)) {
		it->frame = 0;
		return 0;
	}
	if (!php->frame.function) {
		if (deltac_php_read_delegator(it))
			return deltac_php_describe(it, 0) > 0;
		return deltac_php_leave_frame(it);
	}
	if (php->may_be_in_call) {
		php->may_be_in_call = 0;
		return deltac_php_describe_call(it, is_innermost);
	}
	found = deltac_php_describe(it, is_innermost);
	deltac_php_leave_frame(it);
	/* The code of an include or eval is freed before its frame is left. */
	if (found < 0 && !is_innermost)
		it->frame = 0;
	return found > 0;
}

DELTAC_INLINE int deltac_php_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	return deltac_php_rule_in_jit(it, w)
		       ?: deltac_rule_in_pattern(it, w, &deltac_php_layout(it)->pcre2);
}

#endif
