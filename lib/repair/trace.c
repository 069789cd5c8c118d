/*
 * Propagates frames (frame.h) through a function's blocks, from one root after another. A root is
 * a block that no frame has reached: the function's start, a helper that it calls, a landing pad,
 * or the target of an indirect jump. Each is given a trial with these frames, until one fits:
 *
 * - For a block that is called, the frame at a function's entry. For any other, that at an indirect
 *   jump, if the CFI is known to be false at all such jumps.
 * - The frame that the CFI claims. This is nearly always the one.
 * - The frame on an edge that was left out, because the CFI alone changes across it.
 * - The frame at a function's entry. One FDE may cover many functions, as in an interpreter.
 *
 * A frame fits if no two paths meet with different stacks, every return finds the stack balanced,
 * and each block that departs from the CFI is confirmed: it leads to a return, or back to code in
 * which the CFI is true. If none fits, the CFI stays wherever it is not refuted, and the rest
 * becomes unsupported.
 */
#include "repair/trace.h"

#include "repair/blocks.h"
#include "repair/check.h"
#include "repair/frame.h"

/* They bound memory, at about 50 MiB, and time. What lies beyond them is left as it is. */
#define MAX_BLOCKS (1U << 15)
#define VISITS_PER_BLOCK 64
#define MAX_NORETURN_CALLS 2

struct node {
	enum {
		UNREACHED,
		ON_TRIAL,
		SETTLED
	} stage;
	bool is_queued;
	bool is_confirmed;
	bool may_derive;	/* its trial had no conflict */
	bool is_void;		/* no frame fits it, and its CFI says too little to be believed */
	bool follows_noreturn;	/* the call before it is assumed not to return */
	uint32_t successors[2]; /* the blocks that its frame went on to, or NO_BLOCK */
	struct frame frame;	/* at its start */
	struct frame *left_out; /* at its start, by an edge that was not followed */
};

/* An edge to the code after a call or a system call, which may not return. */
struct late_edge {
	uint32_t from, to;
	struct frame frame;
};

struct tracer {
	const struct cfi_function *f;
	const struct arch *arch;
	struct fp_losers losers;
	block_vec blocks;
	struct node *nodes;
	u32_vec queue, on_trial;
	u32_vec assumed; /* the blocks for which the trial has set follows_noreturn */
	VEC(struct late_edge) late_edges;
	int64_t visits_left;
	bool is_settling; /* a trial has ended, and its frames may now weaken settled blocks */

	struct findings {
		bool has_conflict, has_balanced_exit;
		uint32_t resumed_at;	   /* that of a frame in conflict */
		bool has_unexplained_jump; /* between two rules that cannot both be true */
		/* Indirect jumps from inside the frame, where the CFI is false and where it is
		 * true. */
		bool has_refuted_jump, has_true_jump;
	} trial;
	bool has_true_jump;
	struct frame *at_jump, trial_at_jump, settled_at_jump;

	bool loses_fp;
	bool lacked_memory;
};

static void tracer_free(struct tracer *t)
{
	for (size_t i = 0; t->nodes && i < t->blocks.len; i++)
		free(t->nodes[i].left_out);
	free(t->nodes);
	vec_free(&t->blocks);
	vec_free(&t->queue);
	vec_free(&t->on_trial);
	vec_free(&t->assumed);
	vec_free(&t->late_edges);
}

static bool callee_loses_fp(const struct tracer *t, const struct insn *insn)
{
	return t->losers.all ||
	       (insn->flow != FLOW_CALL_INDIRECT && ranges_find(t->losers.functions, insn->target));
}

static void correct(struct tracer *t, correction_vec *out, struct range range,
		    struct deltac_rule rule)
{
	if (out->len && vec_last(out)->range.end == range.start &&
	    rule_equal(&vec_last(out)->rule, &rule))
		vec_last(out)->range.end = range.end;
	else
		t->lacked_memory |= !vec_push(out, (struct correction){ range, rule });
}

