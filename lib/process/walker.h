/* Walks a thread's stack in user space, through an address space. A walker owns nothing. */
#ifndef PROCESS_WALKER_H
#define PROCESS_WALKER_H

#include <deltac/internal/runtimes/memo.h>

#include "process/space.h"
#include "runtimes/frame_names.h"

struct deltac_recorded_runtime;

/* The frames that a BPF program has read, of which native ones are ignored. */
struct recorded_frames {
	const uint64_t *start, *end; /* in groups; see DELTAC_FRAME_ANCHOR */
	const struct deltac_recorded_runtime *runtimes;
	size_t runtime_count;
};

struct interleaving;

struct walker {
	struct deltac_walk walk;
	const struct space *space;
	struct objects *objects;
	memory_reader *read;
	void *context;
	/* If set, an address whose rule is not at hand ends the walk, and is noted here. */
	struct place *wanted;
	/* The return addresses that uretprobes have replaced, which only the kernel can tell. */
	const struct deltac_probed_return *probed;
	size_t probed_count;
	/* If set, it gives the rule for code that is in no ELF file, or leaves it as "none". */
	void (*find_jit_rule)(void *context, uint64_t address, uint64_t pc,
			      struct deltac_rule *rule);

	uint64_t thread_pointer;	 /* runtimes need it, or most find nothing */
	struct recorded_frames recorded; /* if it is set, no frames are read from memory */
	struct frame_names *names;	 /* for those that are read */
	struct deltac_memo *memo;	 /* of this one process; may be NULL */
	memory_reader *read_runtime; /* if set, runtimes get from it what `read` does not have */

	/* From walker_run. */
	bool has_met_runtime;
	bool wants_runtimes; /* with `wanted`: repeat the walk after space_find_runtimes */
	struct interleaving *interleaving;
};

/* Reads what each of the space's files tells of a runtime in it. */
void space_find_runtimes(const struct space *space, struct objects *objects);

/* Starts from the kernel's struct user_regs_struct, of 27 words or, for aarch64, 34. */
void walker_start(struct walker *walker, const struct arch *arch, const uint64_t *registers,
		  uint64_t stack_top);
/*
 * Appends frames until the walk ends, or there are max_frames; walk.end says which. An
 * interpreted frame is given as its deltac_iter_site, just before the native one that runs it.
 */
void walker_run(struct walker *walker, u64_vec *frames, size_t max_frames);
/* Just one step, by a rule: 0, or an enum deltac_end. walk.rule is then the rule. */
int walker_step_by_rule(struct walker *walker);

#endif
