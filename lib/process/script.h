/* A thread's interpreted frames in user space: reading them, and placing them among native ones. */
#ifndef PROCESS_SCRIPT_H
#define PROCESS_SCRIPT_H

#include "interp/script_names.h"
#include "process/space.h"

struct script_frame {
	uint64_t site;	 /* as deltac_script_site gives it */
	uint64_t anchor; /* as in struct deltac_script */
	size_t native;	 /* the index of the frame that runs it, or their number if none does */
};

/* Innermost first. */
typedef VEC(struct script_frame) script_frame_vec;

/* Is any of the native frames in an interpreter? */
bool script_may_run(const struct space *space, struct objects *objects, const u64_vec *natives);

/*
 * Appends at most max_frames, and adds their names by site. The thread must not have run
 * since the walk. False without memory.
 */
bool script_read(struct walker *walker, const u64_vec *natives, uint64_t thread_pointer,
		 size_t max_frames, script_frame_vec *frames, struct script_names *names);

/* Sets each frame's `native`. The walker has kept its `sps` for the native frames. */
void script_place(const struct walker *walker, const u64_vec *natives, script_frame_vec *frames);

#endif
