/*
 * Analyses one function. First come the paths that certainly belong to it: those that branches
 * and jumps reach from its entry. One inconsistency there fails the attempt.
 *
 * Then come speculative paths: the cases of its jump tables, the code after calls that may not
 * return, and holes, which are unclaimed bytes after one of its basic blocks that an
 * unresolved indirect jump may lead to. Each is explored, and undone if it does not fit.
 *
 * A failed attempt is repeated with the CFA based on fp, or on the assumption that one of the
 * calls does not return.
 */
#include "infer/analysis.h"

#define MAX_ATTEMPTS 8
#define MAX_DEPTH ((1U << CLAIM_DEPTH_BITS) - 1)
#define MAX_SPECULATION_DEPTH 24
#define MAX_HOLE_ROUNDS 4
#define MAX_FAILURES_IN_A_ROW 4

/* The heights of in->cases and in->after_calls at some moment. */
struct pending {
	size_t cases, after_calls;
};

static void try_pending(struct function *f, struct pending first, unsigned int nesting);
static bool try_speculative(struct function *f, const struct path *path, bool needs_proof,
			    unsigned int nesting);

static struct pending pending_now(const struct inference *in)
{
	return (struct pending){ in->cases.len, in->after_calls.len };
}

static void set_runs_status(struct inference *in, size_t first_run, enum byte_status status)
{
	for (const struct run *run = in->runs.at + first_run; run < in->runs.at + in->runs.len;
	     run++)
		marks_set_status(&in->marks, run->at, run->at + (run->end - run->start), status);
}

/*
 * Does the code claimed from `first_run` on lead into code that the function had claimed
 * earlier? The new code is made owned for a moment, to tell the two apart.
 */
static bool rejoins(const struct function *f, size_t first_run, size_t first_join)
{
	struct inference *in = f->in;
	bool found = false;

	if (in->joins.len == first_join)
		return false;
	set_runs_status(in, first_run, BYTE_OWNED);
	for (size_t i = first_join; i < in->joins.len && !found; i++)
		found = marks_status(&in->marks, gaps_index(&in->gaps, in->joins.at[i])) ==
			BYTE_ACTIVE;
	set_runs_status(in, first_run, BYTE_ACTIVE);
	return found;
}

/* Is the new code that begins with this run followed directly by older code of the function? */
static bool is_enclosed(const struct function *f, size_t first_run)
{
	struct inference *in = f->in;
	const struct run *runs = in->runs.at;
	size_t last = first_run, at;
	uint64_t next;

	while (last + 1 < in->runs.len && runs[last + 1].start == runs[last].end)
		last++;
	next = gaps_skip_padding(&in->gaps, runs[last].end);
	at = gaps_index(&in->gaps, next);
	if (at == NOT_IN_GAPS || marks_status(&in->marks, at) != BYTE_ACTIVE)
		return false;
	for (size_t i = first_run; i < in->runs.len; i++)
		if (next >= runs[i].start && next < runs[i].end && marks_is_start(&in->marks, at))
			return false;
	return marks_claim(&in->marks, at).depth == in->depth &&
	       runs[first_run].start - f->entry < MAX_FUNCTION_BYTES;
}

/*
 * In a threaded interpreter, the code at a label never returns but ends in another computed
 * goto. Such a path is accepted if it starts within the known extent of the function.
 */
static bool is_interpreter_case(const struct function *f, const struct path *path,
				const struct progress *before)
{
	return f->progress.unresolved_jumps > before->unresolved_jumps && path->vaddr > f->entry &&
	       path->vaddr < f->extent;
}

/* The start of the hole that follows a run and its padding, or 0 if there is none. */
static uint64_t hole_after(struct inference *in, const struct run *run)
{
	bool ends_block = run->last_flow != FLOW_NEXT && run->last_flow != FLOW_BRANCH;
	uint64_t hole = ends_block ? gaps_skip_padding(&in->gaps, run->end) : 0;
	size_t at = hole ? gaps_index(&in->gaps, hole) : NOT_IN_GAPS;

	if (at == NOT_IN_GAPS || marks_is_claimed(&in->marks, at))
		return 0;
	return marks_note(&in->marks, at).evidence < EVIDENCE_SYMBOL ? hole : 0;
}

static int64_t instructions_since(const struct inference *in, size_t first_run)
{
	int64_t count = 0;

	for (size_t i = first_run; i < in->runs.len; i++)
		count += in->runs.at[i].instructions;
	return count;
}

/*
 * Beyond the function's known extent, a label of a computed goto is accepted only if the hole
 * that follows its code can be accepted too.
 */
static bool precedes_case(struct function *f, const struct path *path, unsigned int nesting)
{
	struct path next = *path;

	next.vaddr = hole_after(f->in, vec_last(&f->in->runs));
	return next.vaddr && try_speculative(f, &next, true, nesting + 1);
}

/*
 * Explores a speculative path, and undoes it if it is inconsistent. With needs_proof
 * it must also show that it belongs to this function, and is not the start of the next.
 */
