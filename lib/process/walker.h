/* Walks a thread's stack in user space, through an address space. A walker owns nothing. */
#ifndef PROCESS_WALKER_H
#define PROCESS_WALKER_H

#include <deltac/internal/interpreter.h>

#include "interp/frame_names.h"
#include "process/space.h"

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
	void (*find_jit_rule)(void *context, uint64_t address, struct deltac_rule *rule);

	/* With a thread pointer, interpreted frames are read from memory, and named in `names`. */
	uint64_t thread_pointer;
	struct frame_names *names;
	/* Without one, they are taken from this list, which begins with a FRAME_ENTRY. */
	const uint64_t *recorded, *recorded_end;

	/* For walker_run's own use. */
	struct deltac_interp_iter *iter;
	uint64_t interpreted;
	bool has_met_interpreter; /* some native frame lies in one */
};

/* Starts from the kernel's struct user_regs_struct, of 27 words or, for aarch64, 34. */
void walker_start(struct walker *walker, const struct arch *arch, const uint64_t *registers,
		  uint64_t stack_top);
/*
 * Appends frames until the walk ends, or there are max_frames; walk.end says which. An
 * interpreted frame is given as its deltac_interp_site, just before the native one that runs it.
 */
void walker_run(struct walker *walker, u64_vec *frames, size_t max_frames);
/* Just one step, by a rule: 0, or an enum deltac_end. walk.rule is then the rule. */
int walker_step_by_rule(struct walker *walker);

#endif
