/* What both halves of catcher.c share. */
#ifndef BENCH_CATCHER_H
#define BENCH_CATCHER_H

#define DELTAC_MAX_FRAMES 12
#include <deltac/trace.h>

/* The key of the map `catches`, whose value is a count. */
struct catch_key {
	__u64 serial;
	struct deltac_trace trace;
};

#endif
