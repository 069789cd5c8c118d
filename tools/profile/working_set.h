/*
 * Which objects the kernel can unwind by itself. An object joins the set once a sampled
 * process maps it: its table is loaded, and its inode entered in the profiler's
 * private map. It is let go again when no process has used it for some seconds.
 */
#ifndef PROFILE_WORKING_SET_H
#define PROFILE_WORKING_SET_H

#include "load/inode_entry.h"
#include "profile/call_tree.h"
#include "profile/tracker.h"

struct member {
	bool tried_probe, has_id, is_entered;
	struct inode_id id;
	uint64_t check; /* of its entry, whose key a later version of the file may take */
	uint64_t identified_ns;
	uint8_t idle_sweeps;
};

/* It borrows what it points to. */
struct working_set {
	struct objects *objects;
	struct loader *loader;
	const struct map *inodes;
	struct inode_probe probe;
	VEC(struct member) all; /* by the object's number */
	uint64_t swept_ns;
	bool lingers; /* files that have not been deleted stay for longer */
};

void working_set_free(struct working_set *set);

/* Is the region what the kernel saw at one of its addresses? */
bool working_set_confirm(struct working_set *set, const struct region *region,
			 const struct inode_id *seen);
/*
 * Each container has its own overlay, and so its own objects for the files of its image. This gives
 * a space's regions the objects that the set has for the very same inodes, with their rules and
 * symbols.
 */
void working_set_share(struct working_set *set, struct space *space);
/* Adds the object, unless that was tried before. It warns if it cannot. */
void working_set_admit(struct working_set *set, struct object *object);
/* Admits what the sampled processes have mapped since the last call, and enters all runtimes. */
void working_set_follow(struct working_set *set, struct tracker *tracker);
/* A sample has a frame in the object. */
void working_set_touch(struct working_set *set, uint32_t number);

/* Every so often, releases the idle objects but `kept`, once the tree has named their frames. */
bool working_set_sweep(struct working_set *set, const struct tracker *tracker,
		       struct call_tree *tree, const struct object *kept, uint64_t now_ns);

#endif