static bool try_speculative(struct function *f, const struct path *path, bool needs_proof,
			    unsigned int nesting)
{
	struct inference *in = f->in;
	const struct progress before = f->progress;
	const struct pending first = pending_now(in);
	size_t first_run = in->runs.len, first_join = in->joins.len,
	       unresolved_jumps = in->unresolved_jumps.len;
	bool is_sound = explore(f, path), ok = is_sound;

	if (ok && needs_proof && in->runs.len > first_run) {
		/* The proof may lie on a path that this one queued, so try those and look again. */
		for (int round = 0; round < 2; round++) {
			ok = f->progress.confirmations > before.confirmations ||
			     rejoins(f, first_run, first_join) ||
			     (!path->is_unlikely && is_enclosed(f, first_run)) ||
			     is_interpreter_case(f, path, &before);
			if (ok || round || nesting == MAX_SPECULATION_DEPTH)
				break;
			try_pending(f, first, nesting + 1);
		}
		if (!ok && f->progress.unresolved_jumps > before.unresolved_jumps &&
		    !path->last_call_end && nesting < MAX_SPECULATION_DEPTH)
			ok = precedes_case(f, path, nesting);
		in->budget -= instructions_since(in, first_run) / 4;
	}
	if (ok)
		return true;
	release_runs(in, first_run, BYTE_FREE);
	in->cases.len = MIN(in->cases.len, first.cases);
	in->after_calls.len = MIN(in->after_calls.len, first.after_calls);
	in->joins.len = first_join;
	in->unresolved_jumps.len = unresolved_jumps;
	f->progress = before;
	/* The code may be the function's own after all, and may hold its only return. */
	f->is_partial |= !is_sound && !path->is_unlikely;
	return false;
}

/* Tries the paths queued since `first`. A case that fails is assumed to lead to a return. */
static void try_pending(struct function *f, struct pending first, unsigned int nesting)
{
	struct inference *in = f->in;

	while (in->cases.len > first.cases || in->after_calls.len > first.after_calls) {
		bool is_case = in->cases.len > first.cases;
		path_vec *from = is_case ? &in->cases : &in->after_calls;
		struct path path;

		path_copy(&path, &from->at[--from->len]);
		if (!try_speculative(f, &path, !is_case, nesting) && is_case)
			f->progress.returns = true;
	}
}

/* Tries each hole as a target of each unresolved jump. True if that claimed more code. */
static bool fill_holes(struct function *f, struct pending first)
{
	struct inference *in = f->in;
	size_t count = in->runs.len;

	for (size_t i = f->first_run; i < count; i++)
		if (in->runs.at[i].start - f->entry < MAX_FUNCTION_BYTES)
			f->extent = MAX(f->extent, in->runs.at[i].start);
	for (size_t i = f->first_run; i < in->runs.len; i++) {
		uint64_t hole = hole_after(in, &in->runs.at[i]);

		if (!hole)
			continue;
		for (size_t j = f->first_unresolved_jump; j < in->unresolved_jumps.len; j++) {
			struct path path = in->unresolved_jumps.at[j];

			path.vaddr = hole;
			if (try_speculative(f, &path, true, 0))
				break;
		}
		try_pending(f, first, 0);
	}
	return in->runs.len > count;
}

/*
 * Consistent paths are not enough, since data or the middle of a function can pass by chance.
 * Unless a call leads here, the code itself must behave like a function.
 */
static bool is_convincing(const struct function *f)
{
	const struct progress *p = &f->progress;

	if (f->evidence == EVIDENCE_CALL || p->confirmations)
		return true;
	if (p->touched_caller && f->evidence < EVIDENCE_SYMBOL)
		return false;
	if (p->calls)
		return !p->unaligned_calls;
	return p->has_indirect_tail_call || (f->evidence == EVIDENCE_SYMBOL && !p->returns);
}

static bool attempt(struct function *f)
{
	struct inference *in = f->in;
	const struct pending first = pending_now(in);
	size_t first_join = in->joins.len;
	struct path path;
	bool ok;

	path_init(&path, f->entry, 0, &in->at_entry);
	path.state.uses_fp = f->prefers_fp;
	f->progress = (struct progress){ 0 };
	f->is_partial = false;
	f->extent = 0;
	ok = explore(f, &path);
	if (ok) {
		try_pending(f, first, 0);
		for (int round = 0;
		     round < MAX_HOLE_ROUNDS && in->unresolved_jumps.len > f->first_unresolved_jump;
		     round++)
			if (!fill_holes(f, first))
				break;
		f->suspect_call_end = f->failed_at = 0;
	}
	in->cases.len = first.cases;
	in->after_calls.len = first.after_calls;
	in->joins.len = first_join;
	in->unresolved_jumps.len = f->first_unresolved_jump;
	return ok && f->needs_fp == f->prefers_fp;
}

