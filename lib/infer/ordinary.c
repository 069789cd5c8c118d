/*
 * The short path for an ordinary function: one that saves registers, lowers sp by a constant, makes
 * calls, and undoes that before it returns. A path here has only the number of its frame
 * (frames.h), and most instructions are skimmed. At anything else the claims are undone, and
 * function.c takes over.
 *
 * A callee is analysed only if its verdict matters, which keeps the work in address order. It does
 * not matter where the code after the call returns or joins the rest with the right frame.
 */
#include "infer/analysis.h"

#define MAX_ATTEMPTS 4
#define MAX_DOUBTS 64
/* A jump without a frame that leads further than this, to an aligned address, is a tail call. */
#define MAX_LOCAL_JUMP 2048
/* A switch's bound and table are looked for in so many bytes before its jump. */
#define SWITCH_BYTES 48

enum outcome {
	GOES_ON,
	IS_CONFIRMED,	/* the path has returned, or has joined code that has the same rule */
	IS_UNCONFIRMED, /* it has ended otherwise, as at a trap */
	IS_NOT_ORDINARY,
};

struct walk {
	struct function *f;
	struct inference *in;
	uint64_t vaddr;
	uint32_t frame;
	bool had_frame;

	/* The path has gone on after calls that may not return. These are their callees. */
	bool is_in_doubt;
	bool needs_confirming; /* even if they all do */
	size_t doubts, first_run_in_doubt;
	uint64_t doubt_start, doubted[MAX_DOUBTS];
	uint64_t tail_callee; /* one that is yet to be analysed, or 0 */
};

static inline const struct plain_frame *frame_of(const struct walk *w)
{
	return &w->in->frames.list.at[w->frame];
}

static inline bool queue(struct walk *w, uint64_t target)
{
	return vec_push(&w->in->branches, (struct branch){ target, w->frame, w->had_frame });
}

static enum outcome leave(struct walk *w, enum return_verdict verdict)
{
	w->f->progress.returns |= verdict == RETURN_DOES || verdict == RETURN_UNKNOWN;
	return IS_CONFIRMED;
}

static enum outcome take_tail_call(struct walk *w, enum evidence evidence)
{
	enum return_verdict verdict;

	if (!frame_of(w)->may_leave)
		return IS_NOT_ORDINARY;
	verdict = verdict_on_callee(w->in, w->vaddr, evidence);
	if (verdict == RETURN_UNTRIED)
		w->tail_callee = w->vaddr;
	return leave(w, verdict);
}

/* The path runs into code that has its rule from a table or from another function. */
static NOINLINE enum outcome join_other(struct walk *w, const struct deltac_rule *rule)
{
	struct state *entry = &w->in->at_entry.state;

	return rule->kind == DELTAC_PLT || state_satisfies(w->in->arch, entry, rule)
		       ? take_tail_call(w, EVIDENCE_NONE)
		       : IS_NOT_ORDINARY;
}

/* A loop that lies wholly after a doubtful call confirms nothing. */
static NOINLINE bool joins_doubted_code(const struct walk *w)
{
	const struct inference *in = w->in;

	for (size_t i = w->first_run_in_doubt; i < in->runs.len; i++)
		if (w->vaddr >= in->runs.at[i].start && w->vaddr < in->runs.at[i].end)
			return i > w->first_run_in_doubt || w->vaddr >= w->doubt_start;
	return false;
}

