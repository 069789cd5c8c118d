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
#define MAX_DEPTH ((1U << MARK_DEPTH_BITS) - 1)
#define MAX_SPECULATION_DEPTH 24
#define MAX_HOLE_ROUNDS 4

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

/*
 * Does the code claimed from `first_step` on lead into code that the function had claimed
 * earlier? is_start is cleared in the new code for a moment, to tell the two apart.
 */
static bool rejoins(const struct function *f, size_t first_step, size_t first_join)
{
	const struct inference *in = f->in;
	bool found = false;

	for (size_t i = first_step; i < in->steps.len; i++)
		in->steps.at[i].mark->is_start = false;
	for (size_t i = first_join; i < in->joins.len && !found; i++)
		found = in->joins.at[i]->is_start;
	for (size_t i = first_step; i < in->steps.len; i++)
		in->steps.at[i].mark->is_start = true;
	return found;
}

/* Is the new code that begins at this step followed directly by older code of the function? */
static bool is_enclosed(const struct function *f, size_t first_step)
{
	struct inference *in = f->in;
	size_t last = first_step;
	const struct mark *mark;

	while (last + 1 < in->steps.len &&
	       in->steps.at[last + 1].vaddr == in->steps.at[last].vaddr + in->steps.at[last].size)
		last++;
	mark = gaps_mark(&in->gaps, gaps_skip_padding(&in->gaps, in->steps.at[last].vaddr +
									 in->steps.at[last].size));
	for (size_t i = first_step; i < in->steps.len; i++)
		if (in->steps.at[i].mark == mark)
			return false;
	return mark && mark->status == BYTE_ACTIVE && mark->depth == in->depth &&
	       in->steps.at[first_step].vaddr - f->entry < MAX_FUNCTION_BYTES;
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

/* The start of the hole that follows a step and its padding, or 0 if there is none. */
static uint64_t hole_after(struct inference *in, const struct step *step)
{
	uint64_t hole =
		step->ends_block ? gaps_skip_padding(&in->gaps, step->vaddr + step->size) : 0;
	const struct mark *mark = hole ? gaps_mark(&in->gaps, hole) : NULL;

	return mark && mark->status < BYTE_ACTIVE && mark->evidence < EVIDENCE_SYMBOL ? hole : 0;
}

/*
 * Beyond the function's known extent, a label of a computed goto is accepted only if the hole
 * that follows its code can be accepted too.
 */
static bool precedes_case(struct function *f, const struct path *path, unsigned int nesting)
{
	struct path next = *path;

	next.vaddr = hole_after(f->in, vec_last(&f->in->steps));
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
	size_t first_step = in->steps.len, first_join = in->joins.len,
	       unresolved_jumps = in->unresolved_jumps.len;
	bool is_sound = explore(f, path), ok = is_sound;

	if (ok && needs_proof && in->steps.len > first_step) {
		/* The proof may lie on a path that this one queued, so try those and look again. */
		for (int round = 0; round < 2; round++) {
			ok = f->progress.confirmations > before.confirmations ||
			     rejoins(f, first_step, first_join) ||
			     (!path->is_unlikely && is_enclosed(f, first_step)) ||
			     is_interpreter_case(f, path, &before);
			if (ok || round || nesting == MAX_SPECULATION_DEPTH)
				break;
			try_pending(f, first, nesting + 1);
		}
		if (!ok && f->progress.unresolved_jumps > before.unresolved_jumps &&
		    !path->last_call_end && nesting < MAX_SPECULATION_DEPTH)
			ok = precedes_case(f, path, nesting);
		in->budget -= (int64_t)(in->steps.len - first_step) / 4;
	}
	if (ok)
		return true;
	release_steps(in, first_step, BYTE_FREE);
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
		struct path path = from->at[--from->len];

		if (!try_speculative(f, &path, !is_case, nesting) && is_case)
			f->progress.returns = true;
	}
}

