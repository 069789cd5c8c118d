/*
 * Recognises code that is not an ordinary function: the entry of a process or thread, signal
 * trampolines, the return from clone, and stack probe loops.
 */
#include "base/bytes16.h"
#include "infer/analysis.h"

#define MAX_ROOT_INSTRUCTIONS 64
#define LOOK_AHEAD 4

static uint32_t id_of_kind(struct inference *in, enum deltac_kind kind)
{
	struct deltac_rule rule = rule_of_kind(kind, DELTAC_FROM_INFERENCE);

	return table_intern(in->table, &rule);
}

/* Only straight-line code is claimed: what it calls or jumps to gets rules of its own. */
bool claim_root(struct inference *in, uint64_t vaddr)
{
	uint32_t stop = id_of_kind(in, DELTAC_STOP);
	size_t first = in->runs.len;
	bool has_left = false, has_called = false;
	struct insn insn = { .flow = FLOW_NEXT };

	for (int i = 0; i < MAX_ROOT_INSTRUCTIONS && insn_falls_through(&insn); i++) {
		size_t at = gaps_index(&in->gaps, vaddr);
		enum return_verdict verdict = RETURN_DOES;

		if (at == NOT_IN_GAPS ||
		    (has_left && (marks_note(&in->marks, at).evidence == EVIDENCE_CALL ||
				  gaps_skip_padding(&in->gaps, vaddr) != vaddr)))
			break;
		gaps_decode(&in->gaps, vaddr, &insn);
		if (insn.flow == FLOW_RETURN || (insn.flow == FLOW_BRANCH && !has_left)) {
			has_left = false;
			break;
		}
		if (!claim(in, vaddr, &insn, stop))
			break;
		has_left |= insn.flow != FLOW_NEXT && (insn.flow != FLOW_JUMP || i);
		has_called |= insn_is_call(&insn);
		/* This is the thread's exit, and glibc puts the parent's code next. */
		if (has_called && insn.flow == FLOW_SYSCALL)
			break;
		vaddr += insn.size;
		if ((insn.flow == FLOW_CALL || insn.flow == FLOW_JUMP) &&
		    gaps_find(&in->gaps, insn.target) && (insn.flow == FLOW_CALL || has_left))
			verdict = analyse_function(in, insn.target, EVIDENCE_CALL);
		if (verdict == RETURN_NEVER || (insn.flow == FLOW_CALL && insn.target == vaddr))
			break;
	}
	if (!has_left)
		release_runs(in, first, BYTE_FREE);
	return has_left;
}

void find_signal_returns(struct inference *in)
{
	const struct code_pattern *pattern = in->arch->sigreturn;

	vec_each (gap, &in->gaps.list)
		for (struct range window = { 0 }; gap_next_window(&in->gaps, gap, &window);) {
			const uint8_t *code = gaps_bytes(&in->gaps, gap, window.start), *hit;
			size_t size = window.end - window.start;

			for (size_t at = 0; (hit = bytes16_find(code + at, size - at,
								pattern->bytes, pattern->size));) {
				uint64_t start = window.start + (hit - code);

				at = hit - code + pattern->size;
				if (start % in->arch->instruction_align == 0)
					in->lacked_memory |= !vec_push(&in->signal_returns, start);
			}
		}
}

void mark_signal_returns(struct inference *in, bool with_byte_before)
{
	unsigned int before = with_byte_before ? in->arch->instruction_align : 0;

	vec_each (start, &in->signal_returns) {
		const struct gap *gap = gaps_find(&in->gaps, *start);
		uint32_t signal = id_of_kind(in, DELTAC_SIGNAL);
		size_t first = gap_index(gap, *start);

		for (size_t at = first - MIN(before, *start - gap->start);
		     at < first + in->arch->sigreturn->size; at++)
			if (!marks_is_claimed(&in->marks, at))
				marks_reserve(&in->marks, at, at + 1, signal);
	}
}

/*
 * Is this the child's side of clone? A new thread sets fp to a constant, or pops what its
 * parent put on the new stack, or already has the rule `stop` from its CFI.
 */
static bool is_child(struct inference *in, uint64_t vaddr, const struct state *parent)
{
	struct state state = *parent;
	struct deltac_rule rule;
	struct insn insn;

	if (!gaps_find(&in->gaps, vaddr))
		return table_lookup(in->known, vaddr)->kind == DELTAC_STOP;
	for (int i = 0; i < LOOK_AHEAD; i++, vaddr += insn.size) {
		gaps_decode(&in->gaps, vaddr, &insn);
		if (insn.flow != FLOW_NEXT)
			break;
		state_apply(in->arch, &state, &insn);
		if (!state_rule(in->arch, &state, &rule) ||
		    (rule.fp.place == DELTAC_UNDEFINED &&
		     state.regs[in->arch->fp].kind == VALUE_CONSTANT))
			return true;
	}
	return false;
}

bool find_thread_start(struct inference *in, uint64_t after_call, const struct state *state,
		       struct thread_start *start)
{
	struct insn insn;

	*start = (struct thread_start){ .shared_end = after_call };
	for (int i = 0; i < LOOK_AHEAD; i++) {
		gaps_decode(&in->gaps, start->shared_end, &insn);
		start->shared_end += insn.size;
		if (insn.flow != FLOW_BRANCH && (insn.flow != FLOW_NEXT || !insn.sets_flags))
			return false;
		if (insn.flow != FLOW_BRANCH)
			continue;
		if (insn.condition != IF_EQUAL && insn.condition != IF_NOT_EQUAL) {
			start->failure = insn.target;
			continue;
		}
		start->child = insn.condition == IF_EQUAL ? insn.target : start->shared_end;
		start->parent = insn.condition == IF_EQUAL ? start->shared_end : insn.target;
		return is_child(in, start->child, state);
	}
	return false;
}

bool enter_probe_loop(struct inference *in, uint64_t vaddr, const struct insn *insn,
		      struct state *state)
{
	uint32_t sp = in->arch->sp;
	bool has_limit = false;
	struct insn next = *insn;

	for (uint64_t i = 0, at = vaddr; i < LOOK_AHEAD && next.flow == FLOW_NEXT; i++) {
		const struct effect *e = next.effects;

		gaps_decode(&in->gaps, at += next.size, &next);
		has_limit |= next.effect_count && e->operation == OP_COMPARE && e->base == sp &&
			     e->index < ARCH_REGISTERS && state->regs[e->index].kind == VALUE_STACK;
	}
	if (!has_limit || next.flow != FLOW_BRANCH || next.target != vaddr)
		return false;
	state->regs[sp] = UNKNOWN_VALUE;
	state->is_probing = true;
	return true;
}
