/*
 * A process's address space, as a list of the regions that hold code. A space owns its list, and
 * borrows the objects.
 */
#ifndef PROCESS_SPACE_H
#define PROCESS_SPACE_H

#include <deltac/internal/walk.h>

#include "process/objects.h"

struct region {
	uint64_t start, end;
	uint64_t bias;	       /* run-time address - ELF address, or - file offset if not ELF */
	struct object *object; /* NULL: code that is in no file */
	bool is_copy;	       /* the VMA is not the object's, but holds the same bytes */
	bool is_probe_page;    /* it begins with the trampoline of uretprobes */
	bool is_overwritten;   /* see overwritten.h */
};

/* Is it code from a JIT compiler? Those also map plain files and shared memory. */
static inline bool object_is_generated(const struct object *object)
{
	return !object || (!object->is_usable && object->err.code == DELTAC_WRONG_TYPE);
}

/* Is it such code, and in nothing that a user would call a file? */
static inline bool object_is_anonymous(const struct object *object)
{
	return !object || (object_is_generated(object) && name_is_shared_memory(object->path));
}

static inline bool region_is_generated(const struct region *region)
{
	return object_is_generated(region->object) && !region->is_probe_page;
}

/* Copies from a process's memory. False unless all of it could be read. */
typedef bool memory_reader(void *context, uint64_t address, void *to, size_t size);
/* Its context points to a descriptor from process_open_memory. */
memory_reader read_memory_file;

struct space {
	pid_t pid;		    /* of the thread group, once space_read has succeeded */
	VEC(struct region) regions; /* sorted and apart */
};

void space_free(struct space *space);

/* These two go over whatever was there, and fail only without memory. The object may be NULL. */
bool space_put(struct space *space, struct region region);
bool space_map(struct space *space, const struct mapping *vma, struct object *object);
/* Replaces the contents by a live process's mappings. */
bool space_read(struct space *space, struct objects *objects, pid_t pid, struct deltac_error *err);

const struct region *space_find(const struct space *space, uint64_t address);

/* An address in the terms of its file. */
struct place {
	struct object *object; /* or NULL */
	uint64_t vaddr;	       /* the object's own, or else the run-time one */
};

struct place space_locate(const struct space *space, uint64_t address);

/* The address that names a frame: for a caller, one inside its call. */
static inline uint64_t frame_site(uint64_t frame)
{
	return deltac_frame_address(frame) - !(frame & DELTAC_FRAME_EXACT);
}

#endif
