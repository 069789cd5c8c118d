/*
 * What the files of lib/infer share; infer.c describes the algorithm. infer_rules owns the one
 * struct inference, and each function under analysis has a struct function on the C stack.
 */
#ifndef INFER_ANALYSIS_H
#define INFER_ANALYSIS_H

#include "infer/frames.h"
#include "infer/gaps.h"
#include "infer/imports.h"
#include "infer/infer.h"
#include "infer/marks.h"
#include "infer/state.h"

/* How many of a function's unresolved jumps are kept, to try their states on its holes. */
#define MAX_UNRESOLVED_JUMPS 3
#define MAX_FUNCTION_BYTES (1U << 20)

/* A path that is still to be followed: its next instruction, and the state before that. */
struct path {
	uint64_t vaddr;
	uint64_t last_call_end; /* the return address of its latest call, or 0 */
	uint32_t rule_id;	/* of the state; RULE_NONE if it has none that a claim can hold */
	bool has_key;		/* see state_rule_key */
	bool is_unlikely;	/* it starts after a call whose callee was not seen to return */
	struct state state;
};

typedef VEC(struct path) path_vec;

/* Unlike an assignment, it leaves out the unused slots. */
static inline void path_copy(struct path *to, const struct path *from)
{
	memcpy(to, from,
	       offsetof(struct path, state.slots) + from->state.slot_count * sizeof(struct slot));
}

/* Starts a path elsewhere, in the state of another. */
static inline void path_init(struct path *path, uint64_t vaddr, uint64_t last_call_end,
			     const struct path *from)
{
	path_copy(path, from);
	path->vaddr = vaddr;
	path->last_call_end = last_call_end;
	path->is_unlikely = false;
}

/*
 * Consecutive instructions with one rule, which an analysis in progress has claimed. Control can
 * fall through all but the last. The list of runs is the undo log.
 */
struct run {
	uint64_t start, end;
	size_t at; /* the index of its first byte in the marks */
	uint32_t instructions;
	uint8_t last_flow;
};

#define RECENT_RULE_BITS 8
#define CALLEE_BITS 12

/* A path of an ordinary function that is still to be followed. */
struct branch {
	uint64_t target;
	uint32_t frame;
	bool had_frame;
};

/* A result of state_rule_key, and the ID of its rule. */
struct keyed_rule {
	uint64_t key;
	uint32_t id;
};

struct inference {
	const struct image *image;
	const struct arch *arch;
	const struct table *known; /* the rules from the file's unwind tables */
	struct table *table; /* the result: rules are interned at once, rows added at the end */
	struct gaps gaps;
	struct marks marks;
	struct imports imports;

	/*
	 * A callee is analysed in the middle of its caller, so these are stacks: each analysis
	 * uses the entries above those that it found, and pops them when it ends.
	 */
	VEC(struct run) runs;
	u64_vec joins;		   /* where a path ran into code that its function had claimed */
	path_vec paths;		   /* the targets of branches */
	path_vec cases;		   /* the targets of jump tables */
	path_vec after_calls;	   /* the code after calls that may not return */
	path_vec unresolved_jumps; /* indirect jumps from inside a frame to unknown targets */
	unsigned int depth;	   /* the number of analyses in progress */
	u64_vec deferred; /* entries to analyse later: symbols, and callees nested too deeply */

	uint64_t swept_to; /* the sweep will come to any entry that is noted from here on */

	/* For ordinary functions. Small gaps do without, since frames pay off only by reuse. */
	struct frames frames;
	VEC(struct branch) branches;
	size_t failures_in_a_row;
	bool only_notes_callees; /* analyse_function gives RETURN_UNTRIED instead of beginning one
				  */

	struct path at_entry; /* the state with which every function begins */
	/* Two caches, by the hash of the key: of rules, and of verdicts on callees. */
	struct keyed_rule recent_rules[1U << RECENT_RULE_BITS];
	uint64_t callees[1U << CALLEE_BITS];
	u64_vec signal_returns; /* where the rt_sigreturn trampolines begin */
	struct inference_request *request;

	int64_t budget; /* instructions that may still be looked at */
	bool lacked_memory;
};

static inline void list_entry(struct inference *in, uint64_t vaddr)
{
	in->lacked_memory |= !vec_push(in->request->entries, vaddr);
}

/* Something leads to an address outside the gaps, which may lie in one that was not read. */
void note_lead(struct inference *in, uint64_t vaddr);

static inline uint64_t *callee_slot(struct inference *in, uint64_t callee)
{
	return &in->callees[hash_to_bits(callee, CALLEE_BITS)];
}

static inline uint64_t callee_entry(uint64_t callee, enum return_verdict verdict)
{
	return ~callee << 2 | verdict;
}

static inline bool is_known_to_return(struct inference *in, uint64_t callee)
{
	return *callee_slot(in, callee) == callee_entry(callee, RETURN_DOES);
}

/* Not `ret $N`, which pops arguments, nor a return through any register but the link register. */
static inline bool is_plain_return(const struct arch *arch, const struct insn *insn)
{
	return arch->link == ARCH_NO_REGISTER ? insn->size < 3 : insn->via == arch->link;
}

/* One function being analysed. */
struct function {
	struct inference *in;
	uint64_t entry;
	enum evidence evidence;
	size_t first_run, first_unresolved_jump; /* where its entries begin in the stacks */
	uint64_t extent;			 /* the start of its highest run so far */
	bool prefers_fp; /* this attempt bases the CFA on fp wherever it can */
	bool is_partial; /* some code that may be its own was given up */