/* Decides whether the path goes on at its address. */
static ALWAYS_INLINE enum outcome arrive(struct walk *w, bool by_jump)
{
	struct inference *in = w->in;
	const size_t at = gaps_index(&in->gaps, w->vaddr);
	union claim claim;

	if (at == NOT_IN_GAPS)
		return join_other(w, table_lookup(in->known, w->vaddr));
	if (!marks_is_claimed(&in->marks, at)) {
		const enum evidence evidence = marks_note(&in->marks, at).evidence;

		if (w->vaddr == w->f->entry)
			return GOES_ON;
		if (evidence >= EVIDENCE_SYMBOL)
			return take_tail_call(w, evidence);
		return by_jump && frame_of(w)->may_leave &&
				       (w->had_frame || (w->vaddr % 16 == 0 &&
							 w->vaddr - w->f->entry > MAX_LOCAL_JUMP))
			       ? take_tail_call(w, EVIDENCE_POINTER)
			       : GOES_ON;
	}
	if (!marks_is_start(&in->marks, at))
		return IS_NOT_ORDINARY;
	claim = marks_claim(&in->marks, at);
	if (marks_status(&in->marks, at) != BYTE_ACTIVE || claim.depth != in->depth)
		return join_other(w, table_rule(in->table, claim.rule_id));
	if (claim.rule_id != frame_of(w)->rule_id)
		return IS_NOT_ORDINARY;
	return w->is_in_doubt && joins_doubted_code(w) ? IS_UNCONFIRMED : IS_CONFIRMED;
}

/* Goes on after a call that may not return. A callee of 0 can tell nothing more. */
static enum outcome doubt(struct walk *w, uint64_t callee, uint64_t next)
{
	if (!w->is_in_doubt) {
		w->first_run_in_doubt = w->in->runs.len;
		w->doubt_start = next;
	}
	w->is_in_doubt = true;
	w->needs_confirming |= w->doubts >= MAX_DOUBTS;
	w->doubted[w->doubts % MAX_DOUBTS] = callee;
	w->doubts += callee != 0;
	return GOES_ON;
}

/* Is the code after a call, beyond any padding, clearly not this path's? */
static NOINLINE bool is_foreign(struct walk *w, const struct gap *gap, uint64_t resumes)
{
	const struct marks *marks = &w->in->marks;
	const size_t at = gap_index(gap, resumes);

	if (resumes == gap->end)
		return true;
	if (!marks_is_claimed(marks, at))
		return marks_note(marks, at).evidence >= EVIDENCE_SYMBOL;
	return marks_status(marks, at) != BYTE_ACTIVE ||
	       marks_claim(marks, at).rule_id != frame_of(w)->rule_id;
}

/* `callee` is 0 for an indirect call. is_marked says that a mark may lie at `next`. */
static ALWAYS_INLINE enum outcome resume_after_call(struct walk *w, const struct gap *gap,
						    uint64_t callee, enum return_verdict verdict,
						    uint64_t next, bool is_marked)
{
	struct inference *in = w->in;
	uint64_t resumes = next;

	if (!frame_of(w)->may_call || callee == next)
		return IS_NOT_ORDINARY;
	if (verdict == RETURN_NEVER || next == gap->end)
		return IS_UNCONFIRMED;
	if (in->arch->may_begin_padding[*gaps_bytes(&in->gaps, gap, next)])
		resumes = gap_skip_padding(&in->gaps, gap, next);
	if ((resumes != next || is_marked) && is_foreign(w, gap, resumes))
		return IS_UNCONFIRMED;
	w->needs_confirming |= resumes != next || (verdict != RETURN_DOES && !callee);
	return verdict == RETURN_DOES && resumes == next ? GOES_ON : doubt(w, callee, next);
}

static ALWAYS_INLINE enum outcome take_call(struct walk *w, const struct gap *gap, uint64_t callee,
					    uint64_t next, bool is_marked)
{
	struct inference *in = w->in;
	uint64_t verdict = *callee_slot(in, callee) ^ callee_entry(callee, 0);

	if (verdict > RETURN_UNKNOWN) {
		if (!gaps_find(&in->gaps, callee) && !image_code_at(in->image, callee))
			return IS_NOT_ORDINARY;
		verdict = look_up_callee(in, callee);
	}
	return resume_after_call(w, gap, callee, verdict, next, is_marked);
}

/* What a jump or call through memory at a fixed address leads to. */
static struct value fixed_destination(const struct insn *insn)
{
	return insn->effect_count && effect_is_based_on(insn->effects, REG_ZERO)
		       ? value_of(VALUE_FETCHED, insn->effects->number)
		       : UNKNOWN_VALUE;
}

