/* Which flags a process's runtime lacks, for its JIT code to be named and walked through. */
#ifndef JIT_ADVICE_H
#define JIT_ADVICE_H

#include "process/procfs.h"

/* Each is a static command line such as "node --FLAG", or NULL if no flag would help. */
struct jit_advice {
	bool knows_runtime;
	const char *for_names, *for_frame_pointers;
};

struct jit_advice jit_advice_for(const struct process *process);

#endif
