/* Loads the profiler's BPF object, with only the programs that a profile needs. It owns them. */
#ifndef PROFILE_PROGRAMS_H
#define PROFILE_PROGRAMS_H

#include "load/bind.h"
#include "profile/events.h"
#include "profile/records.h"

/* A zeroed value may be closed. */
struct programs {
	struct bpf_object *object;
	const struct bpf_program *namer;
	VEC(struct bpf_link *) links;
	struct array_view members;
	struct map inodes; /* the object owns its descriptor */
	/* Subtract it from a record's time to get that of our CLOCK_MONOTONIC. */
	uint64_t clock_offset_ns;
};

/* Picks the programs by the source, and sets its program_fds and members. */
bool programs_load(struct programs *programs, const void *object, size_t size,
		   struct loader *loader, struct event_source *source, struct deltac_error *err);
/* Attaches those of the scheduler's tracepoints. They end with programs_stop. */
bool programs_start(struct programs *programs, struct deltac_error *err);
void programs_stop(struct programs *programs);
void programs_close(struct programs *programs);

int programs_map_fd(const struct programs *programs, const char *name);
/* Names the kernel's function that holds the address. False if there is none. */
bool programs_name_in_kernel(const struct programs *programs, uint64_t address,
			     struct kernel_name *name);
/* The sum over all CPUs. */
bool programs_read_counters(const struct programs *programs, struct sample_counters *sum,
			    struct deltac_error *err);

#endif
