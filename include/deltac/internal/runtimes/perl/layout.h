/* SPDX-License-Identifier: MIT */
/* Part of perl.h: the layout of Perl's structs, and what a walk keeps between its steps. */
#ifndef DELTAC_PERL_LAYOUT_H
#define DELTAC_PERL_LAYOUT_H

#include <deltac/internal/runtimes/text.h>
#include <deltac/internal/runtimes/tls.h>

/*
 * These are the same in every version, as scripts/perl-offsets checks. An offset is named for its
 * struct and then its field, and any other number as in Perl's headers.
 */
#define DELTAC_PERL_SV_FLAGS_AT 12 /* after the pointer to its body */
#define DELTAC_PERL_SV_VALUE_AT 16
#define DELTAC_PERL_SVt_PVCV 13
#define DELTAC_PERL_SVf_OOK 0x2000000
#define DELTAC_PERL_CV_STASH_AT 32
#define DELTAC_PERL_CV_ROOT_AT 48
#define DELTAC_PERL_CV_NAME_AT 56
#define DELTAC_PERL_CV_FLAGS_AT 92
#define DELTAC_PERL_CVf_ISXSUB 0x8
#define DELTAC_PERL_CVf_NAMED 0x8000
#define DELTAC_PERL_CVf_LEXICAL 0x10000
#define DELTAC_PERL_GV_NAME_AT 32
#define DELTAC_PERL_GV_STASH_AT 40
#define DELTAC_PERL_GP_EFFECTIVE_AT 56
#define DELTAC_PERL_HV_MAX_AT 24
#define DELTAC_PERL_AUX_NAME_COUNT_AT 28 /* after the name */
#define DELTAC_PERL_HEK_LENGTH_AT 4
#define DELTAC_PERL_HEK_TEXT_AT 8
#define DELTAC_PERL_HVhek_UTF8 1

#define DELTAC_PERL_OP_SIBLING_AT 8 /* after op_next; a last child has its parent there */
#define DELTAC_PERL_OP_TARGET_AT 24
#define DELTAC_PERL_OP_BITS_AT 32
#define DELTAC_PERL_OP_FIRST_AT 40
#define DELTAC_PERL_OP_TYPE 0x1ff
#define DELTAC_PERL_OP_IS_IN_SLAB 0x400
#define DELTAC_PERL_OP_HAS_SIBLING 0x4000
#define DELTAC_PERL_OP_HAS_CHILDREN 0x40000
#define DELTAC_PERL_COP_LINE_AT 36
#define DELTAC_PERL_COP_FILE_AT 48
#define DELTAC_PERL_SLOT_BYTES 8
#define DELTAC_PERL_SLOT_OFFSET_AT 2

#define DELTAC_PERL_SI_CONTEXTS_AT 8
#define DELTAC_PERL_SI_PREVIOUS_AT 16
#define DELTAC_PERL_SI_INDEX_AT 32
#define DELTAC_PERL_SI_SUB_INDEX_AT 40
#define DELTAC_PERL_CX_OP_TYPE_AT 2
#define DELTAC_PERL_CX_OP_TYPE_SHIFT 7
#define DELTAC_PERL_CX_SAVE_INDEX_AT 4
#define DELTAC_PERL_CXTYPEMASK 0xf
#define DELTAC_PERL_CXt_NULL 0
#define DELTAC_PERL_CXt_BLOCK 2
#define DELTAC_PERL_CXt_SUB 9
#define DELTAC_PERL_CXt_FORMAT 10
#define DELTAC_PERL_CXt_EVAL 11
#define DELTAC_PERL_CXt_DEFER 13
#define DELTAC_PERL_CXp_MULTICALL 0x10
#define DELTAC_PERL_CXp_SUB_RE 0x40
#define DELTAC_PERL_CXp_SUB_RE_FAKE 0x80
#define DELTAC_PERL_CXp_EVALBLOCK 0x40
#define DELTAC_PERL_CXp_TRY 0x80

/* The interpreter's variables, as PL_op and so on. */
enum deltac_perl_variable {
	DELTAC_PERL_op,
	DELTAC_PERL_curcop,
	DELTAC_PERL_curstackinfo,
	DELTAC_PERL_savestack,
	DELTAC_PERL_top_env,
	DELTAC_PERL_main_root,
	DELTAC_PERL_eval_root,
	DELTAC_PERL_VARIABLES,
};

