/* SPDX-License-Identifier: MIT */
/* Part of php.h: the Zend engine's structs, and the iterator's own. */
#ifndef DELTAC_PHP_STRUCTS_H
#define DELTAC_PHP_STRUCTS_H

#include <deltac/internal/runtimes/pcre2/pcre2.h>

/* These structs and numbers are the same in all versions, as scripts/php-offsets asserts. */

/* The start of a zend_execute_data. */
struct DELTAC_OVERLAY deltac_php_frame {
	__u64 opline, call;
	__u64 return_value; /* or the generator whose frame this is */
	__u64 function, object;
	__u32 info, argument_count;
	__u64 previous;
};

/* On the VM's stack a frame takes this many zvals of 16 bytes, and then its variables. */
#define DELTAC_PHP_FRAME_SLOTS 5

#define DELTAC_PHP_HAS_OBJECT 0x8
#define DELTAC_PHP_CALL_CODE 0x10000 /* a file's or eval's code, and not a function */
#define DELTAC_PHP_CALL_TOP 0x20000  /* C has called it */
#define DELTAC_PHP_CALL_GENERATOR 0x1000000

/* The start of a zend_function. */
struct DELTAC_OVERLAY deltac_php_function {
	__u8 type, argument_flags[3];
	__u32 flags;
	__u64 name, scope, prototype;
	__u32 parameter_count;
};

#define DELTAC_PHP_INTERNAL 1
#define DELTAC_PHP_USER 2
#define DELTAC_PHP_TRAMPOLINE 0x40000

/* A zend_op, which is one instruction. A pointer to one is called an opline. */
struct DELTAC_OVERLAY deltac_php_op {
	__u64 handler;
	__u32 operands[3], extended_value, line;
	__u8 opcode, types[3];
};

#define DELTAC_PHP_INCLUDE_OR_EVAL 73
#define DELTAC_PHP_FRAMELESS_CALL 204 /* the first of four, from 8.4 on */

/* The head of a zend_string, which its bytes follow. */
struct DELTAC_OVERLAY deltac_php_string {
	__u32 references, type;
	__u64 hash, size;
};

#define DELTAC_PHP_STRING 6
#define DELTAC_PHP_TYPE_MASK 0xfffffc0f /* all but the flags */
#define DELTAC_PHP_CLASS_NAME_AT 8
#define DELTAC_PHP_GENERATOR_IS_RUNNING 1

/* In deltac_name.detail. Without one of these it is the kind of an include or eval, or 0. */
#define DELTAC_PHP_ON_OBJECT 0x100
#define DELTAC_PHP_MAIN 0x200

/* Each is named for its struct and then its field; 0 if it has none. */
struct deltac_php_offsets {
	__u16 globals_frame, globals_throwing_op, globals_exception_op, globals_fiber;
	__u16 function_op_count, function_ops, function_file;
	__u16 function_variables, function_temporaries, internal_temporaries;
	__u16 generator_frame, generator_parent, generator_child_count, generator_child;
	__u16 generator_placeholder, generator_flags, generator_values_type;
	__u16 fiber_stack, fiber_bottom;
};

struct DELTAC_OVERLAY deltac_php_layout {
	struct deltac_php_offsets at;
	__u8 globals_is_in_got;
	/* The address of executor_globals; in a thread-safe build, of its offset in a thread's
	 * block. */
	__u64 globals;
	__u64 key;	 /* of the pthread key for that block; or 0 */
	__u64 frameless; /* of the pointer to the functions that need no frame; or 0 */
	/*
	 * zend_generator_resume makes a generator's frame the current one before it sets its
	 * caller. In between, on either branch, the caller is in this register.
	 */
	struct {
		__u64 start, end;
	} unlinked[2];
	__u64 resumer_register;
	struct deltac_pcre2_layout pcre2; /* if the file has its own copy */
	/* The rest is 0 except in the hybrid VM, which has every instruction's code in execute_ex.
	 */
	__u32 frame_register, opline_register;
	struct deltac_rule loop_rule; /* between two instructions */
	__u64 text_start, text_end;
};

struct DELTAC_OVERLAY deltac_php_state {
	struct deltac_php_frame frame; /* the one that was read last */
	struct deltac_php_frame other; /* for returning.h, with `passed` */
	__u64 passed;
	struct deltac_php_op op;
	struct deltac_php_string string;
	__u64 globals;
	__u64 innermost, live_opline; /* that frame's, from its register; or 0 */
	__u64 groups_left;	      /* on this native stack */
	__u64 empty_groups;	      /* that come before the next frame */
	__u64 fiber_bottom;
	__u64 delegator;       /* the generator that was last shown for a placeholder */
	__u64 at;	       /* for the searches */
	__u32 may_be_in_call;  /* the next frame may be in a call that has no frame */
	__u32 is_compiled;     /* the innermost loop runs the JIT's code */
	__u32 has_lost_opline; /* and was interrupted there */
};

DELTAC_DECLARE_RUNTIME(php)

#endif
