/*
 * The work of `deltac stack`: unwinds every thread of a live process (live.c) or of a core
 * file (core.c). A snapshot owns its threads and its address space. That space points into the
 * caller's struct objects, which must outlive it.
 */
#ifndef STACK_SNAPSHOT_H
#define STACK_SNAPSHOT_H

#include "jit/jit.h"
#include "process/walker.h"

#define SNAPSHOT_MAX_FRAMES (1U << 20)

struct thread_stack {
	pid_t tid;
	char name[16];
	u64_vec frames;	  /* as walker_run gives them */
	unsigned int end; /* enum deltac_end */
	bool was_asleep, is_in_runtime;
};

/* Whether a live process exited or called exec while its threads were read. */
enum process_status {
	PROCESS_UNCHANGED,
	PROCESS_EXITED,
	PROCESS_CALLED_EXEC,
};

struct snapshot {
	pid_t pid;
	struct space space;
	VEC(struct thread_stack) threads;
	struct frame_names names;
	struct deltac_memo *memo;
	bool wants_runtimes;	/* as the last walk has said */
	struct jit *jit;	/* of a live process that has code in no ELF file; else NULL */
	size_t missing_threads; /* ended before their stacks had been read */
	enum process_status status;
};

/* Each fills a zeroed snapshot, which the caller frees even after a failure. pid is a TGID. */
bool snapshot_process(struct snapshot *snapshot, struct objects *objects, pid_t pid,
		      struct deltac_error *err);
/* The files that the core names are looked for under root, if that is not NULL. */
bool snapshot_core(struct snapshot *snapshot, struct objects *objects, const char *path,
		   const char *root, struct deltac_error *err);

void snapshot_free(struct snapshot *snapshot);

/* Replaces the thread's frames; interpreted ones need a thread pointer. */
void thread_walk(struct snapshot *snapshot, struct thread_stack *thread, struct walker *walker,
		 uint64_t thread_pointer);
void thread_free(struct thread_stack *thread);

#endif