/*
 * Finds where an indirect jump leads, by applying the instructions before it to a whole state. They
 * lie in the last run, which has just been claimed.
 */
static NOINLINE enum outcome take_indirect_jump(struct walk *w, const struct gap *gap,
						const struct insn *jump)
{
	struct inference *in = w->in;
	const struct run *run = vec_last(&in->runs);
	const uint64_t end = w->vaddr - jump->size;
	scoped_free u64_vec targets = { 0 };
	struct value destination;
	struct state state;
	struct insn insn;
	uint64_t at = end - MIN(end - run->start, SWITCH_BYTES);

	frames_expand(in, w->frame, &state);
	while (!marks_is_start(&in->marks, gap_index(gap, at)))
		at++;
	for (; at < end; at += insn.size) {
		gaps_decode(&in->gaps, at, &insn);
		state_apply(in->arch, &state, &insn);
		if (insn_is_call(&insn))
			state_after_call(in->arch, &state);
		else if (insn.flow == FLOW_BRANCH)
			state_after_branch(in->arch, &state, insn.condition, false);
	}
	destination = state_destination(&state, jump);
	if (destination.kind == VALUE_TABLE) {
		if (!read_jump_table(in, &state.table, destination.number, &targets))
			return IS_NOT_ORDINARY;
		vec_each (target, &targets)
			if (!queue(w, *target))
				return IS_NOT_ORDINARY;
		/* A switch may lie in any function, so it settles no doubt. */
		return IS_UNCONFIRMED;
	}
	/* Without a frame that was taken down, a jump through a register may be a switch too. */
	if (destination.kind == VALUE_FETCHED && frame_of(w)->may_leave)
		return leave(w, verdict_on_pointer(in, destination));
	if (!frame_of(w)->may_leave ||
	    !(w->had_frame || (jump->effect_count && jump->effects->index == REG_ZERO)))
		return IS_NOT_ORDINARY;
	return leave(w, RETURN_UNKNOWN);
}

/* For an instruction that does not fall through. The path is past it, and it has been claimed. */
static ALWAYS_INLINE enum outcome transfer(struct walk *w, const struct gap *gap,
					   const struct insn *insn)
{
	switch (insn->flow) {
	case FLOW_JUMP:
		w->vaddr = insn->target;
		return arrive(w, true);
	case FLOW_RETURN:
		return frame_of(w)->may_leave && is_plain_return(w->in->arch, insn)
			       ? leave(w, RETURN_DOES)
			       : IS_NOT_ORDINARY;
	case FLOW_JUMP_INDIRECT:
		return take_indirect_jump(w, gap, insn);
	default:
		return insn->flow == FLOW_TRAP ? IS_UNCONFIRMED : IS_NOT_ORDINARY;
	}
}

/* Skims up to `limit`, and takes the branches and calls on the way. Moves *at past what is code. */
static ALWAYS_INLINE enum outcome skim_run(struct walk *w, const struct gap *gap, size_t *at,
					   size_t limit)
{
	struct inference *in = w->in;
	const uint64_t vaddr = gap->start + (*at - gap->at);
	enum outcome outcome = GOES_ON;
	struct skim found;
	size_t size =
		skim(in->arch, gaps_at(&in->gaps, *at), limit - *at, frame_of(w)->filter, &found);

	if (!size)
		return GOES_ON;
	if (!vec_reserve(&in->branches, found.count))
		return IS_NOT_ORDINARY;
	for (const struct skimmed_transfer *t = found.transfers; t < found.transfers + found.count;
	     t++) {
		const uint64_t next = vaddr + t->end;

		if (t->kind != SKIMMED_CALL) {
			in->branches.at[in->branches.len++] =
				(struct branch){ skimmed_target(t, vaddr), w->frame, w->had_frame };
			continue;
		}
		outcome = take_call(w, gap, skimmed_target(t, vaddr), next, *at + t->end == limit);
		if (outcome != GOES_ON) {
			size = t->end;
			break;
		}
	}
	marks_add_starts(&in->marks, *at, found.starts & UINT64_MAX >> (64 - size));
	*at += size;
	return outcome;
}