/*
 * Applies a block's instructions to the frame, and leaves the last in `insn`. With `out` it lists
 * their corrections too. A call gets the rule that is true while its callee runs.
 */
static void run_block(struct tracer *t, uint32_t index, struct frame *frame, struct insn *insn,
		      correction_vec *out)
{
	const struct block *block = &t->blocks.at[index];
	const struct node *node = &t->nodes[index];

	for (uint64_t at = block->range.start;;) {
		bool may_derive = node->may_derive && (frame->is_certain || node->is_confirmed);
		struct deltac_rule rule = *block->rule;

		function_decode(t->f, at, block->range.end, insn);
		if (insn->flow == FLOW_INVALID)
			return;
		if (insn->flow == FLOW_RETURN ||
		    (insn->flow == FLOW_JUMP && block->link_restored_at))
			frame_reach_return(frame, t->arch);
		if (insn_is_call(insn))
			frame_apply(frame, t->arch, insn, callee_loses_fp(t, insn));
		if (out)
			rule = node->is_void && rule_is_plain_cfi(&rule)
				       ? rule_unsupported(DELTAC_WHY_FALSE_CFI, DELTAC_FROM_REPAIR)
				       : frame_rule(frame, t->arch, &rule, may_derive);
		if (out && !rule_equal(&rule, block->rule))
			correct(t, out, (struct range){ at, at + insn->size }, rule);
		if (!insn_is_call(insn))
			frame_apply(frame, t->arch, insn, false);
		if (at == block->link_restored_at)
			frame_restore_link(frame, t->arch);
		at += insn->size;
		if (at == block->range.end)
			return;
		frame_cross(frame, t->arch, insn, block->rule, block->rule);
	}
}

static void enqueue(struct tracer *t, uint32_t index)
{
	if (!t->nodes[index].is_queued)
		t->lacked_memory |= !vec_push(&t->queue, index);
	t->nodes[index].is_queued = true;
}

static void enter(struct tracer *t, uint32_t index, const struct frame *frame)
{
	struct node *node = &t->nodes[index];

	node->stage = t->is_settling ? SETTLED : ON_TRIAL;
	node->is_confirmed = false;
	node->successors[0] = node->successors[1] = NO_BLOCK;
	node->frame = *frame;
	t->lacked_memory |= !vec_push(&t->on_trial, index);
	enqueue(t, index);
}

static void note_conflict(struct tracer *t, const struct frame *frame)
{
	t->trial.has_conflict = true;
	t->trial.resumed_at = t->trial.resumed_at ?: frame->resumed_at;
}

/* Brings a frame to a block. A path that may not exist gives way where it does not fit. */
static void arrive(struct tracer *t, uint32_t from, uint32_t to, const struct frame *frame,
		   bool may_not_exist)
{
	struct node *node = &t->nodes[to];
	uint32_t *successors = t->nodes[from].successors;

	if (node->stage == UNREACHED) {
		enter(t, to, frame);
	} else if (may_not_exist && frame->refutes_cfa && !node->frame.refutes_cfa) {
		return;
	} else if ((frame->refutes_cfa || node->frame.refutes_cfa) &&
		   frames_conflict(t->arch, frame, &node->frame)) {
		if (!may_not_exist)
			note_conflict(t, frame);
		/* Settled code is not given up for a root that is only a guess. */
		if (may_not_exist || (node->stage == SETTLED && !frame->is_certain))
			return;
	}
	successors[to == t->blocks.at[from].target] = to;
	if ((node->stage == ON_TRIAL || t->is_settling) && frame_meet(&node->frame, frame))
		enqueue(t, to);
}

static void leave_out(struct tracer *t, uint32_t to, const struct frame *frame)
{
	struct node *node = &t->nodes[to];

	if (!t->is_settling || node->stage != UNREACHED || node->left_out)
		return;
	node->left_out = malloc(sizeof(*frame));
	if (node->left_out)
		*node->left_out = *frame;
	t->lacked_memory |= !node->left_out;
}

