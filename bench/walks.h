/* What the two halves of the benchmark of walks share. */
#include <linux/types.h>

struct totals {
	__u64 ns, walks, frames;
};