/*
 * Claims the bytes from the path's address up to `at`, and moves the path there. Code that builds a
 * frame and takes it down does not pass by chance, so it is no guess.
 */
static ALWAYS_INLINE void end_run(struct walk *w, const struct gap *gap, size_t at)
{
	const size_t first = gap_index(gap, w->vaddr), size = at - first;

	claim_run(w->in, &(struct run){ w->vaddr, w->vaddr + size, first, size != 0, FLOW_NEXT },
		  frame_of(w)->rule_id, w->f->evidence < EVIDENCE_SYMBOL && !w->had_frame);
	w->in->budget -= (int64_t)size / 4 + 1;
	w->vaddr += size;
}

/* The instruction before `at` has led to this frame. */
static ALWAYS_INLINE void enter_frame(struct walk *w, const struct gap *gap, size_t at,
				      uint32_t frame)
{
	if (w->in->frames.list.at[frame].rule_id != frame_of(w)->rule_id) {
		end_run(w, gap, at);
		w->had_frame = true;
	}
	w->frame = frame;
}

/* Takes the instructions up to `limit` whose transitions are remembered, as most prologues' are. */
static ALWAYS_INLINE void recall_run(struct walk *w, const struct gap *gap, size_t *at,
				     size_t limit)
{
	struct inference *in = w->in;
	const struct transition *step;

	while ((step = frames_recall(&in->frames, w->frame, gaps_at(&in->gaps, *at))) &&
	       *at + step->size <= limit) {
		marks_add_starts(&in->marks, *at, 1);
		*at += step->size;
		enter_frame(w, gap, *at, step->to);
	}
}

/* Takes the instruction that ends at `at`, and falls through. */
static ALWAYS_INLINE enum outcome take_instruction(struct walk *w, const struct gap *gap, size_t at,
						   const struct insn *insn)
{
	struct inference *in = w->in;
	const uint64_t next = gap->start + (at - gap->at);
	uint32_t frame;

	if (insn->flow == FLOW_BRANCH)
		return queue(w, insn->target) ? GOES_ON : IS_NOT_ORDINARY;
	if (insn->flow == FLOW_CALL)
		return take_call(w, gap, insn->target, next, true);
	if (insn->flow == FLOW_CALL_INDIRECT)
		return resume_after_call(w, gap, 0, verdict_on_pointer(in, fixed_destination(insn)),
					 next, marks_ahead(&in->marks, at) & 1);
	/* Another function may begin here, after a call that has not returned. */
	w->needs_confirming |= insn->is_landing && w->had_frame;
	if (!insn_meets_filter(insn, frame_of(w)->filter))
		return GOES_ON;
	frame = frames_step(in, w->frame, gaps_at(&in->gaps, at - insn->size), insn);
	if (frame == NO_FRAME)
		return IS_NOT_ORDINARY;
	enter_frame(w, gap, at, frame);
	return GOES_ON;
}

/* Follows the path from an unclaimed address, up to a transfer, a mark or the end of its gap. */
static enum outcome follow(struct walk *w)
{
	struct inference *in = w->in;
	const struct gap *gap = gaps_find(&in->gaps, w->vaddr);
	const size_t gap_end = gap_index(gap, gap->end), most = in->arch->max_instruction_bytes;
	enum outcome outcome =
		w->vaddr & (in->arch->instruction_align - 1) ? IS_NOT_ORDINARY : GOES_ON;
	/* The limit is a mark, or only the end of what one look at the marks shows. */
	size_t at = gap_index(gap, w->vaddr), limit = marks_clear_up_to(&in->marks, at, gap_end);
	struct insn insn;

