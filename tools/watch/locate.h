/* Opens the file that a request is about, whether or not its process is still there. */
#ifndef WATCH_LOCATE_H
#define WATCH_LOCATE_H

#include "load/inode_entry.h"
#include "watch/request.h"

/*
 * Only a file with the request's inode is accepted. Sets its present state as
 * inode_entry_begin does, and its name in `path`, of PATH_MAX bytes, which the file borrows.
 */
bool locate_file(const struct request *request, struct inode_probe *probe, struct file *file,
		 char *path, struct inode_id *id);

#endif
