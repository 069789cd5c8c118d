/*
 * What one process says about its JIT code, in a perf map and in a jitdump. Those files are
 * its user's, and may hold anything. A struct jit keeps them open, and its /tmp too, so that
 * they can be read after the process and its container have gone.
 */
#ifndef JIT_JIT_H
#define JIT_JIT_H

#include "jit/sources.h"
#include "process/procfs.h"

struct jit {
	pid_t pid;
	warning_sink *warn;
	/* The flags that make its runtime name its code, as "node --FLAG"; NULL if not known. */
	const char *advice;
	int tmp_fd;
	char map_name[32]; /* with its ID in its own PID namespace */
	uid_t users[4];
	uint64_t started_ns; /* CLOCK_REALTIME */
	char *dump_path;
	struct jit_source map, dump;
};

/* It reads nothing yet. A process that has gone has no perf map. NULL without memory. */
struct jit *jit_new(pid_t pid, warning_sink *warn);
/* Takes NULL too. */
void jit_free(struct jit *jit);

/* A runtime maps its jitdump as code, to make it known. */
bool mapping_is_jitdump(const struct mapping *mapping);
void jit_open_dump(struct jit *jit, const struct mapping *mapping);

/* Takes in what has been written since the last call. */
void jit_read(struct jit *jit);
/* Does so for the last time, and closes the files. */
void jit_finish(struct jit *jit);

struct jit_code {
	const char *name; /* valid until the files are read again; NULL if nothing is known */
	uint64_t start, since_ns;
};

/* The code that was at an address at a time of CLOCK_MONOTONIC. */
struct jit_code jit_find(const struct jit *jit, uint64_t address, uint64_t time_ns);
/* Leaves the rule as it is, unless the jitdump has one. */
void jit_find_rule(struct jit *jit, uint64_t address, uint64_t time_ns, struct deltac_rule *rule);

#endif
