/*
 * Tells whether a file still has the bytes that a process mapped. After a write in place, as by
 * cp or dd, the process runs the new bytes, but the return addresses on its stacks are those of the
 * old ones. No rules or names are right for both, so such a region gets none.
 */
#ifndef PROCESS_OVERWRITTEN_H
#define PROCESS_OVERWRITTEN_H

#include "process/space.h"

/* Gives the region an unusable object in the place of its own. False without memory. */
bool region_mark_overwritten(struct region *region, struct objects *objects);

/* Marks those regions of a live process's space that need it. False without memory. */
bool space_check_live(struct space *space, struct objects *objects, const struct process *process);
/* The same for a core. */
bool space_check_core(struct space *space, struct objects *objects, memory_reader *read,
		      void *context);

#endif
