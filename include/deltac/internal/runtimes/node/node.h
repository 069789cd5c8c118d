/* SPDX-License-Identifier: MIT */
/*
 * The frames of V8 10 to 14, as in node 18 to 26. ../iter.h says what this header must define.
 *
 * JavaScript's frames lie on the native stack, and hold their function. Those of compiled code are
 * met through its rule. The interpreter is one of the builtins, which lie in V8's file and are the
 * descriptor's loop. All is read at the sample, before the collector can move it. A description is
 * kept for later walks, under its script's ID, which V8 never uses again.
 */
#ifndef DELTAC_NODE_H
#define DELTAC_NODE_H

#include <deltac/internal/runtimes/node/code.h>
#include <deltac/internal/runtimes/node/lines.h>
#include <deltac/internal/runtimes/node/names.h>
#include <deltac/internal/runtimes/node/positions.h>

/* From a frame's CFA. A stub's frame has a Smi in place of the context. */
#define DELTAC_V8_CONTEXT_AT (-24)
#define DELTAC_V8_FUNCTION_AT (-32)
#define DELTAC_V8_BYTECODE_AT (-48)
#define DELTAC_V8_BYTECODE_OFFSET_AT (-56)
#define DELTAC_V8_FUNCTION_TYPES 17
#define DELTAC_V8_INLINING_BYTES 16

DELTAC_INLINE int deltac_node_begin(struct deltac_iter *it, const struct deltac_walk *w)
{
	(void)w;
	deltac_node_state(it)->is_live = 1;
	return 0;
}

/* A word of the frame, which deltac_v8_find_function has left in the block. */
#define DELTAC_V8_SLOT(it, offset) ((it)->block[((offset)-DELTAC_V8_BYTECODE_OFFSET_AT) / 8])
/* After those it puts the start of an object. */
#define DELTAC_V8_OBJECT_IN_BLOCK 64

DELTAC_INLINE int deltac_v8_fetch_object(struct deltac_iter *it, __u64 object, __u64 last_field)
{
	return deltac_fetch_within(it, (char *)it->block + DELTAC_V8_OBJECT_IN_BLOCK,
				   last_field + 8, DELTAC_V8_OBJECT_IN_BLOCK, object - 1);
}

#define DELTAC_V8_OBJECT_FIELD(it, offset) \
	deltac_block_field(it, DELTAC_V8_OBJECT_IN_BLOCK + (offset))

DELTAC_INLINE void deltac_v8_identify_by(struct deltac_iter *it, __u64 word)
{
	it->identity = deltac_mix(it->identity, word);
}

/*
 * Sets `function`, `outermost` and `identity` for the native frame at hand. Returns 0 if that is
 * surely no JavaScript function's.
 */
DELTAC_GLOBAL int deltac_v8_find_function(struct deltac_iter *it)
{
	struct deltac_node_state *v8;

	if (!it || it->native_cfa + DELTAC_V8_FUNCTION_AT < it->native_sp ||
	    deltac_fetch_block(it, DELTAC_V8_CONTEXT_AT + 8 - DELTAC_V8_BYTECODE_OFFSET_AT,
			       it->native_cfa + DELTAC_V8_BYTECODE_OFFSET_AT) ||
	    !(DELTAC_V8_SLOT(it, DELTAC_V8_CONTEXT_AT) & 1))
		return 0;
	v8 = deltac_node_state(it);
	v8->function = DELTAC_V8_SLOT(it, DELTAC_V8_FUNCTION_AT);
	if (deltac_v8_fetch_object(it, v8->function, DELTAC_V8(it, function_shared)))
		return 0;
	v8->outermost = DELTAC_V8_OBJECT_FIELD(it, DELTAC_V8(it, function_shared));
	it->identity = deltac_hash_pair(it->thread_pointer, DELTAC_V8_OBJECT_FIELD(it, 0));
	if (deltac_v8_fetch_object(it, v8->outermost, DELTAC_V8(it, shared_script)))
		return 0;
	deltac_v8_identify_by(it, v8->outermost);
	deltac_v8_identify_by(it, DELTAC_V8_OBJECT_FIELD(it, DELTAC_V8(it, shared_name)));
	deltac_v8_identify_by(
		it, DELTAC_V8_READ(it, DELTAC_V8_OBJECT_FIELD(it, DELTAC_V8(it, shared_script)),
				   DELTAC_V8_SCRIPT_ID_AT));
	deltac_v8_identify_by(it, it->native_frame);
	if (v8->code) {
		deltac_v8_identify_by(it, v8->code ^ (__u64)v8->size << 40);
		deltac_v8_identify_by(it,
				      DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_positions)));
	} else {
		deltac_v8_identify_by(it, DELTAC_V8_SLOT(it, DELTAC_V8_BYTECODE_OFFSET_AT));
	}
	if (!v8->code || v8->kind == DELTAC_V8(it, kind_baseline))
		deltac_v8_identify_by(it,
				      DELTAC_V8_READ(it, DELTAC_V8_SLOT(it, DELTAC_V8_BYTECODE_AT),
						     DELTAC_V8(it, bytecode_positions)));
	return 1;
}

