/* Runs a command one instruction at a time, with all its threads and children. */
#ifndef AUDIT_RUN_TRACER_H
#define AUDIT_RUN_TRACER_H

#include "audit_run/check.h"
#include "tracing/child.h"

struct tracer {
	struct auditor auditor;
	struct child child;
	VEC(struct audited_thread) threads; /* sorted */
	bool has_started;		    /* the command has called exec */
	int status;			    /* of the command, as from waitpid */
};

/* Close it even if this fails. */
bool tracer_start(struct tracer *tracer, struct objects *objects, char *const *command,
		  struct deltac_error *err);
/* Handles one stop, or returns early for a signal. All is over when no threads are left. */
bool tracer_advance(struct tracer *tracer, struct deltac_error *err);
/* Kills what still runs, and settles the findings. */
void tracer_stop(struct tracer *tracer);
void tracer_close(struct tracer *tracer);

#endif
