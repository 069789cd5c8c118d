/*
 * What is known of a function's frame on one path through it: inference's abstract state, and how
 * that stands to the CFI. The CFI is believed wherever the state does not refute it, and fills in
 * what the state cannot follow. A frame is a plain value.
 */
#ifndef REPAIR_FRAME_H
#define REPAIR_FRAME_H

#include "infer/state.h"

struct frame {
	bool refutes_cfa; /* the CFA of the CFI is false here */
	/*
	 * The path begins at a known entry of a function, so its state is a proof. Any other begins
	 * with an assumption, which a return or an agreement with the CFI has to confirm.
	 */
	bool is_certain;
	bool follows_syscall; /* which may have started a thread on another stack */
	bool has_switched;    /* sp was replaced, and is only assumed to be what the CFI says */
	uint32_t from_sp;     /* a bit for each register whose value was computed from sp */
	uint32_t resumed_at;  /* the block after the path's latest call, or 0 */
	struct state state;
};

/* The frame in which a rule is true. */
void frame_assume(struct frame *frame, const struct arch *arch, const struct deltac_rule *rule);

/* Applies an instruction. For a call, loses_fp says that the callee may leave fp changed. */
void frame_apply(struct frame *frame, const struct arch *arch, const struct insn *insn,
		 bool loses_fp);

/* The link register has been written for the last time before the function leaves through it. */
void frame_restore_link(struct frame *frame, const struct arch *arch);
/* At a return through the link register, or a tail call after its load, takes sp and that register
 * to be as the ABI wants. */
void frame_reach_return(struct frame *frame, const struct arch *arch);

/* Moves on from the rule `before` to the rule `after`, once `insn` has been applied. */
void frame_cross(struct frame *frame, const struct arch *arch, const struct insn *insn,
		 const struct deltac_rule *before, const struct deltac_rule *after);

/* Do both lead to a CFA, but by no common means? Then no rule is true where their paths meet. */
bool frames_conflict(const struct arch *arch, const struct frame *a, const struct frame *b);
/* Keeps only what also holds in `other`. True if that changed anything. */
bool frame_meet(struct frame *frame, const struct frame *other);

/*
 * The true rule: that of the CFI itself, unless the frame refutes some of it. A new CFA is derived
 * only if may_derive is set, and is otherwise unsupported.
 */
struct deltac_rule frame_rule(const struct frame *frame, const struct arch *arch,
			      const struct deltac_rule *cfi, bool may_derive);

#endif