/* Does the instruction write a register on which the CFA is based, before it or after it? */
static bool writes_base(const struct insn *insn, const struct block *source,
			const struct block *target)
{
	return insn_writes(insn, source->rule->cfa.reg) || insn_writes(insn, target->rule->cfa.reg);
}

/* Takes the edge from a block, whose last instruction has been applied to the frame. */
static void take_edge(struct tracer *t, uint32_t from, uint32_t to, const struct insn *insn,
		      struct frame frame)
{
	const struct block *source = &t->blocks.at[from], *target = &t->blocks.at[to];
	const bool may_not_return =
		insn_is_call(insn) || insn->flow == FLOW_SYSCALL || source->is_padding;
	const bool was_true = !frame.refutes_cfa;

	if (insn_is_call(insn)) {
		if (target->is_called || target->rule != source->rule ||
		    t->nodes[to].follows_noreturn)
			return;
		frame.resumed_at = to;
	}
	frame_cross(&frame, t->arch, insn, source->rule, target->rule);
	if (was_true && frame.refutes_cfa && !writes_base(insn, source, target)) {
		t->trial.has_unexplained_jump |= to == source->target;
		leave_out(t, to, &frame);
		return;
	}
	t->nodes[from].is_confirmed |=
		!frame.refutes_cfa && !frame.has_switched && rule_is_plain_cfi(target->rule);
	if (may_not_return || frame.has_switched)
		t->lacked_memory |=
			!vec_push(&t->late_edges, (struct late_edge){ from, to, frame });
	else
		arrive(t, from, to, &frame, false);
}

static void note_fp_at_exit(struct tracer *t, uint32_t index, const struct insn *insn,
			    const struct state *state)
{
	const unsigned int fp = t->arch->fp;

	if (t->is_settling && t->blocks.at[index].rule->fp.place == DELTAC_SAME &&
	    state_is_balanced(t->arch, state))
		t->loses_fp |= !value_equal(state->regs[fp], value_of(VALUE_ENTRY, fp)) ||
			       ((insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH) &&
				callee_loses_fp(t, insn));
}

/* The block returns, or jumps to code that is not among the function's blocks. */
static void take_exit(struct tracer *t, uint32_t index, const struct insn *insn,
		      const struct frame *frame)
{
	const struct arch *arch = t->arch;
	const struct state *state = &frame->state;
	struct node *node = &t->nodes[index];
	const bool is_balanced = state_is_balanced(arch, state);

	if (frame->has_switched)
		return;
	t->trial.has_balanced_exit |=
		is_balanced && (insn->flow != FLOW_JUMP_INDIRECT || frame->is_certain);
	if (insn->flow == FLOW_RETURN) {
		node->is_confirmed = is_balanced;
		if (!is_balanced && state->regs[arch->sp].kind == VALUE_STACK &&
		    (frame->refutes_cfa || !frame->is_certain))
			note_conflict(t, frame);
	} else if (insn->flow != FLOW_JUMP_INDIRECT) {
		const struct deltac_rule *rule = function_rule_at(t->f, insn->target);

		node->is_confirmed |=
			rule->kind == DELTAC_PLT
				? is_balanced
				: rule->kind == DELTAC_FRAME &&
					  state_judge_cfa(state, &rule->cfa) == IS_TRUE;
	} else if (!is_balanced) {
		t->trial.has_true_jump |= !frame->refutes_cfa;
		if (frame->refutes_cfa && frame->is_certain) {
			if (t->trial.has_refuted_jump)
				frame_meet(&t->trial_at_jump, frame);
			else
				t->trial_at_jump = *frame;
			t->trial.has_refuted_jump = true;
		}
	}
	note_fp_at_exit(t, index, insn, state);
}