	/* What the paths have shown so far. It is restored when a speculative path is undone. */
	struct progress {
		/*
		 * Returns, tail calls and jumps into other code that found the expected state.
		 * Each is evidence that the path to it was decoded and tracked correctly.
		 */
		size_t confirmations;
		size_t calls, unaligned_calls;
		bool returns; /* or may, for all that is known */
		bool has_indirect_tail_call;
		bool touched_caller; /* see STATE_TOUCHED_CALLER */
		size_t unresolved_jumps;
	} progress;

	/* Why the last attempt failed, for the next one to do better. */
	bool needs_fp; /* sp varies, so the CFA must be based on fp */
	uint64_t failed_at;
	uint64_t suspect_call_end; /* the return address of the last call on that path, or 0 */
};

/*
 * Analyses the function at vaddr, which must lie in a gap, and says whether it returns. The
 * verdict is cached; a failed analysis is repeated only on stronger evidence.
 */
enum return_verdict analyse_function(struct inference *in, uint64_t vaddr, enum evidence evidence);

/* The same for any address. A function with CFI is assumed to return, unless it is a PLT stub. */
enum return_verdict verdict_on_callee(struct inference *in, uint64_t vaddr, enum evidence evidence);
/* The same for the target of a direct call. It fills the cache. */
enum return_verdict look_up_callee(struct inference *in, uint64_t callee);
/* The same for that of an indirect one, which is assumed to return unless it is in a GOT slot. */
enum return_verdict verdict_on_pointer(struct inference *in, struct value destination);

/* The short path. True if the function is an ordinary one, which returns; its code is then owned.
 */
bool analyse_ordinary(struct function *f);

/*
 * Fills an empty list with the distinct targets of a jump table. The bound on the index can exceed
 * its length, so reading stops at the first target outside the gaps. True if all were taken.
 */
bool read_jump_table(struct inference *in, const struct jump_table *table, uint64_t base,
		     u64_vec *targets);

/*
 * Follows a path and all its branches, and claims their instructions. Speculative paths are
 * only queued, in in->cases, in->after_calls and in->unresolved_jumps. False if some path is
 * inconsistent; the caller then releases the runs.
 */
bool explore(struct function *f, const struct path *from);

/* The result of follow_run. */
enum run_end {
	RUN_FAILS,
	RUN_TRANSFERS,	/* the path is at its last instruction, which has been applied */
	RUN_RULE_ENDS,	/* the path is after it, in a state with another rule */
	RUN_MEETS_MARK, /* the path is after it, where a gap ends or a byte is claimed or noted */
};

/*
 * Applies and claims instructions for as long as they have the path's rule and nothing else needs
 * the marks: through conditional branches and most calls, up to any other transfer. `insn` gets the
 * last one.
 */
enum run_end follow_run(struct function *f, struct path *path, struct insn *insn);
/* Sets the path's rule from its state. */
void derive_rule(struct inference *in, struct path *path);
/* Queues a path in the state of another. False if the queue is full or memory is short. */
bool add_path(struct inference *in, path_vec *paths, uint64_t vaddr, uint64_t last_call_end,
	      const struct path *from);
/*
 * Gives an instruction and its rule to the analysis in progress. False if it is invalid,
 * overlaps claimed code or a known function entry, or the budget is used up.
 */
bool claim(struct inference *in, uint64_t vaddr, const struct insn *insn, uint32_t rule_id);

/* Claims a run whose starts are marked, unless it is empty. */
static ALWAYS_INLINE void claim_run(struct inference *in, const struct run *run, uint32_t rule_id,
				    bool is_guess)
{
	if (!run->instructions)
		return;
	marks_set_claim(
		&in->marks, run->at, run->at + (run->end - run->start),
		(union claim){ .rule_id = rule_id, .depth = in->depth, .is_guess = is_guess });
	/* Without memory the file gets no rules, so it is enough to stop the work. */
	if (!vec_push(&in->runs, *run)) {
		in->lacked_memory = true;
		in->budget = -1;
	}
}

/* Pops the runs from index `first` on, and gives their bytes this status. */
void release_runs(struct inference *in, size_t first, enum byte_status status);

/* True only if no instruction that a call to `entry` can reach writes the register. */
bool callee_preserves(struct inference *in, uint64_t entry, unsigned int reg);

/*
 * Claims the first code of a process or thread, with the rule `stop`. False, with nothing
 * claimed, unless it leaves by a call or a jump and does not return.
 */
bool claim_root(struct inference *in, uint64_t vaddr);
/* Fills in->signal_returns. */
void find_signal_returns(struct inference *in);
/*
 * Gives each rt_sigreturn trampoline the rule `signal`. Unwinders look up the byte before it
 * too. Ask for that byte only after all functions have claimed theirs, since it may belong to
 * one.
 */
void mark_signal_returns(struct inference *in, bool with_byte_before);

/* Where the parent and the child continue after a clone system call. */
struct thread_start {
	uint64_t parent, child;
	uint64_t shared_end; /* the end of the instructions that both run */
	uint64_t failure;    /* where a branch for errors leads, or 0 */
};

/* Recognises the test of clone's result after a system call, and fills in `start`. */
bool find_thread_start(struct inference *in, uint64_t after_call, const struct state *state,
		       struct thread_start *start);

#define PROBE_INTERVAL_MIN 4096

static inline bool lowers_sp_by_page(const struct arch *arch, const struct insn *insn)
{
	const struct effect *first = insn->effects;

	return insn->effect_count == 1 && first->reg == arch->sp && first->operation == OP_SET &&
	       effect_is_based_on(first, arch->sp) && first->number <= -PROBE_INTERVAL_MIN;
}

/*
 * Is an instruction that lowers sp by a page the head of a stack probe loop, which repeats it until
 * sp equals a register that holds the limit? If so, sp becomes unknown in the state.
 */
bool enter_probe_loop(struct inference *in, uint64_t vaddr, const struct insn *insn,
		      struct state *state);

#endif
