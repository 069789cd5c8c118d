/*
 * Asks the servers of DEBUGINFOD_URLS for files by their build ID, through libdebuginfod,
 * which keeps what it gets in its own cache. Without that variable nothing is asked.
 */
#ifndef SYMBOLS_DEBUGINFOD_H
#define SYMBOLS_DEBUGINFOD_H

#include "elf/image.h"

/* A zeroed value is ready, and may be closed. It is for one thread at a time. */
struct debuginfod {
	struct debuginfod_client *client;
	bool has_failed; /* it has warned, and asks no more */
	/* Of the request in progress. */
	uint64_t started_ns, progress_ns;
	long received;
	bool was_cancelled;
};

void debuginfod_close(struct debuginfod *servers);

enum debuginfod_kind {
	DEBUGINFOD_DEBUG_FILE,
	DEBUGINFOD_EXECUTABLE,
};

/* False if no server has it. The caller must check that the file is the one that it wants. */
bool debuginfod_fetch(struct debuginfod *servers, enum debuginfod_kind kind,
		      const struct build_id *id, warning_sink *warn, struct file *file);

#endif