/* What differs between versions. */
struct deltac_perl_offsets {
	__u16 cx_bytes, cx_cop, cx_return, cx_cv, cx_env;
	__u16 cop_sequence;
	__u16 hv_aux;	 /* in the body; or 0 if it follows the array of buckets */
	__s16 slab_head; /* from the address that a slot's offset counts from */
	__u16 op_nextstate, op_dbstate, op_scope, op_entertry;
	__u16 save_op;
};

/* A global's ELF address; or that of its GOT entry, since a program may have copied it. */
struct deltac_perl_global {
	__u64 address, is_in_got;
};

struct DELTAC_OVERLAY deltac_perl_layout {
	struct deltac_perl_offsets offsets;
	/* PL_curinterp if there can be several interpreters, and PL_thr_key with threads. */
	struct deltac_perl_global first_interpreter, thread_key;
	/* With several interpreters, each address is an offset in one. */
	struct deltac_perl_global variables[DELTAC_PERL_VARIABLES];
	__u64 docatch_start, docatch_end;
};

/* What a context means for the walk. */
enum deltac_perl_role {
	/* It is shown as a frame. These are also a name's `detail`. */
	DELTAC_PERL_IS_SUB = 1,
	DELTAC_PERL_IS_EVAL = 2,
	DELTAC_PERL_IS_MAIN = 4,
	DELTAC_PERL_IS_SHOWN = 7,
	/* Its ops are a tree of their own. */
	DELTAC_PERL_HAS_ROOT = 8,
	/* A call of the run loop began with it. */
	DELTAC_PERL_BEGINS_LOOP = 16,
	/* C code has pushed it, and then called back. It goes with that callback's loop. */
	DELTAC_PERL_JOINS_CALLBACK = 32,
	/* It is the eval of call_sv's flag G_EVAL. */
	DELTAC_PERL_GUARDS_CALL = 64,
};

#define DELTAC_PERL_NESTED_STATEMENTS 16

struct DELTAC_OVERLAY deltac_perl_state {
	__u64 interpreter, savestack;

	/* Where contexts.h has got to. */
	struct deltac_perl_cursor {
		__u64 contexts, next_stack;
		__s32 index, sub_index;
		/* Of the context that was found last. */
		__u32 role;
		__u16 caller_is_idle; /* PL_op was NULL when C code called it */
		__u16 has_found, has_ended_group;
		__u64 cv, cop, return_op, env;
	} at;
	__u64 last_popped; /* where a context may lie that has just been left */

	/* The next frame's statement, and the op that it runs or is to go on with. */
	__u64 cop, op;
	__u8 op_is_next, lacks_line;
	__u8 has_begun; /* the innermost context has been passed */

	/* The ops that the innermost frame runs, and the role of their context. */
	__u32 root_role;
	__u64 root;

	/* For the searches. */
	__u64 node, wanted;
	__u32 depth, nested;
	/* A stack of the COPs on the way to `node`. */
	__u32 lines[DELTAC_PERL_NESTED_STATEMENTS];
	__u16 depths[DELTAC_PERL_NESTED_STATEMENTS];
};

DELTAC_DECLARE_RUNTIME(perl)

DELTAC_INLINE const struct deltac_perl_offsets *deltac_perl_offsets(const struct deltac_iter *it)
{
	return &deltac_perl_layout(it)->offsets;
}

/* Leaves a global's value in it->word, or that of a variable of the interpreter. Returns 0. */
DELTAC_GLOBAL int deltac_perl_load(struct deltac_iter *it, const struct deltac_perl_global *global,
				   __u64 interpreter)
{
	if (it && global) {
		deltac_word_at(it, (interpreter ?: it->bias) + global->address);
		if (global->is_in_got)
			deltac_word_at(it, it->word);
	}
	return 0;
}

DELTAC_INLINE __u64 deltac_perl_variable(struct deltac_iter *it, enum deltac_perl_variable which)
{
	deltac_perl_load(it, &deltac_perl_layout(it)->variables[which],
			 deltac_perl_state(it)->interpreter);
	return it->word;
}

/* Reads the body of a sub or a format into the block. Returns 0 if the address is neither's. */
DELTAC_GLOBAL int deltac_perl_read_cv(struct deltac_iter *it, __u64 cv)
{
	return it && !deltac_fetch_block(it, DELTAC_PERL_SV_VALUE_AT, cv) &&
	       (__u8)(deltac_block_field(it, DELTAC_PERL_SV_FLAGS_AT) - DELTAC_PERL_SVt_PVCV) <=
		       1 &&
	       !deltac_fetch_block(it, DELTAC_PERL_CV_FLAGS_AT + 4, it->block[0]);
}

#endif
