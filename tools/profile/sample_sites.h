/* From a sample's user frames to its sites, innermost first. Each fails only without memory. */
#ifndef PROFILE_SAMPLE_SITES_H
#define PROFILE_SAMPLE_SITES_H

#include "process/walker.h"
#include "profile/samples.h"

/* Appends those of a walk in user space. */
bool sites_of_walk(site_vec *sites, const struct space *space, const u64_vec *frames);
/* Appends those of a record. It finishes a walk that was handed over, and then sets `end`. */
bool sites_of_record(struct samples *samples, struct pending *pending, site_vec *sites,
		     unsigned int *end);
/* Ties the sites in JIT code to their process. */
bool sites_note_jit(struct samples *samples, pid_t pid, site_vec *sites);

#endif