static void visit(struct tracer *t, uint32_t index)
{
	const struct block *block = &t->blocks.at[index];
	struct node *node = &t->nodes[index];
	struct frame frame = node->frame;
	struct insn insn;

	node->is_queued = false;
	run_block(t, index, &frame, &insn, NULL);
	if (block->next == NO_BLOCK && block->target == NO_BLOCK)
		node->is_confirmed |= !frame.refutes_cfa && !frame.has_switched;
	if (block->next == NO_BLOCK && insn.flow == FLOW_NEXT)
		note_fp_at_exit(t, index, &insn, &frame.state);
	if (block->next != NO_BLOCK)
		take_edge(t, index, block->next, &insn, frame);
	if (block->target != NO_BLOCK)
		take_edge(t, index, block->target, &insn, frame);
	else if (insn.flow == FLOW_RETURN || insn.flow == FLOW_JUMP_INDIRECT ||
		 insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH)
		take_exit(t, index, &insn, &frame);
}

/* Runs to a fixed point. Late edges wait until the others have given their targets a frame. */
static void propagate(struct tracer *t)
{
	while ((t->queue.len || t->late_edges.len) && t->visits_left-- > 0) {
		if (t->queue.len) {
			visit(t, t->queue.at[--t->queue.len]);
		} else {
			const struct late_edge edge = t->late_edges.at[--t->late_edges.len];

			arrive(t, edge.from, edge.to, &edge.frame, true);
		}
	}
}

/* A block that leads to a confirmed one is confirmed too. True if all that need it are. */
static bool confirm(struct tracer *t)
{
	bool has_changed = true, all = true;

	while (has_changed && (t->visits_left -= (int64_t)t->on_trial.len / 16) > 0) {
		has_changed = false;
		all = true;
		for (size_t i = t->on_trial.len; i--;) {
			struct node *node = &t->nodes[t->on_trial.at[i]];

			for (size_t j = 0; j < 2 && !node->is_confirmed; j++)
				has_changed |= node->is_confirmed =
					node->successors[j] != NO_BLOCK &&
					t->nodes[node->successors[j]].is_confirmed;
			all &= node->is_confirmed || node->frame.is_certain ||
			       node->frame.has_switched;
		}
	}
	return all;
}

enum fit {
	FIT_NOT,     /* there was a conflict */
	FIT_UNKNOWN, /* nothing confirms the root */
	FIT_PARTLY,  /* some of its paths are confirmed */
	FIT_NEARLY,  /* all are, but one jumps to a rule that cannot be true as well */
	FIT_FULLY,
};

static enum fit try_frame(struct tracer *t, uint32_t root, const struct frame *frame)
{
	const struct deltac_rule *rule = t->blocks.at[root].rule;
	struct frame first = *frame;
	bool is_all_confirmed;

	vec_each (index, &t->on_trial)
		t->nodes[*index].stage = UNREACHED;
	t->on_trial.len = 0;
	t->trial = (struct findings){ 0 };
	first.refutes_cfa = state_judge_cfa(&first.state, &rule->cfa) == IS_FALSE;
	first.resumed_at = 0;
	enter(t, root, &first);
	propagate(t);
	is_all_confirmed = confirm(t);
	if (t->trial.has_conflict)
		return FIT_NOT;
	if (is_all_confirmed)
		return frame->is_certain || !t->trial.has_unexplained_jump ? FIT_FULLY : FIT_NEARLY;
	return t->nodes[root].is_confirmed ? FIT_PARTLY : FIT_UNKNOWN;
}

/* A conflict may come from a call that does not return. Then the trial is repeated without it. */
static enum fit run_trial(struct tracer *t, uint32_t root, const struct frame *frame)
{
	enum fit fit;

	while (t->assumed.len)
		t->nodes[t->assumed.at[--t->assumed.len]].follows_noreturn = false;
	while ((fit = try_frame(t, root, frame)) == FIT_NOT && t->trial.resumed_at &&
	       t->assumed.len < MAX_NORETURN_CALLS && vec_push(&t->assumed, t->trial.resumed_at))
		t->nodes[t->trial.resumed_at].follows_noreturn = true;
	return t->assumed.len ? MIN(fit, FIT_PARTLY) : fit;
}

