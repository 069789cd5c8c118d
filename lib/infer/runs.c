/*
 * Moves a path along a run: applies its instructions to the state, claims their bytes, and queues
 * the targets of its conditional branches. Inference spends most of its time here.
 */
#include "infer/analysis.h"
#include "infer/values.h"

/* Bounds memory: a queued path is hundreds of times as large as the branch that made it. */
#define MAX_WAITING_PATHS (1U << 15)

bool add_path(struct inference *in, path_vec *paths, uint64_t vaddr, uint64_t last_call_end,
	      const struct path *from)
{
	if (paths->len == MAX_WAITING_PATHS)
		return false;
	if (!vec_reserve(paths, 1)) {
		in->lacked_memory = true;
		return false;
	}
	path_init(&paths->at[paths->len++], vaddr, last_call_end, from);
	return true;
}

/* Is one of the bytes claimed, or does a known function begin after the first? */
static bool is_obstructed(const struct marks *marks, size_t at, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (marks_is_claimed(marks, at + i) ||
		    (i && marks_note(marks, at + i).evidence >= EVIDENCE_SYMBOL))
			return true;
	return false;
}

bool claim(struct inference *in, uint64_t vaddr, const struct insn *insn, uint32_t rule_id)
{
	struct run run = { vaddr, vaddr + insn->size, gaps_index(&in->gaps, vaddr), 1, insn->flow };

	if (run.at == NOT_IN_GAPS || insn->flow == FLOW_INVALID || rule_id >> CLAIM_RULE_BITS ||
	    in->budget-- < 0 || is_obstructed(&in->marks, run.at, insn->size))
		return false;
	marks_add_starts(&in->marks, run.at, 1);
	claim_run(in, &run, rule_id, false);
	return true;
}

void release_runs(struct inference *in, size_t first, enum byte_status status)
{
	while (in->runs.len > first) {
		const struct run *run = &in->runs.at[--in->runs.len];
		size_t from = run->at, to = from + (run->end - run->start);

		for (; in->runs.len > first && run[-1].end == run->start; in->runs.len--)
			from = (--run)->at;
		marks_set_status(&in->marks, from, to, status);
	}
}

/* False if what an instruction did shows that this attempt cannot give true rules. */
static bool events_are_acceptable(struct function *f, unsigned int events)
{
	f->progress.touched_caller |= events & STATE_TOUCHED_CALLER;
	f->needs_fp |= events & STATE_SP_VARIES && f->in->arch->link != ARCH_NO_REGISTER;
	return !(events & (STATE_STACK_SWITCHED | STATE_SAVED_CLOBBERED_LINK)) &&
	       !(events & STATE_USED_CALLEE_SAVED && f->evidence != EVIDENCE_CALL) &&
	       (!f->needs_fp || f->prefers_fp);
}

static NOINLINE uint32_t intern_rule(struct inference *in, const struct state *state,
				     uint32_t likely_id)
{
	struct deltac_rule rule;
	uint32_t id;

	if (!state_rule(in->arch, state, &rule))
		return RULE_NONE;
	if (rule_equal(&rule, table_rule(in->table, likely_id)))
		return likely_id;
	id = table_intern(in->table, &rule);
	return id >> CLAIM_RULE_BITS ? RULE_NONE : id;
}

void derive_rule(struct inference *in, struct path *path)
{
	uint64_t key = state_rule_key(in->arch, &path->state);
	struct keyed_rule *recent = &in->recent_rules[hash_to_bits(key, RECENT_RULE_BITS)];

	if (!key || recent->key != key)
		*recent = (struct keyed_rule){ key, intern_rule(in, &path->state, path->rule_id) };
	path->rule_id = recent->id;
	path->has_key = key;
}

/* Queues the taken side of a conditional branch. False if there is no room for it. */
static bool take_branch(struct inference *in, struct path *path, const struct insn *insn)
{
	struct path *taken;

	if (!add_path(in, &in->paths, insn->target, path->last_call_end, path))
		return false;
	taken = vec_last(&in->paths);
	if (path->state.has_compared && insn->condition != IF_OTHER) {
		if (state_after_branch(in->arch, &taken->state, insn->condition, true))
			derive_rule(in, taken);
		if (state_after_branch(in->arch, &path->state, insn->condition, false))
			derive_rule(in, path);
	}
	return true;
}

/*
 * Passes over a call if take_call in explore.c would only let the path go on: the callee is known
 * to return, and nothing suggests that another function follows. The rule must have a key, and the
 * byte at the return address no mark.
 */
