/* SPDX-License-Identifier: MIT */
/*
 * Part of php.h: functions that are returning. PHP unlinks a frame before it frees that one's
 * variables, so a destructor that runs then has the function's caller for its own. If C has called
 * the function, its execute_ex is still on the native stack, and runs a group with no frames. Such
 * a function still lies on the VM's stack, between the caller and the destructor.
 */
#ifndef DELTAC_PHP_RETURNING_H
#define DELTAC_PHP_RETURNING_H

#include <deltac/internal/runtimes/php/describe.h>

#define DELTAC_PHP_MAX_RETURNING 16

/* The bytes that the frame in `other` takes on the VM's stack. It leaves its function in the block.
 */
DELTAC_INLINE __u64 deltac_php_frame_bytes(struct deltac_iter *it)
{
	const struct deltac_php_offsets *at = &deltac_php_layout(it)->at;
	const struct deltac_php_frame *frame = &deltac_php_state(it)->other;
	__u64 slots = frame->argument_count;

	deltac_fetch_block(it, at->function_op_count, frame->function);
	if (deltac_php_function(it)->type != DELTAC_PHP_INTERNAL) {
		slots -= deltac_php_function(it)->parameter_count;
		slots = ((__s64)slots < 0 ? 0 : slots) +
			(__u32)deltac_block_field(it, at->function_variables) +
			(__u32)deltac_block_field(it, at->function_temporaries);
	} else if (at->internal_temporaries) {
		slots += (__u32)deltac_block_field(it, at->internal_temporaries);
	}
	return 16 * (DELTAC_PHP_FRAME_SLOTS + slots);
}

/* Moves `passed` over a frame. Returns 2 if C has called that user function; else 1, or 0 on
 * failure. */
DELTAC_GLOBAL int deltac_php_pass_frame(struct deltac_iter *it)
{
	struct deltac_php_state *php;

	if (!it)
		return 0;
	php = deltac_php_state(it);
	if (deltac_fetch(it, &php->other, sizeof(php->other), php->passed))
		return 0;
	php->passed += deltac_php_frame_bytes(it);
	return 1 + (php->other.info & DELTAC_PHP_CALL_TOP &&
		    deltac_php_function(it)->type != DELTAC_PHP_INTERNAL);
}

/* How many such groups follow that of the frame that was read last, which lies at this address. */
DELTAC_INLINE int deltac_php_count_returning(struct deltac_iter *it, __u64 address)
{
	struct deltac_php_state *php = deltac_php_state(it);
	int count = 0, i;

	/* The calls that the caller is preparing lie above it. */
	php->passed = deltac_word_at(it, php->frame.previous +
						 __builtin_offsetof(struct deltac_php_frame, call))
			      ?: php->frame.previous;
	deltac_php_pass_frame(it);
	for (i = 0; i < DELTAC_PHP_MAX_RETURNING && php->passed < address; i++) {
		count += deltac_php_pass_frame(it) >> 1;
		if (php->other.previous != php->frame.previous)
			return 0;
	}
	return php->passed == address ? count : 0;
}

#endif
