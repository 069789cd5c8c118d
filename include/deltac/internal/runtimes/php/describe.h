/* SPDX-License-Identifier: MIT */
/* Part of php.h: the name, file and line of the frame in deltac_php_state.frame. */
#ifndef DELTAC_PHP_DESCRIBE_H
#define DELTAC_PHP_DESCRIBE_H

#include <deltac/internal/runtimes/php/structs.h>
#include <deltac/internal/runtimes/text.h>

/* Copies a zend_string to a part of the name. Freeing a string overwrites its type. */
DELTAC_GLOBAL int deltac_php_add_string(struct deltac_iter *it, __u32 part, __u64 address)
{
	struct deltac_php_string *string;

	if (!it)
		return 0;
	string = &deltac_php_state(it)->string;
	/* opcache's pages may not be mapped yet. The frame is then shown without this part. */
	if (deltac_note_unread(it, address, deltac_fetch(it, string, sizeof(*string), address)))
		return address >= DELTAC_LOWEST_ADDRESS;
	if ((string->type & DELTAC_PHP_TYPE_MASK) != DELTAC_PHP_STRING)
		return 0;
	deltac_add_text(it, part, address + sizeof(*string), string->size, 0);
	return 1;
}

DELTAC_INLINE const struct deltac_php_function *deltac_php_function(const struct deltac_iter *it)
{
	return (const struct deltac_php_function *)it->block;
}

/* Reads a function into the block. An internal one is shorter, and may end its mapping. */
DELTAC_GLOBAL int deltac_php_read_function(struct deltac_iter *it, __u64 address)
{
	return it &&
	       (!deltac_fetch_block(it, deltac_php_layout(it)->at.function_file + 8UL, address) ||
		!deltac_note_unread(
			it, address,
			deltac_fetch_block(it, sizeof(struct deltac_php_function), address)));
}

/* Is it an instruction of the user function in the block? */
DELTAC_INLINE int deltac_php_owns(const struct deltac_iter *it, __u64 opline)
{
	const struct deltac_php_offsets *at = &deltac_php_layout(it)->at;

	opline -= deltac_block_field(it, at->function_ops);
	return opline % sizeof(struct deltac_php_op) == 0 &&
	       opline / sizeof(struct deltac_php_op) <
		       (__u32)deltac_block_field(it, at->function_op_count);
}

/*
 * Reads the instruction at which the frame is, given its user function in the block; or zeros. The
 * hybrid VM stores the opline in the frame only before what may call or throw, so that field of
 * the innermost frame is often stale, and at first holds anything. The JIT keeps up neither it
 * nor the register.
 */
DELTAC_GLOBAL int deltac_php_read_op(struct deltac_iter *it, int is_innermost)
{
	struct deltac_php_state *php;
	__u64 opline;

	if (!it)
		return 0;
	php = deltac_php_state(it);
	opline = is_innermost && !php->is_compiled && deltac_php_owns(it, php->live_opline)
			 ? php->live_opline
			 : php->frame.opline;
	if (opline == php->globals + deltac_php_layout(it)->at.globals_exception_op)
		opline = deltac_word_at(it, php->globals +
						    deltac_php_layout(it)->at.globals_throwing_op);
	if (!deltac_php_owns(it, opline) || (is_innermost && php->has_lost_opline))
		opline = 0;
	return !deltac_fetch(it, &php->op, sizeof(php->op), opline);
}

/* Names the function in the block. */
DELTAC_INLINE int deltac_php_name_function(struct deltac_iter *it)
{
	return deltac_php_add_string(it, DELTAC_FUNCTION, deltac_php_function(it)->name) &&
	       (!deltac_php_function(it)->scope ||
		deltac_php_add_string(it, DELTAC_SCOPE,
				      deltac_word_at(it, deltac_php_function(it)->scope +
								 DELTAC_PHP_CLASS_NAME_AT)));
}

