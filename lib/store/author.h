/*
 * Whose bytes some rules were made from. A file's ID and digests guard against accidents only:
 * anyone can make a file that has those of another. Rules therefore serve a second file on the
 * strength of its digests only if their author is root, or is that file's author too.
 *
 * An author is the ID of the one user who can write the file. Where there is no such user, as in a
 * container or with group write permission, it is a number that stands for that version of that
 * inode.
 */
#ifndef STORE_AUTHOR_H
#define STORE_AUTHOR_H

#include "base/file.h"

/* Root on the host, or the user who runs deltac. Also any blob in the store or in a package. */
#define AUTHOR_TRUSTED 0
/* Not even the inode can be told, as on FUSE. It counts as equal to no author. */
#define AUTHOR_UNKNOWN UINT64_MAX

uint64_t author_of(const struct file *file);

static inline bool author_is_user(uint64_t author)
{
	return author <= UINT32_MAX;
}

#endif
