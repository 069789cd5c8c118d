/*
 * Turns the profiler's sites into named frames: one for a site in the kernel, and for one in
 * a file also those that were inlined there. It owns the frames and their strings, which
 * outlive the objects.
 */
#ifndef PROFILE_SITE_NAMES_H
#define PROFILE_SITE_NAMES_H

#include "process/objects.h"
#include "profile/jits.h"
#include "profile/programs.h"
#include "profile/sent_names.h"
#include "report/profile.h"

#define IN_NO_FILE UINT32_MAX
#define IN_KERNEL (UINT32_MAX - 1)
#define IN_INTERPRETER (UINT32_MAX - 2) /* the vaddr is a key of `sent` */
/* The address of the frame that stands for those missing from a kernel stack. */
#define KERNEL_CUT_AT 0

/* A frame as it was sampled. For a caller, the address is one inside its call. */
struct site {
	uint64_t vaddr;
	uint32_t object; /* its number, or one of the above */
	uint32_t is_guess : 1;
	/* For code in no ELF file: its process's number, and where and when to look it up. */
	uint32_t jit : 31;
	uint64_t jit_address, jit_time_ns;
};

typedef VEC(struct site) site_vec;

/* Consecutive frames, innermost first. */
struct frame_run {
	uint32_t first, count; /* count is 0 until the site is named */
};

/* Set the first five fields, and zero the rest. */
struct site_names {
	struct objects *objects;
	const struct jits *jits;
	const struct programs *programs;
	struct sent_names *sent;
	bool inlines;

	VEC(struct profile_frame) frames;
	struct string_pool texts;
	struct naming naming;
	VEC(const char *) build_ids; /* by object; NULL until it is needed */
};

void site_names_free(struct site_names *names);

/* Appends the site's frames. False without memory. */
bool site_names_add(struct site_names *names, const struct site *site, struct frame_run *run);

#endif
