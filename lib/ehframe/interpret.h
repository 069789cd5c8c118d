/* Runs call-frame instructions, in one pass that emits rows as it goes. */
#ifndef EHFRAME_INTERPRET_H
#define EHFRAME_INTERPRET_H

#include "base/bounds.h"
#include "ehframe/records.h"
#include "ehframe/state.h"

enum outcome {
	OUTCOME_OK,
	OUTCOME_DAMAGED,
	OUTCOME_FOREIGN_OPCODE,
	OUTCOME_TOO_DEEP,
};

/* What a CIE's own instructions leave. */
struct cie_start {
	struct frame_state state;
	enum outcome outcome;
};

struct interpreter {
	const struct records *records;
	uint64_t extra;	   /* the extra register if it is tracked, or UINT64_MAX */
	uint64_t followed; /* a bit for that one, sp and fp */
	struct row_writer writer;
	struct frame_state remembered[LIMIT_STATE_NESTING];
};

struct cie_start interpret_cie(struct interpreter *in, const struct cie *cie);

/* Adds the FDE's rows to the writer's table. Those of one that fails must be undone. */
enum outcome interpret_fde(struct interpreter *in, const struct fde *fde,
			   const struct frame_state *initial);

#endif
