/* Takes from the calling process all that it does not need to read an open file. */
#ifndef WATCH_SANDBOX_H
#define WATCH_SANDBOX_H

#include "base/error.h"

#define SANDBOX_MEMORY_MIB 2048U

/* It keeps only these descriptors; -1 is ignored. It dies with its parent. There is no way back. */
bool sandbox_enter(const int *kept_fds, size_t count, unsigned int cpu_seconds,
		   struct deltac_error *err);

#endif
