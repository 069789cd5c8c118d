/*
 * Finds text that a program has replaced by a copy at the same address, as loaders do to
 * put it on huge pages. The copy is in no file, but the file's later segments are still
 * mapped after it. A page gets the file's rules only if its bytes equal the file's.
 */
#ifndef PROCESS_COPIES_H
#define PROCESS_COPIES_H

#include "process/space.h"

/*
 * Gives `object` those pages of the VMA `copy` that hold its code. `follower` is a later
 * VMA of that object, from which the load bias is known. False without memory.
 */
bool copies_find(struct space *space, const struct mapping *copy, const struct mapping *follower,
		 struct object *object, memory_reader *read, void *context);

#endif
