/*
 * What one process says about its JIT code, in a perf map, a jitdump or .NET's events. Those are
 * its user's, and may hold anything. A struct jit keeps them open, and its /tmp too, so that
 * they can be read after the process and its container have gone.
 */
#ifndef JIT_JIT_H
#define JIT_JIT_H

#include "jit/advice.h"
#include "jit/epilogue.h"
#include "jit/eventpipe.h"

/* When a process was forked, by CLOCK_MONOTONIC. All is 0 if it has called exec since. */
struct jit_fork {
	uint64_t earliest_ns, latest_ns;
	bool was_seen; /* as it happened, and the parent's files were read just after */
};

struct jit {
	pid_t pid, own_pid; /* the second is its ID in its own PID namespace */
	warning_sink *warn;
	unsigned int references;
	struct jit_advice advice;
	int tmp_fd;
	char map_name[32];
	uid_t users[4];
	uint64_t started_ns; /* CLOCK_REALTIME */
	char *dump_path;
	struct jit_source map, dump, events;
	struct eventpipe pipe, list; /* which feed `events`; for the second see jit_want_name */
	struct intern unlisted;	     /* addresses that have been passed to jit_want_name */
	struct epilogue_cache epilogues;
	bool was_read, is_finished;

	/* For the code that it has inherited. */
	struct jit_fork fork;
	struct jit *parent; /* a reference, or NULL */
	unsigned int ancestors;
	range_vec in_files;	/* its mappings of code that are not anonymous */
	struct intern compared; /* ancestors' blocks, whose bytes were compared with its own */
	byte_vec comparisons;	/* the result for each */
};

/*
 * With those of the processes that it was forked from. It reads nothing yet. A process that has
 * gone has no perf map. NULL without memory.
 */
struct jit *jit_new(pid_t pid, warning_sink *warn);
/*
 * The same for a caller that has the parent's struct, to which it takes a reference; or NULL.
 * forked_ns is the time of a fork that was just seen, or 0.
 */
struct jit *jit_new_child(pid_t pid, warning_sink *warn, struct jit *parent, uint64_t forked_ns);
/* Drops a reference. Takes NULL too. */
void jit_free(struct jit *jit);

/* Its parent, if it has not called exec and that still runs the same program; else 0. */
pid_t jit_forked_from(pid_t pid);

/* A runtime maps its jitdump as code, to make it known. */
bool mapping_is_jitdump(const struct mapping *mapping);
void jit_open_dump(struct jit *jit, const struct mapping *mapping);

/* Takes in what has been written since the last call, by its ancestors too. */
void jit_read(struct jit *jit);
void jit_read_dump(struct jit *jit);
/*
 * .NET names precompiled code, and what it compiled earlier, only at the end of a session. For a
 * new address without a name this begins a second one, whose list jit_read takes in.
 */
void jit_want_name(struct jit *jit, uint64_t address);

static inline bool jit_awaits_list(const struct jit *jit)
{
	return jit->list.fd >= 0;
}

/* Reads for the last time, and closes the files. */
void jit_finish(struct jit *jit);

struct jit_code {
	const char *name; /* valid until the files are read again; NULL if nothing is known */
	uint64_t start;
	uint64_t since_ns; /* a time that has this same answer, and stands for all such */
};

/* Call it while the process lives, for jit_find to know if an ancestor's name holds here. */
void jit_check_inherited(struct jit *jit, uint64_t address, uint64_t time_ns);

/* The code that was at an address at a time of CLOCK_MONOTONIC. */
struct jit_code jit_find(const struct jit *jit, uint64_t address, uint64_t time_ns);
/* May jit_find_rule have rules? So it is with a jitdump, and with .NET. */
bool jit_has_rules(const struct jit *jit);
/*
 * Leaves the rule as it is if it has none. `pc` is where the frame goes on, which for a caller is
 * one byte past the address. Also checks as above.
 */
void jit_find_rule(struct jit *jit, uint64_t address, uint64_t pc, uint64_t time_ns,
		   struct deltac_rule *rule);

#endif