static ALWAYS_INLINE bool pass_call(struct function *f, struct path *path, const struct insn *insn,
				    const uint8_t *after, size_t size, uint64_t next)
{
	struct inference *in = f->in;

	if (!is_known_to_return(in, insn->target) || insn->target == next || next % 16 == 0 ||
	    padding_size(in->arch, after, size) || !is_aligned_for_call(in->arch, &path->state) ||
	    call_may_change_rule(in->arch, &path->state))
		return false;
	f->progress.calls++;
	path->state.made_aligned_call = true;
	path->last_call_end = next;
	forget_caller_saved(in->arch, &path->state);
	return true;
}

/*
 * Moves past the instructions from `at` that cannot change the rule, which must have a key, and
 * that end before `clear_end`. Returns the index of the next, which it leaves in `insn`.
 */
static ALWAYS_INLINE size_t pass_quiet(struct function *f, struct path *path, struct insn *insn,
				       size_t at, size_t clear_end, size_t gap_end, uint64_t vaddr,
				       uint32_t *count)
{
	struct inference *in = f->in;
	const struct arch *arch = in->arch;
	const uint64_t watched = watched_registers(arch);
	const uint8_t *code = gaps_at(&in->gaps, at);
	uint64_t starts = 0;
	size_t done = 0;

	for (;; ++*count) {
		size_t end;

		decode_code(arch, code + done, gap_end - at - done, vaddr + done, insn);
		end = done + insn->size;
		if (end >= clear_end - at ||
		    !(insn->flow == FLOW_NEXT
			      ? state_apply_quietly(arch, &path->state, insn, watched)
			      : insn->flow == FLOW_CALL &&
					pass_call(f, path, insn, code + end, gap_end - at - end,
						  vaddr + end)))
			break;
		starts |= 1ULL << done;
		done = end;
	}
	marks_add_starts(&in->marks, at, starts);
	return at + done;
}

enum run_end follow_run(struct function *f, struct path *path, struct insn *insn)
{
	struct inference *in = f->in;
	const struct arch *arch = in->arch;
	const struct gap *gap = gaps_find(&in->gaps, path->vaddr);
	const size_t first = gap_index(gap, path->vaddr), gap_end = gap_index(gap, gap->end);
	const uint64_t to_vaddr = path->vaddr - first;
	const uint32_t run_rule = path->rule_id;
	struct state *state = &path->state;
	enum run_end result = RUN_FAILS;
	size_t at = first, end = first, clear_end = marks_clear_up_to(&in->marks, first, gap_end);
	uint32_t count = 0;

	if (run_rule == RULE_NONE || path->vaddr & (arch->instruction_align - 1))
		return RUN_FAILS;
	for (;; at = end) {
		bool is_last = false;
		unsigned int events;

		if (likely(path->has_key))
			end = at = pass_quiet(f, path, insn, at, clear_end, gap_end, at + to_vaddr,
					      &count);
		else
			decode_code(arch, gaps_at(&in->gaps, at), gap_end - at, at + to_vaddr,
				    insn);
		if (unlikely(lowers_sp_by_page(arch, insn)) &&
		    enter_probe_loop(in, at + to_vaddr, insn, state)) {
			derive_rule(in, path);
			if (path->rule_id != run_rule) {
				result = RUN_RULE_ENDS;
				break;
			}
		}
		if (insn->flow == FLOW_INVALID || count > in->budget)
			break;
		if (at + insn->size >= clear_end) {
			clear_end = marks_clear_up_to(&in->marks, at, gap_end);
			if (at + insn->size > clear_end &&
			    is_obstructed(&in->marks, at, insn->size))
				break;
			is_last = at + insn->size >= clear_end;
		}
		marks_add_starts(&in->marks, at, 1);
		end = at + insn->size;
		count++;
		events = state_apply(arch, state, insn);
		if (unlikely(state->is_probing))
			events = (events & ~STATE_SP_VARIES) | STATE_CHANGED;
		if ((events & ~STATE_CHANGED || f->needs_fp) && !events_are_acceptable(f, events))
			break;
		if (events & STATE_CHANGED || !path->has_key)
			derive_rule(in, path);
		if (insn->flow != FLOW_NEXT && insn->flow != FLOW_BRANCH) {
			result = RUN_TRANSFERS;
			break;
		}
		if (insn->flow == FLOW_BRANCH && !take_branch(in, path, insn)) {
			at = end;
			break;
		}
		if (is_last || path->rule_id != run_rule) {
			at = end;
			result = is_last ? RUN_MEETS_MARK : RUN_RULE_ENDS;
			break;
		}
	}
	in->budget -= count;
	path->vaddr = at + to_vaddr;
	claim_run(in,
		  &(struct run){ first + to_vaddr, end + to_vaddr, first, count,
				 at < end ? insn->flow : FLOW_NEXT },
		  run_rule, f->evidence < EVIDENCE_SYMBOL);
	return result;
}