/* Tries each hole as a target of each unresolved jump. True if that claimed more code. */
static bool fill_holes(struct function *f, struct pending first)
{
	struct inference *in = f->in;
	size_t count = in->steps.len;

	for (size_t i = f->first_step; i < count; i++)
		if (in->steps.at[i].vaddr - f->entry < MAX_FUNCTION_BYTES)
			f->extent = MAX(f->extent, in->steps.at[i].vaddr);
	for (size_t i = f->first_step; i < in->steps.len; i++) {
		uint64_t hole = hole_after(in, &in->steps.at[i]);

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
	return in->steps.len > count;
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
	struct path path = { .vaddr = f->entry };
	bool ok;

	state_at_entry(in->arch, &path.state);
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

/*
 * Returns the mark after the call that most likely does not return, or NULL. That is the call
 * just before the place where paths disagreed, or else the last call on the failing path.
 */
static struct mark *find_noreturn_suspect(const struct function *f)
{
	struct inference *in = f->in;
	uint64_t end = f->suspect_call_end;

	for (size_t i = f->first_step; i < in->steps.len; i++)
		if (in->steps.at[i].is_call &&
		    in->steps.at[i].vaddr + in->steps.at[i].size == f->failed_at)
			end = f->failed_at;
	return end ? gaps_mark(&in->gaps, end) : NULL;
}

static bool analyse(struct function *f)
{
	struct inference *in = f->in;
	struct mark *assumed[MAX_ATTEMPTS];
	size_t assumed_count = 0;
	bool ok;

	for (int attempts = 1; !(ok = attempt(f)) && attempts < MAX_ATTEMPTS; attempts++) {
		struct mark *suspect = find_noreturn_suspect(f);

		if (f->needs_fp && !f->prefers_fp) {
			f->prefers_fp = true;
		} else if (suspect && f->evidence + f->progress.confirmations + assumed_count > 0) {
			suspect->follows_noreturn = true;
			assumed[assumed_count++] = suspect;
		} else {
			break;
		}
		release_steps(in, f->first_step, BYTE_FREE);
	}
	/* Assuming that a call does not return hides code, so it needs other evidence too. */
	ok = ok && is_convincing(f) &&
	     (!assumed_count || f->progress.confirmations || f->evidence >= EVIDENCE_SYMBOL);
	f->is_partial |= assumed_count;
	while (assumed_count)
		assumed[--assumed_count]->follows_noreturn = false;
	release_steps(in, f->first_step, ok ? BYTE_OWNED : BYTE_TRIED);
	return ok;
}

enum return_verdict analyse_function(struct inference *in, uint64_t vaddr, enum evidence evidence)
{
	struct mark *mark = gaps_mark(&in->gaps, vaddr);
	struct function f = {
		.in = in,
		.entry = vaddr,
		.first_step = in->steps.len,
		.first_unresolved_jump = in->unresolved_jumps.len,
	};

	/* An analysis that failed is repeated if the evidence for its entry has grown. */
	if (mark->verdict == RETURN_UNKNOWN && evidence > mark->evidence)
		mark->verdict = RETURN_UNTRIED;
	f.evidence = mark->evidence = MAX(mark->evidence, evidence);
	if (mark->verdict != RETURN_UNTRIED)
		return mark->verdict;
	if (mark->status >= BYTE_ACTIVE)
		return mark->status == BYTE_OWNED ? RETURN_DOES : RETURN_UNKNOWN;
	if (in->depth == MAX_DEPTH) {
		in->lacked_memory |= !vec_push(&in->deferred, vaddr);
		return RETURN_UNKNOWN;
	}
	in->depth++;
	if (!analyse(&f))
		mark->verdict = RETURN_UNKNOWN;
	else if (f.progress.returns)
		mark->verdict = RETURN_DOES;
	else
		mark->verdict = f.is_partial ? RETURN_UNKNOWN : RETURN_NEVER;
	in->depth--;
	return mark->verdict;
}