/* Of the user function in the block. */
DELTAC_INLINE int deltac_php_add_source(struct deltac_iter *it)
{
	return deltac_php_add_string(
		it, DELTAC_SOURCE, deltac_block_field(it, deltac_php_layout(it)->at.function_file));
}

/* A file's or eval's code is named for the instruction that runs it. */
DELTAC_INLINE void deltac_php_name_code(struct deltac_iter *it)
{
	struct deltac_php_state *php = deltac_php_state(it);

	deltac_fetch(it, &php->op, sizeof(php->op), deltac_word_at(it, php->frame.previous));
	it->name.detail = php->op.opcode == DELTAC_PHP_INCLUDE_OR_EVAL
				  ? (__u8)php->op.extended_value
				  : DELTAC_PHP_MAIN;
}

/* Returns 1; or 0 if PHP's own backtraces leave the frame out; or -1 if it is no frame. */
DELTAC_GLOBAL int deltac_php_describe(struct deltac_iter *it, int is_innermost)
{
	struct deltac_php_state *php;
	int is_internal = 0;

	if (!it)
		return -1;
	php = deltac_php_state(it);
	if (deltac_recall_frame(
		    it, php->frame.function ^ (php->frame.info & DELTAC_PHP_HAS_OBJECT) << 28,
		    is_innermost			     ? 0
		    : php->frame.info & DELTAC_PHP_CALL_CODE ? php->frame.previous
							     : php->frame.opline))
		return 1;
	if (!deltac_php_read_function(it, php->frame.function))
		return -1;
	if (!(php->frame.info & DELTAC_PHP_CALL_CODE)) {
		is_internal = deltac_php_function(it)->type == DELTAC_PHP_INTERNAL;
		if (!is_internal && deltac_php_function(it)->type != DELTAC_PHP_USER)
			return -1;
		/* A trampoline is about to be replaced by __call. */
		if (!deltac_php_function(it)->name ||
		    (!is_internal && deltac_php_function(it)->flags & DELTAC_PHP_TRAMPOLINE))
			return 0;
		if (!deltac_php_name_function(it))
			return -1;
		it->name.detail =
			php->frame.info & DELTAC_PHP_HAS_OBJECT ? DELTAC_PHP_ON_OBJECT : 0;
	}
	if (is_internal)
		return 1;
	deltac_php_read_op(it, is_innermost);
	it->line = php->op.line;
	if (php->frame.info & DELTAC_PHP_CALL_CODE)
		deltac_php_name_code(it);
	return deltac_php_add_source(it) ? 1 : -1;
}

/*
 * PHP's backtraces also show two calls that have no frame: an include whose file is being opened
 * or compiled, and a frameless function. Describes one that the frame is in, and returns 1.
 */
DELTAC_INLINE int deltac_php_describe_call(struct deltac_iter *it, int is_innermost)
{
	struct deltac_php_state *php;
	__u64 function;

	php = deltac_php_state(it);
	if ((is_innermost && php->is_compiled) ||
	    !deltac_php_read_function(it, php->frame.function) ||
	    deltac_php_function(it)->type == DELTAC_PHP_INTERNAL ||
	    !deltac_php_read_op(it, is_innermost))
		return 0;
	if (php->op.opcode == DELTAC_PHP_INCLUDE_OR_EVAL && !is_innermost) {
		if (deltac_recall_frame(it, ~php->frame.function, php->frame.opline))
			return 1;
		it->name.detail = (__u8)php->op.extended_value;
		it->line = php->op.line;
		return deltac_php_add_source(it);
	}
	if (!deltac_php_layout(it)->frameless ||
	    php->op.opcode / 4 != DELTAC_PHP_FRAMELESS_CALL / 4)
		return 0;
	function = deltac_word_at(it, it->bias + deltac_php_layout(it)->frameless);
	function = deltac_word_at(it, function + 8ULL * php->op.extended_value);
	return deltac_recall_frame(it, function, 0) ||
	       (deltac_php_read_function(it, function) && deltac_php_name_function(it));
}

#endif
