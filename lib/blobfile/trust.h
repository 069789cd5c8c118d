/*
 * Who can write or read a file, and so whose bytes some rules were made from.
 *
 * A file's ID and digests guard against accidents only: anyone can make a file that has those of
 * another. Rules therefore serve a second file on the strength of its digests only if their
 * author is root, or is that file's author too.
 *
 * An author is the ID of the one user who can write the file. Where there is no such user, as in a
 * container or with group write permission, it is a number that stands for that version of that
 * inode.
 */
#ifndef BLOBFILE_TRUST_H
#define BLOBFILE_TRUST_H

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

/* Who could have made a file. Any user can show a file of the host under a root of their own. */
enum trust {
	TRUST_NONE,
	TRUST_CONTAINER, /* only root can write it, but it was not found under the host's root */
	TRUST_HOST,
};

enum trust trust_in(const struct file *file);

/* True unless root owns it, and neither its group nor others may write to it. */
bool open_to_others(const struct stat *status);

#define MANY_WRITERS ((uid_t)-1)

/* The one user beside root who can write the file, or MANY_WRITERS. */
uid_t sole_writer(const struct file *file);

/*
 * True if we are root and another user can change the path or a folder above it. Always false
 * for other effective users.
 */
bool others_can_write(const char *path);

/* May every user read the file, and list each folder above it? The path is an absolute one. */
bool path_is_public(const char *path);

#endif
