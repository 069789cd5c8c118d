/*
 * One function. What its entry surely leads to is explored first, and must be
 * sound throughout. Then come the places that may or may not be its own: the
 * cases of its jump tables, the code after calls that might not return, and
 * holes that an unresolved jump might lead to. Each is tried, and taken back if
 * it does not fit.
 */
#include "infer/analysis.h"

#define MAX_ATTEMPTS 8
#define MAX_DEPTH ((1U << MARK_DEPTH_BITS) - 1)
#define MAX_NESTED_DOUBTS 24
#define MAX_HOLE_ROUNDS 4

struct pending {
	size_t cases, doubts;
};

static void settle_pending(struct function *f, struct pending first, unsigned int nesting);
static bool try_extension(struct function *f, const struct path *path, bool needs_proof,
			  unsigned int nesting);

static struct pending pending_now(const struct inference *in)
{
	return (struct pending){ in->cases.len, in->doubts.len };
}

/* Does the code from `first_step` on lead into code that was the function's before? */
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

/* A label of a computed goto leads only to the next such jump. */
static bool is_interpreter_case(const struct function *f, const struct path *path,
				const struct progress *before)
{
	return f->progress.open_jumps > before->open_jumps && path->vaddr > f->entry &&
	       path->vaddr < f->extent;
}

/* The start of the unexplained code that follows a step which ends a block; or 0. */
static uint64_t hole_after(struct inference *in, const struct step *step)
{
	uint64_t hole =
		step->ends_block ? gaps_skip_padding(&in->gaps, step->vaddr + step->size) : 0;
	const struct mark *mark = hole ? gaps_mark(&in->gaps, hole) : NULL;

	return mark && mark->status < BYTE_ACTIVE && mark->evidence < EVIDENCE_SYMBOL ? hole : 0;
}

/* Past the function's known end, such a label is borne out by one that follows it. */
static bool precedes_case(struct function *f, const struct path *path, unsigned int nesting)
{
	struct path next = *path;

	next.vaddr = hole_after(f->in, vec_last(&f->in->steps));
	return next.vaddr && try_extension(f, &next, true, nesting + 1);
}

static bool try_extension(struct function *f, const struct path *path, bool needs_proof,
			  unsigned int nesting)
{
	struct inference *in = f->in;
	const struct progress before = f->progress;
	const struct pending first = pending_now(in);
	size_t first_step = in->steps.len, first_join = in->joins.len,
	       open_jumps = in->open_jumps.len;
	bool is_sound = explore(f, path), ok = is_sound;

	if (ok && needs_proof && in->steps.len > first_step) {
		/* Its proof may lie beyond more doubts. */
		for (int round = 0; round < 2; round++) {
			ok = f->progress.confirmations > before.confirmations ||
			     rejoins(f, first_step, first_join) ||
			     (!path->is_unlikely && is_enclosed(f, first_step)) ||
			     is_interpreter_case(f, path, &before);
			if (ok || round || nesting == MAX_NESTED_DOUBTS)
				break;
			settle_pending(f, first, nesting + 1);
		}
		if (!ok && f->progress.open_jumps > before.open_jumps && !path->last_call_end &&
		    nesting < MAX_NESTED_DOUBTS)
			ok = precedes_case(f, path, nesting);
		in->budget -= (int64_t)(in->steps.len - first_step) / 4;
	}
	if (ok)
		return true;
	release_steps(in, first_step, BYTE_FREE);
	in->cases.len = MIN(in->cases.len, first.cases);
	in->doubts.len = MIN(in->doubts.len, first.doubts);
	in->joins.len = first_join;
	in->open_jumps.len = open_jumps;
	f->progress = before;
	/* It may still be the function's own code, and lead to a return. */
	f->is_partial |= !is_sound && !path->is_unlikely;
	return false;
}

static void settle_pending(struct function *f, struct pending first, unsigned int nesting)
{
	struct inference *in = f->in;

	while (in->cases.len > first.cases || in->doubts.len > first.doubts) {
		bool is_case = in->cases.len > first.cases;
		path_vec *from = is_case ? &in->cases : &in->doubts;
		struct path path = from->at[--from->len];

		if (!try_extension(f, &path, !is_case, nesting) && is_case)
			f->progress.returns = true;
	}
}

/* Tries the state of each unresolved jump on the code that follows the function's blocks. */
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
		for (size_t j = f->first_open_jump; j < in->open_jumps.len; j++) {
			struct path path = in->open_jumps.at[j];

			path.vaddr = hole;
			if (try_extension(f, &path, true, 0))
				break;
		}
		settle_pending(f, first, 0);
	}
	return in->steps.len > count;
}

/* The less speaks for its entry, the more its own code has to. */
static bool is_convincing(const struct function *f)
{
	const struct progress *p = &f->progress;

	if (f->evidence == EVIDENCE_CALL || p->confirmations)
		return true;
	if (p->looked_out && f->evidence < EVIDENCE_SYMBOL)
		return false;
	if (p->calls)
		return !p->unaligned_calls;
	return p->has_open_tail || (f->evidence == EVIDENCE_SYMBOL && !p->returns);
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
		settle_pending(f, first, 0);
		for (int round = 0;
		     round < MAX_HOLE_ROUNDS && in->open_jumps.len > f->first_open_jump; round++)
			if (!fill_holes(f, first))
				break;
		f->blamed_call_end = f->failed_at = 0;
	}
	in->cases.len = first.cases;
	in->doubts.len = first.doubts;
	in->joins.len = first_join;
	in->open_jumps.len = f->first_open_jump;
	return ok && f->needs_fp == f->prefers_fp;
}

/* A disagreement just after a call, or else on a path through one, suggests that it never returns.
 */
static struct mark *find_culprit(const struct function *f)
{
	struct inference *in = f->in;
	uint64_t end = f->blamed_call_end;

	for (size_t i = f->first_step; i < in->steps.len; i++)
		if (in->steps.at[i].is_call &&
		    in->steps.at[i].vaddr + in->steps.at[i].size == f->failed_at)
			end = f->failed_at;
	return end ? gaps_mark(&in->gaps, end) : NULL;
}

static bool analyse(struct function *f)
{
	struct inference *in = f->in;
	struct mark *cuts[MAX_ATTEMPTS];
	size_t cut_count = 0;
	bool ok;

	for (int attempts = 1; !(ok = attempt(f)) && attempts < MAX_ATTEMPTS; attempts++) {
		struct mark *culprit = find_culprit(f);

		if (f->needs_fp && !f->prefers_fp) {
			f->prefers_fp = true;
		} else if (culprit && f->evidence + f->progress.confirmations + cut_count > 0) {
			culprit->is_cut = true;
			cuts[cut_count++] = culprit;
		} else {
			break;
		}
		release_steps(in, f->first_step, BYTE_FREE);
	}
	/* A cut is a guess, so then the entry alone is not enough to go by. */
	ok = ok && is_convincing(f) &&
	     (!cut_count || f->progress.confirmations || f->evidence >= EVIDENCE_SYMBOL);
	f->is_partial |= cut_count;
	while (cut_count)
		cuts[--cut_count]->is_cut = false;
	release_steps(in, f->first_step, ok ? BYTE_OWNED : BYTE_TRIED);
	return ok;
}

enum verdict_on_return analyse_function(struct inference *in, uint64_t vaddr,
					enum evidence evidence)
{
	struct mark *mark = gaps_mark(&in->gaps, vaddr);
	struct function f = {
		.in = in,
		.entry = vaddr,
		.first_step = in->steps.len,
		.first_open_jump = in->open_jumps.len,
	};

	/* What failed on weaker evidence gets another chance. */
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
