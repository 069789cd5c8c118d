/* The indices of the counters that wrap.bpf.c keeps. Those below the first are of enum deltac_end.
 */
#ifndef WRAP_COUNTERS_H
#define WRAP_COUNTERS_H

#include <deltac/stack.h>

enum wrap_counter {
	COUNT_UNSTORED = DELTAC_END_COUNT, /* stacks that got no ID, and so are the kernel's */
	WRAP_COUNTERS,
};

#endif
