/*
 * Follows the control flow of a function, visiting each instruction once. The first path to
 * reach an instruction gives it its rule. A later path ends there, and fails unless that rule
 * is also true in its own state. A path's state is what is known there of the registers and the
 * stack (state.h); it is balanced when sp and the return address are as they were at the entry.
 */
#include "infer/analysis.h"

#define LAZY_BINDING_BYTES 16 /* what a PLT pushes for the dynamic linker */

/* What an instruction means for the path that has reached it. */
enum result {
	GO_ON,
	PATH_ENDS, /* without contradiction: it returns, traps or joins code that has a rule */
	FAILS,	   /* it contradicts what is known, so the rules of this attempt are dropped */
};

/*
 * May the function return or make a tail call in this state? A function with a direct caller
 * may have a private calling convention; any other must have restored the callee-saved
 * registers.
 */
static bool may_leave(const struct function *f, const struct state *state)
{
	return state_is_balanced(f->in->arch, state) &&
	       (f->evidence == EVIDENCE_CALL || state_keeps_convention(f->in->arch, state));
}

/* Ends the path at a return or a tail call. */
static enum result leave(struct function *f, const struct state *state, bool returns)
{
	if (!may_leave(f, state))
		return FAILS;
	f->progress.confirmations++;
	f->progress.returns |= returns;
	return PATH_ENDS;
}

/* Does a function that is called through the PLT or the GOT return? */
static enum return_verdict verdict_on_import(struct inference *in, struct import import)
{
	if (import.kind == IMPORT_NEVER_RETURNS)
		return RETURN_NEVER;
	if (import.defined_at && gaps_find(&in->gaps, import.defined_at))
		return analyse_function(in, import.defined_at, EVIDENCE_SYMBOL);
	return import.kind == IMPORT_MAY_NOT_RETURN ? RETURN_UNKNOWN : RETURN_DOES;
}

enum return_verdict verdict_on_callee(struct inference *in, uint64_t vaddr, enum evidence evidence)
{
	size_t at = gaps_index(&in->gaps, vaddr);
	enum return_verdict verdict = RETURN_DOES;
	union note note = { 0 };
	struct import import;

	if (at != NOT_IN_GAPS) {
		verdict = analyse_function(in, vaddr, evidence);
		note = marks_note(&in->marks, at);
	} else {
		note_lead(in, vaddr);
	}
	if (note.is_no_stub || !in->imports.has_symbols)
		return verdict;
	import = imports_resolve(&in->imports, vaddr, true);
	if (import.kind != IMPORT_NONE)
		return verdict_on_import(in, import);
	note.is_no_stub = true;
	if (at != NOT_IN_GAPS)
		marks_set_note(&in->marks, at, note);
	return verdict;
}

/*
 * The path runs into code that has its rule from a table or from another function, and that
 * rule must be true in the path's state. With no frame left, this is a tail call.
 */
static enum result join_other(struct function *f, const struct path *path,
			      const struct deltac_rule *rule)
{
	struct inference *in = f->in;
	bool is_balanced = state_is_balanced(in->arch, &path->state);

	if (rule->kind == DELTAC_PLT ? !is_balanced
				     : !state_satisfies(in->arch, &path->state, rule))
		return FAILS;
	if (is_balanced)
		return leave(f, &path->state,
			     verdict_on_callee(in, path->vaddr, EVIDENCE_NONE) != RETURN_NEVER);
	f->progress.confirmations++;
	f->progress.returns = true;
	return PATH_ENDS;
}

/* Most paths end at an instruction of their own function that has their own rule. */
static inline bool joins_alike(struct inference *in, const struct path *path)
{
	size_t at = gaps_index(&in->gaps, path->vaddr);
	union claim claim;

	if (at == NOT_IN_GAPS || !marks_is_start(&in->marks, at) ||
	    marks_status(&in->marks, at) != BYTE_ACTIVE || !path->has_key)
		return false;
	claim = marks_claim(&in->marks, at);
	if (claim.depth != in->depth || claim.rule_id != path->rule_id ||
	    claim.rule_id == RULE_NONE)
		return false;
	in->lacked_memory |= !vec_push(&in->joins, path->vaddr);
	return true;
}

/* The path runs into its own function otherwise. If sp differs there, an fp-based rule may suit
 * both. */
static enum result join_own(struct function *f, const struct path *path,
			    const struct deltac_rule *rule)
{
	const struct arch *arch = f->in->arch;

	if (state_satisfies(arch, &path->state, rule)) {
		f->in->lacked_memory |= !vec_push(&f->in->joins, path->vaddr);
		return PATH_ENDS;
	}
	f->needs_fp |= arch->link != ARCH_NO_REGISTER && rule->cfa.reg == arch->sp &&
		       path->state.regs[arch->fp].kind == VALUE_STACK;
	return FAILS;
}

