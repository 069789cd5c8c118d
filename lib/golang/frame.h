/*
 * Rows for one Go function. The table gives the size of its frame at each
 * address, and no more: where the frame pointer is saved, and where the code
 * leaves its stack, is read from the instructions.
 */
#ifndef GOLANG_FRAME_H
#define GOLANG_FRAME_H

#include "arch/decode.h"
#include "deltas/table.h"
#include "golang/functions.h"

struct go_step {
	uint64_t vaddr; /* first, since it is the search key */
	uint64_t target;
	int32_t size; /* of the frame */
	uint8_t flow;
	bool moves_sp;
	uint8_t hint; /* that applies if it runs on another stack */
	/* Bits of enum go_fact: those that hold before it, and those that it changes. */
	uint8_t facts, sets, clears;
};

struct go_frame {
	struct table *table;
	const struct go_function *function;
	const uint8_t *code; /* of the whole function */
	stretch_vec stretches;
	bool becomes_root; /* once it has left its stack, nothing called it */
	uint8_t hint;	   /* how it saves the stack that it leaves, if that is known */
	VEC(struct go_step) steps;
};

/* False without memory. */
bool go_frame_add_rows(struct go_frame *frame);

#endif
