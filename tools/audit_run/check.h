/*
 * Follows a single-stepped thread, and checks the rule of each instruction against its shadow
 * stack. The tracer owns the auditor and the threads, and does all the waiting and resuming.
 */
#ifndef AUDIT_RUN_CHECK_H
#define AUDIT_RUN_CHECK_H

#include "audit_run/shadow.h"
#include "tracing/tracee.h"

struct auditor {
	struct objects *objects;
	const struct arch *arch;
	struct findings findings;
	struct tracee_memory memory;
	uint64_t mapping_changes; /* counts the calls of mmap, munmap and mremap by all threads */
};

struct audited_thread {
	uint64_t tid; /* first, since it is the search key */
	struct shadow shadow;
	struct space space;
	uint64_t stack_top, seen_changes;

	/* The instruction that it was about to run at its last stop. */
	uint64_t pc, sp, fp;
	uint8_t flow, size;
	bool replaces_sp, begins_exclusive, changes_mappings;
	uint32_t since_sp_replaced; /* in instructions */

	/* Used only by tracer.c. */
	bool was_announced;   /* its parent's fork or clone event has been seen */
	bool is_held;	      /* it waits in its first stop for that event */
	bool was_signalled;   /* it was last resumed with a signal */
	bool has_breakpoints; /* it is running through an exclusive sequence */
};

/* For a thread that begins, or calls exec. */
void audited_reset(struct auditor *auditor, struct audited_thread *thread);

/*
 * Checks a thread that has stopped before an instruction. entered_handler says that this is
 * the first instruction of a signal handler. A thread that was killed meanwhile is no error.
 */
bool audited_step(struct auditor *auditor, struct audited_thread *thread, bool entered_handler,
		  struct deltac_error *err);

#endif
