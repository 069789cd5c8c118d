/*
 * Uprobes as trace events. The kernel's uprobe PMU would need no tracefs, but
 * its events cannot be inherited, so they miss a command's children.
 *
 * An IFUNC's symbol names its resolver, which each process runs to pick an
 * implementation. Probes must be in place before then, so every candidate gets one.
 * A return probe on the resolver tells the choice, and other candidates' hits are ignored.
 */
#ifndef PROFILE_PROBE_H
#define PROFILE_PROBE_H

#include "process/space.h"

struct trace_event {
	uint64_t id; /* 0: there is none */
	char name[48];
};

struct probe_site {
	uint64_t function; /* its first address, in the file */
	uint64_t vaddr;	   /* of the breakpoint */
};

struct probe {
	struct object *object;
	VEC(struct probe_site) sites;
	struct trace_event calls, choices;
	int tracefs_fd;
	bool is_mounted;

	/* For an IFUNC. */
	uint64_t resolver;
	char *symbol;	       /* as a dynamic symbol table has it */
	u64_vec chosen;	       /* the functions that some process has picked */
	bool sees_all_choices; /* no profiled process can have run the resolver before */
	uint64_t unconfirmed;  /* hits that were counted while no choice was known */
	struct place unprobed; /* a choice that has no probe; vaddr is 0 if there is none */
};

struct probe_request {
	const char *path;
	const char *symbol; /* or a hex address with 0x */
	bool is_for_command;
	const pid_vec *pids; /* otherwise; if it is empty, all processes */
};

bool probe_create(struct probe *probe, struct objects *objects, const struct probe_request *request,
		  struct deltac_error *err);
/* After its perf events. A zeroed value may be removed. */
void probe_remove(struct probe *probe);

/* The resolver has returned this address in a process. False without memory. */
bool probe_note_choice(struct probe *probe, const struct space *space, uint64_t address);
/* Is a hit here a call of the function that was asked for? The object is NULL if unknown. */
bool probe_takes_hit(struct probe *probe, const struct object *object, uint64_t vaddr);

#endif
