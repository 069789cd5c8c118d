/* Takes from the calling process all that it does not need for its job. */
#ifndef WATCH_SANDBOX_H
#define WATCH_SANDBOX_H

#include <sys/types.h>

#include "base/error.h"

#define SANDBOX_MEMORY_MIB 2048U

struct credentials {
	uid_t user;
	gid_t group;
};

struct confinement {
	unsigned int cpu_seconds;
	/* Those that the file system insists on; with user 0, an ID that no one has is taken. */
	struct credentials credentials;
};

/*
 * For a process that only reads open files. It keeps these descriptors; -1 is ignored. It dies
 * with its parent. There is no way back.
 */
bool sandbox_enter(const int *kept_fds, size_t count, const struct confinement *confinement,
		   struct deltac_error *err);

/*
 * Sets the real, effective and saved IDs, all of which FUSE compares with those of a mount's
 * owner. The process keeps its capabilities, so that the user cannot trace it, and so that it can
 * return to root's IDs. It still dies with its parent.
 */
bool sandbox_act_as(struct credentials credentials);

/* For a process that must stay root to open files: it keeps only CAP_DAC_OVERRIDE, for good. */
bool sandbox_drop_capabilities(struct deltac_error *err);

#endif
