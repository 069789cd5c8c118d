/*
 * Makes the rows of one Go function. Go's pcsp table gives only the size of the frame at each
 * address. Where fp and the link register are saved, and where the code switches stacks, is
 * read from the instructions.
 */
#ifndef GOLANG_FRAME_H
#define GOLANG_FRAME_H

#include "arch/decode.h"
#include "deltas/table.h"
#include "golang/functions.h"

/* One instruction of the function. */
struct go_step {
	uint64_t vaddr;	 /* first, since it is the search key */
	uint64_t target; /* of a jump or branch */
	int32_t size;	 /* of the frame, before the instruction */
	int32_t fp_at;	 /* with `copies_sp`: the offset from the CFA of the copy, or 0 before it */
	uint8_t flow;
	bool moves_sp;
	uint8_t hint; /* for its rule, if sp is on another stack here */
	/* Bits of enum go_fact: those that hold before it, and those that it sets and clears. */
	uint8_t facts, sets, clears;
};

/*
 * The caller fills in all but `steps`, and frees both vectors. They are reused between
 * functions.
 */
struct go_frame {
	struct table *table;
	const struct go_function *function;
	const uint8_t *code; /* of the whole function */
	stretch_vec stretches;
	bool becomes_root; /* after it has switched stacks, it has no caller */
	bool copies_sp;	   /* it keeps its sp in fp while it is on another stack */
	uint8_t hint;	   /* the enum deltac_hint for how it saves the stack that it leaves */
	VEC(struct go_step) steps;
};

/* Appends the rows to frame->table. `stretches` must not be empty. False without memory. */
bool go_frame_add_rows(struct go_frame *frame);

#endif
