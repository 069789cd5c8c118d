/* What the parts of the inference share. docs/inference.md describes the method. */
#ifndef INFER_ANALYSIS_H
#define INFER_ANALYSIS_H

#include "infer/gaps.h"
#include "infer/imports.h"
#include "infer/state.h"

#define MAX_OPEN_JUMPS 3 /* unresolved ones whose state is tried on a function's holes */
#define MAX_FUNCTION_BYTES (1U << 20)

/* A place to go on from. */
struct path {
	uint64_t vaddr;
	uint64_t last_call_end; /* where it last went on after a call; or 0 */
	bool is_unlikely;	/* it follows a call to a function that was not seen to return */
	struct state state;
};

typedef VEC(struct path) path_vec;

struct step {
	struct mark *mark;
	uint64_t vaddr;
	uint8_t size;
	bool ends_block, is_call;
};

struct inference {
	const struct image *image;
	const struct arch *arch;
	const struct table *known;
	struct table *table; /* for its rules; rows are added at the end */
	struct gaps gaps;
	struct imports imports;

	/* Stacks, which a function shares with the callees that are analysed in its midst. */
	VEC(struct step) steps;
	VEC(struct mark *) joins; /* where a path met the function's own code */
	path_vec paths, cases, doubts, open_jumps;
	unsigned int depth;
	u64_vec deferred; /* callees that were too deep */

	int64_t budget; /* of instructions, which keeps the time linear */
	bool lacked_memory;
};

/* One function being analysed. */
struct function {
	struct inference *in;
	uint64_t entry;
	enum evidence evidence;
	size_t first_step, first_open_jump;
	uint64_t extent; /* its highest address so far */
	bool prefers_fp;
	bool is_partial; /* some code that may be its own was given up */

	struct progress {
		/* Returns, tail calls and joins with other code: each shows that the path to it was
		 * right. */
		size_t confirmations;
		size_t calls, unaligned_calls;
		bool returns, has_open_tail, looked_out;
		size_t open_jumps;
	} progress;

	/* What a new attempt could do better. */
	bool needs_fp;
	uint64_t failed_at, blamed_call_end;
};

/* Analyses the function at vaddr, unless that was tried, and says whether it returns. */
enum verdict_on_return analyse_function(struct inference *in, uint64_t vaddr,
					enum evidence evidence);

/* Follows all paths from one, but those that it adds to in->cases, doubts and open_jumps. */
bool explore(struct function *f, const struct path *from);
bool add_path(struct inference *in, path_vec *paths, uint64_t vaddr, uint64_t last_call_end,
	      const struct state *state);
/* Gives an instruction to the analysis in progress; false if it overlaps another. */
bool claim(struct inference *in, uint64_t vaddr, const struct insn *insn, uint32_t rule_id);
/* Ends that for the steps from `first` on. */
void release_steps(struct inference *in, size_t first, enum byte_status status);

/* True only if no instruction that a call to `entry` can reach writes the register. */
bool callee_preserves(struct inference *in, uint64_t entry, unsigned int reg);

/* Marks code that nothing calls as `stop`; it must make a call or a jump, and not return. */
bool claim_root(struct inference *in, uint64_t vaddr);
/* Unwinders look up the byte before a trampoline; it is marked last, if nothing else owns it. */
void mark_signal_returns(struct inference *in, bool with_byte_before);

/* The two ways on from a system call that makes a thread. */
struct thread_start {
	uint64_t parent, child;
	uint64_t parted_at; /* the end of the instructions that both run */
	uint64_t failure;   /* where a branch for errors leads, or 0 */
};

bool find_thread_start(struct inference *in, uint64_t after_call, const struct state *state,
		       struct thread_start *start);

/* Is this the head of a loop that lowers sp page by page to where a register points? */
bool begins_probe_loop(struct inference *in, uint64_t vaddr, const struct insn *insn,
		       const struct state *state);

#endif
