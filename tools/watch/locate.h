/* Opens the file that a request is about, whether or not its process is still there. */
#ifndef WATCH_LOCATE_H
#define WATCH_LOCATE_H

#include "load/inode_entry.h"
#include "watch/request.h"
#include "watch/sandbox.h"

/*
 * Only a file with the request's inode is accepted. Sets its present state as
 * inode_entry_identify does, and its name in `path`, of PATH_MAX bytes, which the file borrows.
 *
 * A file that root is kept from, as on a user's FUSE mount, is opened with the credentials of
 * the process. They are set in *credentials, which is else zeros; fstat on it needs them too.
 * The error is DELTAC_WRONG_TYPE for a mapping of something that is no regular file.
 */
bool locate_file(const struct request *request, struct inode_probe *probe, struct file *file,
		 char *path, struct inode_id *id, struct credentials *credentials,
		 struct deltac_error *err);

#endif