	while (outcome == GOES_ON) {
		const size_t before = at;

		recall_run(w, gap, &at, limit);
		outcome = skim_run(w, gap, &at, limit);
		if (outcome == GOES_ON && (at == before || limit - at >= most) &&
		    (at == before ||
		     !frames_recall(&in->frames, w->frame, gaps_at(&in->gaps, at)))) {
			decode_code(in->arch, gaps_at(&in->gaps, at), gap_end - at,
				    gap->start + (at - gap->at), &insn);
			if (insn.flow == FLOW_INVALID || at + insn.size > limit) {
				outcome = IS_NOT_ORDINARY;
				break;
			}
			marks_add_starts(&in->marks, at, 1);
			at += insn.size;
			if (!insn_falls_through(&insn) || insn.flow == FLOW_SYSCALL) {
				end_run(w, gap, at);
				return transfer(w, gap, &insn);
			}
			outcome = take_instruction(w, gap, at, &insn);
		}
		if (at == limit && (at == gap_end || marks_ahead(&in->marks, at) & 1))
			break;
		if (limit - at < SKIM_MAX_BYTES / 2)
			limit = marks_clear_up_to(&in->marks, at, gap_end);
	}
	end_run(w, gap, at);
	return outcome == GOES_ON ? arrive(w, false) : outcome;
}

enum attempt {
	SUCCEEDS,
	MAY_SUCCEED, /* a callee has turned out not to return */
	FAILS,
};

/* Analyses the doubted callees of a path that is not confirmed. */
static enum attempt settle_doubts(struct walk *w)
{
	enum attempt result = w->needs_confirming ? FAILS : SUCCEEDS;

	w->in->only_notes_callees = false;
	for (size_t i = 0; i < MIN(w->doubts, MAX_DOUBTS) && result != MAY_SUCCEED; i++) {
		const enum return_verdict verdict = look_up_callee(w->in, w->doubted[i]);

		if (verdict != RETURN_DOES)
			result = verdict == RETURN_NEVER ? MAY_SUCCEED : FAILS;
	}
	w->in->only_notes_callees = true;
	return result;
}

static enum attempt follow_all(struct walk *w, size_t first_branch)
{
	struct inference *in = w->in;
	enum attempt result = SUCCEEDS;

	while (in->branches.len > first_branch && result == SUCCEEDS) {
		const struct branch *branch = &in->branches.at[--in->branches.len];
		enum outcome outcome;

		w->vaddr = branch->target;
		w->frame = branch->frame;
		w->had_frame = branch->had_frame;
		w->doubts = w->is_in_doubt = w->needs_confirming = 0;
		for (outcome = arrive(w, false); outcome == GOES_ON && in->budget >= 0;)
			outcome = follow(w);
		w->needs_confirming |= outcome != IS_UNCONFIRMED;
		if (outcome != IS_CONFIRMED)
			result = settle_doubts(w);
	}
	return result;
}

static enum attempt attempt(struct function *f)
{
	struct inference *in = f->in;
	const size_t first_branch = in->branches.len;
	enum attempt result;
	struct walk w;

	w.f = f;
	w.in = in;
	w.tail_callee = w.frame = w.had_frame = 0;
	f->progress = (struct progress){ 0 };
	in->only_notes_callees = true;
	result = queue(&w, f->entry) ? follow_all(&w, first_branch) : FAILS;
	in->only_notes_callees = false;
	in->branches.len = first_branch;
	if (result == SUCCEEDS && !f->progress.returns && w.tail_callee &&
	    verdict_on_callee(in, w.tail_callee, EVIDENCE_POINTER) == RETURN_DOES)
		leave(&w, RETURN_DOES);
	return result == SUCCEEDS && !f->progress.returns ? FAILS : result;
}

bool analyse_ordinary(struct function *f)
{
	enum attempt result = MAY_SUCCEED;

	for (int i = 0; i < MAX_ATTEMPTS && result == MAY_SUCCEED; i++) {
		result = attempt(f);
		release_runs(f->in, f->first_run, result == SUCCEEDS ? BYTE_OWNED : BYTE_FREE);
	}
	return result == SUCCEEDS;
}