static void settle(struct tracer *t, enum fit fit, bool is_void)
{
	t->has_true_jump |= t->trial.has_true_jump;
	if (t->trial.has_refuted_jump && fit != FIT_NOT && !t->at_jump) {
		t->settled_at_jump = t->trial_at_jump;
		t->settled_at_jump.is_certain = false;
		t->at_jump = &t->settled_at_jump;
	}
	vec_each (index, &t->on_trial) {
		t->nodes[*index].stage = SETTLED;
		enqueue(t, *index);
	}
	t->is_settling = true;
	propagate(t);
	t->is_settling = false;
	vec_each (index, &t->on_trial) {
		t->nodes[*index].may_derive = fit != FIT_NOT;
		t->nodes[*index].is_void = is_void;
	}
	t->on_trial.len = t->assumed.len = 0;
}

/* Settles the root in this frame, if there is one and it fits at least so well. */
static bool take_if_fits(struct tracer *t, uint32_t root, const struct frame *frame, enum fit least)
{
	const enum fit fit = frame ? run_trial(t, root, frame) : FIT_NOT;

	if (fit >= least)
		settle(t, fit, false);
	return fit >= least;
}

/* Settles the start with a CFA that takes in its return address, if the function leaves so. */
static bool take_if_entered_with_frame(struct tracer *t)
{
	struct deltac_rule rule;
	struct frame frame;

	if (!find_frame_at_entry(t->f, &rule))
		return false;
	frame_assume(&frame, t->arch, &rule);
	frame.is_certain = true;
	if (run_trial(t, 0, &frame) != FIT_FULLY || !t->trial.has_balanced_exit)
		return false;
	settle(t, FIT_FULLY, false);
	return true;
}

/*
 * The CFI is false at the function's indirect jumps. A root may be a target of those, or another
 * function under the same FDE, and has no rule unless its own code tells which.
 */
static void trace_beside_false_jumps(struct tracer *t, uint32_t root, const struct frame *claimed)
{
	enum fit fit;

	if (take_if_fits(t, root, t->at_jump, FIT_PARTLY))
		return;
	fit = run_trial(t, root, claimed);
	settle(t, t->trial.has_balanced_exit ? fit : FIT_NOT, !t->trial.has_balanced_exit);
}

/* The CFI's own frame does not fit fully. True if another that fits better has been taken. */
static bool take_better(struct tracer *t, uint32_t root, enum fit fit, const struct frame *entry)
{
	const enum fit better = MAX(fit, FIT_UNKNOWN) + 1;

	if (take_if_fits(t, root, t->nodes[root].left_out, better))
		return true;
	/* A jump that is never taken would confirm any frame that suits its target. */
	return fit != FIT_NEARLY &&
	       (take_if_fits(t, root, t->at_jump, better) || take_if_fits(t, root, entry, better));
}

static void trace_root(struct tracer *t, uint32_t root)
{
	const struct block *block = &t->blocks.at[root];
	const struct deltac_rule at_entry = rule_at_entry(t->arch, 0);
	const bool claims_entry = cfas_equal(&block->rule->cfa, &at_entry.cfa);
	struct frame claimed, entry;
	enum fit fit;

	frame_assume(&claimed, t->arch, block->rule);
	frame_assume(&entry, t->arch, &at_entry);
	claimed.is_certain = claims_entry && (!root || block->is_called);
	entry.is_certain = block->is_called;
	if (!root && take_if_entered_with_frame(t))
		return;
	if (block->is_called && !claims_entry && take_if_fits(t, root, &entry, FIT_UNKNOWN))
		return;
	if (!block->is_called && t->at_jump && !t->has_true_jump) {
		trace_beside_false_jumps(t, root, &claimed);
		return;
	}
	fit = run_trial(t, root, &claimed);
	if (fit != FIT_FULLY) {
		if (take_better(t, root, fit, claims_entry ? NULL : &entry))
			return;
		run_trial(t, root, &claimed);
	}
	settle(t, fit, fit == FIT_NOT && root && t->f->rows.len == 1);
}