/* Decides whether the path goes on at its address, where it may meet code that has a rule. */
static enum result arrive(struct function *f, const struct path *path)
{
	struct inference *in = f->in;
	size_t at = gaps_index(&in->gaps, path->vaddr);
	union claim claim;

	if (at == NOT_IN_GAPS) {
		note_lead(in, path->vaddr);
		return join_other(f, path, table_lookup(in->known, path->vaddr));
	}
	if (!marks_is_claimed(&in->marks, at)) {
		enum evidence evidence = marks_note(&in->marks, at).evidence;

		if (evidence < EVIDENCE_SYMBOL || path->vaddr == f->entry)
			return GO_ON;
		/* Another function begins here, so this must be a tail call. */
		if (!may_leave(f, &path->state))
			return FAILS;
		return leave(f, &path->state,
			     verdict_on_callee(in, path->vaddr, evidence) != RETURN_NEVER);
	}
	if (joins_alike(in, path))
		return PATH_ENDS;
	if (!marks_is_start(&in->marks, at))
		return FAILS;
	claim = marks_claim(&in->marks, at);
	if (marks_status(&in->marks, at) == BYTE_ACTIVE && claim.depth == in->depth)
		return join_own(f, path, table_rule(in->table, claim.rule_id));
	return join_other(f, path, table_rule(in->table, claim.rule_id));
}

/*
 * The ABIs keep sp 16-byte aligned at calls. A path that makes an unaligned call after an
 * aligned one has run into other code, and false is returned.
 */
static bool note_alignment(struct function *f, struct state *state)
{
	struct value sp = state->regs[f->in->arch->sp];
	bool is_aligned = sp.kind != VALUE_STACK || sp.number % 16 == 0;

	f->progress.calls++;
	/* A call with no frame loses the link register, which is just as suspicious. */
	f->progress.unaligned_calls +=
		!is_aligned || (f->in->arch->link != ARCH_NO_REGISTER && !sp.number);
	if (!is_aligned && state->made_aligned_call)
		return false;
	state->made_aligned_call |= is_aligned;
	return true;
}

/*
 * Hand-written code may keep the CFA in a caller-saved register across a call to a helper that
 * leaves it alone. If the callee cannot be shown to do so, the call's rule holds only for its first
 * byte: while the callee runs, unwinders look up the byte before the return address.
 */
static void apply_call(struct inference *in, const struct insn *insn, struct path *path, size_t at)
{
	struct state *state = &path->state;
	union claim claim;
	struct value before;
	uint8_t reg;

	if (likely(path->has_key)) {
		if (state_after_call(in->arch, state))
			derive_rule(in, path);
		return;
	}
	claim = marks_claim(&in->marks, at);
	reg = table_rule(in->table, claim.rule_id)->cfa.reg;
	before = state->regs[reg];
	state_after_call(in->arch, state);
	if (reg != in->arch->sp && !(in->arch->callee_saved >> reg & 1)) {
		if (insn->flow == FLOW_CALL && callee_preserves(in, insn->target, reg)) {
			state->regs[reg] = before;
		} else {
			claim.rule_id = RULE_NONE;
			marks_set_claim(&in->marks, at + 1, at + insn->size, claim);
		}
	}
	derive_rule(in, path);
}

enum return_verdict verdict_on_pointer(struct inference *in, struct value destination)
{
	return destination.kind != VALUE_FETCHED
		       ? RETURN_DOES
		       : verdict_on_import(
				 in, imports_resolve(&in->imports, destination.number, false));
}

enum return_verdict look_up_callee(struct inference *in, uint64_t callee)
{
	const enum return_verdict verdict = verdict_on_callee(in, callee, EVIDENCE_CALL);

	*callee_slot(in, callee) = callee_entry(callee, verdict);
	return verdict;
}

/* Decides whether the path continues after a call: for certain, speculatively, or not at all. */
static enum result take_call(struct function *f, struct path *path, const struct insn *insn)
{
	struct inference *in = f->in;
	const struct gap *gap = gaps_find(&in->gaps, path->vaddr);
	const uint64_t next = path->vaddr + insn->size;
	const bool is_direct = insn->flow == FLOW_CALL;
	const bool is_known = is_direct && is_known_to_return(in, insn->target);
	enum return_verdict verdict;
	enum evidence evidence;
	struct insn after;
	uint64_t resumes;
	size_t at;

