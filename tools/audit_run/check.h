/* Follows one thread from instruction to instruction, and checks the rule at each. */
#ifndef AUDIT_RUN_CHECK_H
#define AUDIT_RUN_CHECK_H

#include "audit_run/shadow.h"
#include "tracing/tracee.h"

struct auditor {
	struct objects *objects;
	const struct arch *arch;
	struct findings findings;
	struct tracee_memory memory;
	uint64_t mapping_changes; /* by any thread */
};

struct audited_thread {
	uint64_t tid; /* first, since it is the search key */
	struct shadow shadow;
	struct space space;
	uint64_t stack_top, seen_changes;

	/* The instruction that it was about to run. */
	uint64_t pc, sp, fp;
	uint8_t flow, size;
	bool replaces_sp, begins_exclusive, changes_mappings;
	uint32_t since_sp_replaced;

	/* The tracer's. */
	bool was_announced, is_held, was_signalled, has_breakpoints;
};

/* For a thread that begins, or calls exec. */
void audited_reset(struct auditor *auditor, struct audited_thread *thread);

/* The thread has stopped before an instruction, which may be the first of a signal handler. */
bool audited_step(struct auditor *auditor, struct audited_thread *thread, bool entered_handler,
		  struct deltac_error *err);

#endif