/* Does a call that the innermost analysis has claimed end at vaddr? */
static bool follows_own_call(struct inference *in, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(&in->gaps, vaddr - 1);

	for (uint64_t start = vaddr - 1; gap && start >= gap->start; start--) {
		size_t at = gap_index(gap, start);
		struct insn insn;

		if (marks_status(&in->marks, at) != BYTE_ACTIVE ||
		    marks_claim(&in->marks, at).depth != in->depth)
			break;
		if (marks_is_start(&in->marks, at)) {
			gaps_decode(&in->gaps, start, &insn);
			return insn_is_call(&insn) && start + insn.size == vaddr;
		}
	}
	return false;
}

/*
 * Returns the index of the byte after the call that most likely does not return, or NOT_IN_GAPS.
 * That is the call just before the place where paths disagreed, or else the last call on the
 * failing path.
 */
static size_t find_noreturn_suspect(const struct function *f)
{
	uint64_t end = follows_own_call(f->in, f->failed_at) ? f->failed_at : f->suspect_call_end;

	return end ? gaps_index(&f->in->gaps, end) : NOT_IN_GAPS;
}

static void assume_noreturn(struct marks *marks, size_t call_end, bool is_assumed)
{
	union note note = marks_note(marks, call_end);

	note.follows_noreturn = is_assumed;
	marks_set_note(marks, call_end, note);
}

static bool analyse(struct function *f)
{
	struct inference *in = f->in;
	size_t assumed[MAX_ATTEMPTS];
	size_t assumed_count = 0;
	bool ok;

	for (int attempts = 1; !(ok = attempt(f)) && attempts < MAX_ATTEMPTS; attempts++) {
		size_t suspect = find_noreturn_suspect(f);

		if (f->needs_fp && !f->prefers_fp) {
			f->prefers_fp = true;
		} else if (suspect != NOT_IN_GAPS &&
			   f->evidence + f->progress.confirmations + assumed_count > 0) {
			assume_noreturn(&in->marks, suspect, true);
			assumed[assumed_count++] = suspect;
		} else {
			break;
		}
		release_runs(in, f->first_run, BYTE_FREE);
	}
	/* Assuming that a call does not return hides code, so it needs other evidence too. */
	ok = ok && is_convincing(f) &&
	     (!assumed_count || f->progress.confirmations || f->evidence >= EVIDENCE_SYMBOL);
	f->is_partial |= assumed_count;
	while (assumed_count)
		assume_noreturn(&in->marks, assumed[--assumed_count], false);
	release_runs(in, f->first_run, ok ? BYTE_OWNED : BYTE_TRIED);
	return ok;
}

static enum return_verdict find_verdict(struct inference *in, uint64_t vaddr,
					enum evidence evidence)
{
	struct function f = {
		.in = in,
		.entry = vaddr,
		.evidence = evidence,
		.first_run = in->runs.len,
		.first_unresolved_jump = in->unresolved_jumps.len,
	};
	bool ok;

	in->depth++;
	/* Data, or code with another convention, fails at one guess after another. */
	ok = (in->frames.list.len && in->failures_in_a_row < MAX_FAILURES_IN_A_ROW &&
	      analyse_ordinary(&f)) ||
	     analyse(&f);
	in->failures_in_a_row = ok ? 0 : in->failures_in_a_row + 1;
	in->depth--;
	if (ok && evidence != EVIDENCE_CALL)
		list_entry(in, vaddr);
	if (ok && f.progress.returns)
		return RETURN_DOES;
	return ok && !f.is_partial ? RETURN_NEVER : RETURN_UNKNOWN;
}

enum return_verdict analyse_function(struct inference *in, uint64_t vaddr, enum evidence evidence)
{
	size_t at = gaps_index(&in->gaps, vaddr);
	union note note = marks_note(&in->marks, at);
	enum return_verdict verdict;

	if (evidence > note.evidence) {
		/* An analysis that failed is repeated if the evidence for its entry has grown. */
		if (note.verdict == RETURN_UNKNOWN)
			note.verdict = RETURN_UNTRIED;
		note.evidence = evidence;
		marks_set_note(&in->marks, at, note);
		/* A tail call may have made it part of another function already. */
		if (evidence >= EVIDENCE_SYMBOL)
			list_entry(in, vaddr);
	}
	if (note.verdict != RETURN_UNTRIED)
		return note.verdict;
	if (marks_is_claimed(&in->marks, at))
		return marks_status(&in->marks, at) == BYTE_OWNED ? RETURN_DOES : RETURN_UNKNOWN;
	if (in->only_notes_callees) {
		in->lacked_memory |= vaddr < in->swept_to && !vec_push(&in->deferred, vaddr);
		return RETURN_UNTRIED;
	}
	if (in->depth == MAX_DEPTH) {
		in->lacked_memory |= !vec_push(&in->deferred, vaddr);
		return RETURN_UNKNOWN;
	}
	verdict = find_verdict(in, vaddr, note.evidence);
	/* The analysis may have changed the rest of the note. */
	note = marks_note(&in->marks, at);
	note.verdict = verdict;
	marks_set_note(&in->marks, at, note);
	return verdict;
}