/* Sets `position` for that frame. */
DELTAC_GLOBAL int deltac_v8_enter_frame(struct deltac_iter *it)
{
	struct deltac_node_state *v8;
	__u64 bytecode;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	v8->position = 0;
	if (v8->code && v8->kind != DELTAC_V8(it, kind_baseline))
		return deltac_v8_find_position(
			it, DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_positions)),
			(int)(deltac_frame_address(it->native_frame) -
			      !(it->native_frame & DELTAC_FRAME_EXACT) - v8->start));
	bytecode = DELTAC_V8_SLOT(it, DELTAC_V8_BYTECODE_AT);
	if (deltac_v8_type(it, bytecode) != DELTAC_V8(it, type_bytecode) ||
	    (!v8->code && DELTAC_V8_SLOT(it, DELTAC_V8_BYTECODE_OFFSET_AT) & 1) ||
	    it->native_cfa + DELTAC_V8_BYTECODE_OFFSET_AT < it->native_sp)
		return 0;
	if (!v8->code)
		v8->offset = DELTAC_V8_SMI(DELTAC_V8_SLOT(it, DELTAC_V8_BYTECODE_OFFSET_AT)) -
			     (DELTAC_V8(it, bytecode_data) - 1LL);
	else if (!deltac_v8_find_bytecode(it, bytecode,
					  deltac_frame_address(it->native_frame) +
						  !!(it->native_frame & DELTAC_FRAME_EXACT)))
		return 0;
	return deltac_v8_find_position(
		it, DELTAC_V8_READ(it, bytecode, DELTAC_V8(it, bytecode_positions)),
		(int)v8->offset);
}

DELTAC_INLINE __u64 deltac_v8_element(struct deltac_iter *it, __u64 array, __u64 index)
{
	return DELTAC_V8_READ(it, array, DELTAC_V8_ARRAY_DATA_AT + 8 * index);
}

/*
 * Sets `shared` to the function that `position` is in. If that was inlined, this returns 1 and
 * leaves the position of its call in `wanted`.
 */
DELTAC_GLOBAL int deltac_v8_find_inlined(struct deltac_iter *it)
{
	struct deltac_node_state *v8;
	__u64 data, record;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	v8->shared = v8->outermost;
	if (!v8->code || DELTAC_V8_INLINING(v8->position) < 0)
		return 0;
	data = DELTAC_V8_READ(it, v8->code, DELTAC_V8(it, code_positions) - 8);
	record = deltac_v8_element(it, data, DELTAC_V8(it, deopt_inlinings)) +
		 DELTAC_V8_INLINING_BYTES * (__u64)DELTAC_V8_INLINING(v8->position);
	v8->wanted = (__s64)deltac_v8_element(it, record, 0);
	/* A call's number is lower than that of any in its callee. */
	if (DELTAC_V8_INLINING((__u64)v8->wanted) >= DELTAC_V8_INLINING(v8->position))
		v8->wanted = 0;
	record = (__u32)deltac_v8_element(it, record, 1);
	/* The reference may be weak, which bit 1 says. A function may be inlined into itself. */
	if ((__s32)record >= 0)
		v8->shared = deltac_v8_element(
				     it, deltac_v8_element(it, data, DELTAC_V8(it, deopt_literals)),
				     record) &
			     ~2ULL;
	return 1;
}

