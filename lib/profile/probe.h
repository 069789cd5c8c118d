/*
 * A uprobe as a trace event. The kernel's uprobe PMU would need no tracefs, but
 * its events cannot be inherited, so they miss a command's children.
 */
#ifndef PROFILE_PROBE_H
#define PROFILE_PROBE_H

#include "unwind/objects.h"

struct probe {
	uint64_t id; /* 0: there is none */
	int tracefs_fd;
	char name[48];
};

/* symbol may also be a hex address with 0x. */
bool probe_create(struct probe *probe, struct objects *objects, const char *path,
		  const char *symbol, struct deltac_error *err);
/* After its perf events. A zeroed value may be removed. */
void probe_remove(struct probe *probe);

#endif
