/* Takes from the calling process all that it does not need for its job. */
#ifndef WATCH_SANDBOX_H
#define WATCH_SANDBOX_H

#include "base/error.h"

#define SANDBOX_MEMORY_MIB 2048U

/*
 * For a process that only reads open files. It keeps these descriptors; -1 is ignored. It dies
 * with its parent. There is no way back.
 */
bool sandbox_enter(const int *kept_fds, size_t count, unsigned int cpu_seconds,
		   struct deltac_error *err);

/* For a process that must stay root to open files: it keeps only CAP_DAC_OVERRIDE, for good. */
bool sandbox_drop_capabilities(struct deltac_error *err);

#endif