/* Leaves the script of `shared` in `end`. Returns 0 for a builtin, which has none. */
DELTAC_GLOBAL int deltac_v8_describe(struct deltac_iter *it, __u32 is_inlined)
{
	struct deltac_node_state *v8;

	if (!it)
		return 0;
	v8 = deltac_node_state(it);
	/* Whether this function has a name of its own is not known then. */
	if (deltac_recall_frame(it, is_inlined ? v8->shared : v8->function, v8->position)) {
		it->identity = is_inlined ? it->identity : 0;
		return 1;
	}
	if (deltac_v8_type(it, v8->shared) != DELTAC_V8(it, type_shared) ||
	    !(v8->end = deltac_v8_field(it, v8->shared, DELTAC_V8(it, shared_script),
					DELTAC_V8(it, type_script))))
		return 0;
	it->name.detail = is_inlined ? DELTAC_IS_INLINED : 0;
	v8->own_name = 0;
	if (!is_inlined && deltac_v8_find_own_name(it))
		it->identity = 0;
	v8->is_anonymous = deltac_v8_add_name(it);
	deltac_v8_add_string(it, DELTAC_SOURCE,
			     DELTAC_V8_READ(it, v8->end, DELTAC_V8_SCRIPT_NAME_AT));
	/* V8 makes a function's table of positions only when it needs that. Its first line stands
	 * in. */
	if (DELTAC_V8_SCRIPT_OFFSET(v8->position) >= 0)
		v8->offset = DELTAC_V8_SCRIPT_OFFSET(v8->position);
	return 1;
}

/* Decodes the frame's next function. Returns 1 if that is the one to be given, and is described. */
DELTAC_INLINE int deltac_v8_decode(struct deltac_iter *it)
{
	struct deltac_node_state *v8 = deltac_node_state(it);
	int is_shown;

	if (!it->decoded) {
		if ((__u32)(deltac_v8_type(it, v8->function) - DELTAC_V8(it, type_function)) >=
		    DELTAC_V8_FUNCTION_TYPES)
			return 0;
		deltac_v8_enter_frame(it);
	}
	it->frame = deltac_v8_find_inlined(it);
	is_shown = deltac_count_decoded(it) && deltac_v8_describe(it, it->frame);
	v8->position = v8->wanted;
	if (is_shown && !it->is_repeat && v8->is_anonymous)
		deltac_v8_add_inferred_name(it, v8->key);
	if (is_shown && !it->is_repeat && v8->offset >= 0)
		deltac_v8_find_line(it, v8->end, v8->offset);
	return is_shown;
}

DELTAC_INLINE int deltac_node_next(struct deltac_iter *it)
{
	struct deltac_node_state *v8 = deltac_node_state(it);
	int is_shown = 0;

	it->frame = 0;
	if (it->given || (v8->is_live && deltac_v8_find_function(it)))
		is_shown = deltac_recall_function(it) || deltac_v8_decode(it);
	v8->code = it->frame ? v8->code : 0;
	return is_shown;
}

/* `has_code` says whether the pc is in generated code, which has been found. */
DELTAC_GLOBAL int deltac_v8_claim(struct deltac_iter *it, struct deltac_walk *w, int has_code)
{
	struct deltac_node_state *v8;
	int claim = 0;

	if (!it || !w)
		return 0;
	v8 = deltac_node_state(it);
	if (has_code)
		claim = deltac_v8_set_rule(w, w->is_exact ? deltac_v8_find_stage(it, w)
							  : DELTAC_V8_IN_FRAME);
	/* Regular expressions and stubs are of lower kinds. */
	if (claim && v8->is_live && v8->kind > DELTAC_V8(it, kind_interpreted))
		return claim | DELTAC_IS_FRAME | DELTAC_IS_HIDDEN;
	v8->code = 0;
	return claim && v8->is_live ? claim | DELTAC_IS_HIDDEN : claim;
}

/* Returns 0 if the pc is in none. */
DELTAC_GLOBAL int deltac_v8_rule_in_builtin(struct deltac_iter *it, struct deltac_walk *w)
{
	if (!it || !w ||
	    w->pc - it->bias - it->runtime.loops[0].start >
		    it->runtime.loops[0].end - it->runtime.loops[0].start)
		return 0;
	deltac_node_state(it)->code = 0;
	return deltac_v8_set_rule(w, w->is_exact && deltac_v8_has_return_on_top(it, w)
					     ? DELTAC_V8_FRAMELESS
					     : DELTAC_V8_IN_FRAME);
}

DELTAC_INLINE int deltac_node_rule(struct deltac_iter *it, struct deltac_walk *w)
{
	return deltac_v8_rule_in_builtin(it, w)
		       ?: deltac_v8_claim(it, w, deltac_v8_find_code(it, w->pc));
}

#endif
