/* Finds a file's author from its owner, its mode and its file system. */
#include "store/author.h"

#include "base/clock.h"
#include "base/hash.h"
#include "store/stored.h"

uint64_t author_of(const struct file *file)
{
	const struct stat *status = &file->stat;
	/* The kernel picks these. The device is left out, since each overlay mount has its own. */
	const uint64_t version[] = { status->st_ino, timespec_ns(status->st_ctim) };
	uid_t writer;

	if (!file->in_container && geteuid() != 0 && status->st_uid == geteuid())
		return AUTHOR_TRUSTED;
	writer = sole_writer(file);
	if (writer == MANY_WRITERS && is_on_fuse(file))
		return AUTHOR_UNKNOWN;
	/* One user ID may stand for another person in each container, and root's does too. */
	if (writer != MANY_WRITERS && !file->in_container)
		return writer;
	return XXH3_64bits(version, sizeof(version)) >> 2 | 1ULL << 63;
}
