/*
 * Which objects the kernel can unwind by itself. An object joins the set once a sampled
 * process maps it: its table is loaded, and its inode entered in the profiler's
 * private map. It is let go again when no process has used it for some seconds.
 */
#ifndef PROFILE_RESIDENTS_H
#define PROFILE_RESIDENTS_H

#include "load/inode_entry.h"
#include "profile/call_tree.h"
#include "profile/tracker.h"

struct resident {
	bool tried_probe, has_id, is_entered;
	struct inode_id id;
	uint64_t check; /* of its entry, whose key a later version of the file may take */
	uint8_t idle_sweeps;
};

/* It borrows what it points to. */
struct residents {
	struct objects *objects;
	struct loader *loader;
	const struct map *inodes;
	struct inode_probe probe;
	VEC(struct resident) all; /* by the object's number */
	uint64_t swept_ns;
};

void residents_free(struct residents *residents);

/* Is the region what the kernel saw at one of its addresses? */
bool residents_confirm(struct residents *residents, const struct region *region,
		       const struct inode_id *seen);
/* Adds the object, unless that was tried before. It warns if it cannot. */
void residents_admit(struct residents *residents, struct object *object);
/* Admits what the sampled processes have mapped since the last call. */
void residents_follow(struct residents *residents, struct tracker *tracker);
/* A sample has a frame in the object. */
void residents_touch(struct residents *residents, uint32_t number);

/* Every so often, releases the idle objects but `kept`, once the tree has named their frames. */
bool residents_sweep(struct residents *residents, const struct tracker *tracker,
		     struct call_tree *tree, const struct object *kept, uint64_t now_ns);

#endif