/* The start comes first, then blocks that nothing falls or jumps to, and then any that are left. */
static void trace_roots(struct tracer *t)
{
	for (int round = 0; round < 2; round++)
		for (uint32_t i = 0; i < t->blocks.len && t->visits_left > 0; i++) {
			const struct block *block = &t->blocks.at[i];

			if (t->nodes[i].stage == UNREACHED && rule_is_plain_cfi(block->rule) &&
			    (!i || (!block->is_padding && (round || !block->is_entered))))
				trace_root(t, i);
		}
}

/* An FDE may end just before its return, which inference would take for a whole function. */
static void correct_stray_return(struct tracer *t, const struct frame *frame, correction_vec *out)
{
	const struct cfi_function *f = t->f;
	const uint64_t end = f->range.end, readable_end = f->range.start + f->readable;
	const struct deltac_rule entry = rule_at_entry(t->arch, DELTAC_FROM_EH_FRAME);
	const struct deltac_rule rule = frame_rule(frame, t->arch, &entry, false);
	struct insn insn;

	if (end == readable_end || rule_equal(&rule, &entry) ||
	    function_rule_at(f, end)->kind != DELTAC_NONE)
		return;
	function_decode(f, end, readable_end, &insn);
	if (insn.flow == FLOW_RETURN &&
	    function_rule_at(f, end + insn.size - 1)->kind == DELTAC_NONE)
		correct(t, out, (struct range){ end, end + insn.size }, rule);
}

/*
 * After a switch of stacks the CFI may rightly describe the new one, as in a coroutine's yield.
 * Where it does not keep step with sp there, it is false from the switch on. It is true again once
 * sp is in place for a return that it describes, as in swapcontext.
 */
static void fit_to_switch(const struct tracer *t, const struct block *block, struct range *range)
{
	const struct deltac_rule entry = rule_at_entry(t->arch, block->rule->source);
	struct insn insn;

	range->start = block->range.start;
	if (block->flow != FLOW_RETURN || !cfas_equal(&block->rule->cfa, &entry.cfa))
		return;
	for (uint64_t at = block->range.start; at < block->range.end; at += insn.size) {
		function_decode(t->f, at, block->range.end, &insn);
		if (insn_writes(&insn, t->arch->sp))
			range->end = at + insn.size;
	}
}

static void list_corrections(struct tracer *t, correction_vec *out)
{
	for (uint32_t i = 0; i < t->blocks.len; i++) {
		const struct node *node = &t->nodes[i];
		struct frame frame = node->frame;
		const size_t first = out->len;
		struct insn insn;

		if (node->stage != SETTLED)
			continue;
		run_block(t, i, &frame, &insn, out);
		if (node->frame.has_switched && !node->frame.refutes_cfa && out->len > first)
			fit_to_switch(t, &t->blocks.at[i], &out->at[first].range);
		if (i + 1 == t->blocks.len && insn.flow == FLOW_NEXT)
			correct_stray_return(t, &frame, out);
	}
}

bool trace_function(const struct cfi_function *f, struct fp_losers losers,
		    correction_vec *corrections, bool *loses_fp)
{
	scoped(tracer_free) struct tracer t = { f, f->arch, losers, .nodes = NULL };

	*loses_fp = false;
	if (!blocks_find(f, &t.blocks))
		return false;
	if (t.blocks.len > MAX_BLOCKS)
		return true;
	t.nodes = calloc(t.blocks.len + 1, sizeof(*t.nodes));
	if (!t.nodes)
		return false;
	t.visits_left = VISITS_PER_BLOCK * (int64_t)(t.blocks.len + 1);
	trace_roots(&t);
	if (t.visits_left > 0)
		list_corrections(&t, corrections);
	*loses_fp = t.loses_fp;
	return !t.lacked_memory;
}