	/*
	 * A call to the next instruction only pushes the pc.
	 * Target 0 is an undefined weak symbol.
	 */
	if (is_direct && (insn->target == next ||
			  (!is_known && insn->target && !image_code_at(in->image, insn->target))))
		return FAILS;
	if (!note_alignment(f, &path->state))
		return FAILS;
	verdict = is_known    ? RETURN_DOES
		  : is_direct ? look_up_callee(in, insn->target)
			      : verdict_on_pointer(in, state_destination(&path->state, insn));
	apply_call(in, insn, path, gap_index(gap, path->vaddr));
	if (verdict == RETURN_NEVER || next == gap->end || path->rule_id == RULE_NONE ||
	    marks_note(&in->marks, gap_index(gap, next)).follows_noreturn)
		return PATH_ENDS;

	resumes = gap_skip_padding(&in->gaps, gap, next);
	if (resumes == gap->end)
		return PATH_ENDS;
	at = gap_index(gap, resumes);
	evidence = marks_note(&in->marks, at).evidence;
	if (evidence >= EVIDENCE_SYMBOL)
		return PATH_ENDS;
	if (resumes % 16 == 0 && verdict == RETURN_DOES)
		gaps_decode(&in->gaps, resumes, &after);
	else
		after.is_landing = false;
	/*
	 * Padding, an entry or a doubtful callee suggests that the call does not return. Try
	 * the code after it last, when any branch that leads there has given it a rule.
	 */
	if (resumes != next || verdict != RETURN_DOES || evidence ||
	    marks_is_claimed(&in->marks, at) || after.is_landing) {
		if (!add_path(in, &in->after_calls, next, next, path))
			return FAILS;
		vec_last(&in->after_calls)->is_unlikely = verdict != RETURN_DOES;
		return PATH_ENDS;
	}
	path->last_call_end = next;
	return GO_ON;
}

/* The address that an entry of a jump table leads to. */
static uint64_t table_target(const struct jump_table *table, const uint8_t *entries, size_t index,
			     uint64_t base)
{
	unsigned int unused_bits = 64 - 8 * table->entry_size;
	uint64_t entry = 0;

	memcpy(&entry, entries + index * table->entry_size, table->entry_size);
	if (table->is_signed)
		entry = (int64_t)(entry << unused_bits) >> unused_bits;
	return base + entry * table->scale;
}

/* No rule may rest on bytes that the digests leave out, such as those under an FDE. */
static bool is_digested(struct inference *in, uint64_t vaddr, size_t size)
{
	const struct gap *gap = gaps_find(&in->gaps, vaddr);

	return gap ? size <= gap->end - vaddr
		   : in->request->may_read_data && !image_code_at(in->image, vaddr);
}

bool read_jump_table(struct inference *in, const struct jump_table *table, uint64_t base,
		     u64_vec *targets)
{
	size_t size = (size_t)table->count * table->entry_size, count = 0;
	scoped_free uint8_t *entries = malloc(size);

	in->budget -= table->count;
	if (!entries || !vec_reserve(targets, table->count) ||
	    !is_digested(in, table->vaddr, size) ||
	    !image_peek(in->image, table->vaddr, entries, size))
		return false;
	for (; count < table->count; count++) {
		targets->at[count] = table_target(table, entries, count, base);
		if (!gaps_find(&in->gaps, targets->at[count]))
			break;
	}
	qsort(targets->at, count, sizeof(*targets->at), compare_u64);
	for (size_t i = 0; i < count; i++)
		if (!i || targets->at[i] != *vec_last(targets))
			targets->at[targets->len++] = targets->at[i];
	return count == table->count;
}

/* Queues the cases of a jump table. True if all its entries were taken. */
static bool take_table(struct inference *in, const struct path *path, uint64_t base)
{
	scoped_free u64_vec targets = { 0 };
	const bool is_whole = read_jump_table(in, &path->state.table, base, &targets);

	vec_each (target, &targets)
		if (!add_path(in, &in->cases, *target, 0, path))
			return false;
	return is_whole;
}

/*
 * An indirect jump is a switch, a tail call, a PLT's jump to the dynamic linker, or else
 * unresolved, as a computed goto is.
 */
