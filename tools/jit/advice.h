/* Which flags a process's runtime lacks, for its JIT code to be named. */
#ifndef JIT_ADVICE_H
#define JIT_ADVICE_H

#include "process/procfs.h"

struct jit_advice {
	bool knows_runtime;
	const char *for_names; /* a static command line, or NULL if no flag would help */
};

struct jit_advice jit_advice_for(const struct process *process);

#endif
