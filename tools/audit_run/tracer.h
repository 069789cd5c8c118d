/*
 * Single-steps a command under ptrace, with all its threads and children. The tracer owns
 * those processes and the findings, and borrows the objects.
 */
#ifndef AUDIT_RUN_TRACER_H
#define AUDIT_RUN_TRACER_H

#include "audit_run/check.h"
#include "tracing/child.h"

struct tracer {
	struct auditor auditor;
	struct child child;
	VEC(struct audited_thread) threads; /* sorted by tid */
	bool has_started;		    /* the command has called exec */
	int status;			    /* of the command, as from waitpid */
};

/* Starts the command, as child_fork does. Call tracer_close even if this fails. */
bool tracer_start(struct tracer *tracer, struct objects *objects, char *const *command,
		  bool output_to_stderr, struct deltac_error *err);
/*
 * Waits for one event and handles it, or returns early if a signal interrupts the wait. The
 * run is over when tracer->threads is empty.
 */
bool tracer_advance(struct tracer *tracer, struct deltac_error *err);
/* Kills the threads that still run, and counts their pending mismatches. */
void tracer_stop(struct tracer *tracer);
void tracer_close(struct tracer *tracer);

#endif