static enum result take_indirect_jump(struct function *f, struct path *path,
				      const struct insn *insn)
{
	struct inference *in = f->in;
	struct value destination = state_destination(&path->state, insn);
	struct value sp = path->state.regs[in->arch->sp];
	/* The bytes pushed since the entry, without the return address that a call pushes. */
	int64_t pushed = (in->arch->link == ARCH_NO_REGISTER ? -8 : 0) - sp.number;

	if (destination.kind == VALUE_TABLE && take_table(in, path, destination.number))
		return PATH_ENDS;
	if (destination.kind == VALUE_FETCHED && may_leave(f, &path->state))
		return leave(f, &path->state, verdict_on_pointer(in, destination) != RETURN_NEVER);
	f->progress.returns = true;
	f->progress.unresolved_jumps += !state_is_balanced(in->arch, &path->state);
	if (destination.kind == VALUE_FETCHED && sp.kind == VALUE_STACK &&
	    pushed == LAZY_BINDING_BYTES && !f->progress.calls &&
	    state_keeps_convention(in->arch, &path->state))
		f->progress.confirmations++;
	else if (state_is_balanced(in->arch, &path->state))
		f->progress.has_indirect_tail_call = true;
	else if (in->unresolved_jumps.len - f->first_unresolved_jump < MAX_UNRESOLVED_JUMPS)
		add_path(in, &in->unresolved_jumps, path->vaddr, 0, path);
	if (state_is_balanced(in->arch, &path->state) && !may_leave(f, &path->state))
		return FAILS;
	return PATH_ENDS;
}

/*
 * After clone, parent and child run the same few instructions on different stacks. No one rule
 * is true for both, so those instructions get none.
 */
static enum result take_thread_start(struct function *f, struct path *path,
				     const struct thread_start *start)
{
	struct inference *in = f->in;
	struct insn insn;

	for (uint64_t at = path->vaddr; at < start->shared_end; at += insn.size) {
		gaps_decode(&in->gaps, at, &insn);
		if (!claim(in, at, &insn, RULE_NONE))
			return FAILS;
	}
	if (gaps_find(&in->gaps, start->child))
		claim_root(in, start->child);
	if (start->failure && !add_path(in, &in->paths, start->failure, 0, path))
		return FAILS;
	return add_path(in, &in->paths, start->parent, 0, path) ? PATH_ENDS : FAILS;
}

/* A jump after the epilogue is a tail call, so its target is analysed as a function first. */
static enum result try_tail_call(struct function *f, const struct path *path)
{
	size_t at = gaps_index(&f->in->gaps, path->vaddr);

	if (at != NOT_IN_GAPS && !marks_is_claimed(&f->in->marks, at) && may_leave(f, &path->state))
		analyse_function(f->in, path->vaddr, EVIDENCE_POINTER);
	return GO_ON;
}

/* Moves the path past an instruction whose effects have been applied. */
static enum result transfer(struct function *f, struct path *path, const struct insn *insn)
{
	enum result result = GO_ON;
	struct thread_start start;

	switch (insn->flow) {
	case FLOW_JUMP:
		path->vaddr = insn->target;
		return path->state.had_frame ? try_tail_call(f, path) : GO_ON;
	case FLOW_RETURN:
		return is_plain_return(f->in->arch, insn) ? leave(f, &path->state, true) : FAILS;
	case FLOW_TRAP:
		return PATH_ENDS;
	case FLOW_JUMP_INDIRECT:
		return take_indirect_jump(f, path, insn);
	case FLOW_CALL:
	case FLOW_CALL_INDIRECT:
		result = take_call(f, path, insn);
		break;
	default:
		break;
	}
	path->vaddr += insn->size;
	if (insn->flow == FLOW_SYSCALL &&
	    find_thread_start(f->in, path->vaddr, &path->state, &start))
		return take_thread_start(f, path, &start);
	return result;
}

/* Follows one path until it ends. */
static bool follow(struct function *f, struct path *path)
{
	enum result result;
	struct insn insn;

	while ((result = arrive(f, path)) == GO_ON) {
		enum run_end end;

		do
			end = follow_run(f, path, &insn);
		while (end == RUN_RULE_ENDS);
		if (end == RUN_FAILS)
			return false;
		if (end == RUN_TRANSFERS && (result = transfer(f, path, &insn)) != GO_ON)
			break;
	}
	return result == PATH_ENDS;
}

bool explore(struct function *f, const struct path *from)
{
	struct inference *in = f->in;
	size_t first_path = in->paths.len;
	struct path path;

	path_copy(&path, from);
	while (follow(f, &path)) {
		while (in->paths.len > first_path && joins_alike(in, vec_last(&in->paths)))
			in->paths.len--;
		if (in->paths.len == first_path)
			return true;
		path_copy(&path, &in->paths.at[--in->paths.len]);
	}
	in->paths.len = first_path;
	f->failed_at = path.vaddr;
	/* If the path took down its frame correctly, its last call did return and is no suspect. */
	f->suspect_call_end = state_is_balanced(in->arch, &path.state) ? 0 : path.last_call_end;
	return false;
}
