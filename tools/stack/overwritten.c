/*
 * Finds libraries that were written over while they were mapped, as by cp. Their pages then show
 * the new file, so it agrees with the process's memory, but the stacks are those of the old code.
 * Truncating a file also discards its private pages, and so undoes the loader's relocations.
 */
#include "base/clock.h"
#include "elf/dynamic.h"
#include "stack/snapshot.h"

enum relocation {
	NOT_KNOWN,
	RELOCATED,
	NOT_RELOCATED
};

/* The first entry of .init_array is a function's address once the library is relocated. */
static enum relocation relocation_of(const struct space *space, const struct region *region,
				     memory_reader *read, void *context)
{
	const struct image *image = region->object ? &region->object->image : NULL;
	uint64_t function;

	/* The kernel refuses writes to a program that runs. */
	if (!image || !region->object->is_usable || region->is_copy || !region->bias ||
	    dynamic_value(image, DT_FLAGS_1) & DF_1_PIE || !dynamic_value(image, DT_INIT_ARRAYSZ))
		return NOT_KNOWN;
	/* gdb leaves out of a core the pages that are the file's own. */
	if (!read(context, dynamic_value(image, DT_INIT_ARRAY) + region->bias, &function,
		  sizeof(function)))
		return NOT_RELOCATED;
	/* Android's toolchain may begin the array with -1. */
	return function == UINT64_MAX	     ? NOT_KNOWN
	       : space_find(space, function) ? RELOCATED
					     : NOT_RELOCATED;
}

bool snapshot_drop_overwritten(struct snapshot *snapshot, struct objects *objects,
			       memory_reader *read, void *context, uint64_t started_ns)
{
	const struct space *space = &snapshot->space;
	bool shows_data = started_ns;

	/* A core may have been cut down to its stacks. */
	vec_each (region, &space->regions)
		shows_data = shows_data || relocation_of(space, region, read, context) == RELOCATED;
	vec_each (region, &space->regions) {
		/* A core has no start time, and an embedded image's loader need not relocate it. */
		if (!shows_data || !region->object || (!started_ns && region->object->file.base) ||
		    timespec_ns(region->object->status.st_ctim) < started_ns ||
		    relocation_of(space, region, read, context) != NOT_RELOCATED)
			continue;
		region->object = objects_get_former(objects, region->object);
		if (!region->object)
			return false;
	}
	return true;
}
