/* Judges a file by its owner, its mode, its file system and the folders above it. */
#include "blobfile/trust.h"

#include <libgen.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "base/hash.h"

#define FUSE_MAGIC 0x65735546

bool open_to_others(const struct stat *status)
{
	return status->st_uid != 0 || status->st_mode & (S_IWGRP | S_IWOTH);
}

/* The server of a FUSE file system may report any owner, inode number and time. */
static bool is_on_fuse(const struct file *file)
{
	struct statfs system;

	return fstatfs(file->fd, &system) != 0 || system.f_type == FUSE_MAGIC;
}

uid_t sole_writer(const struct file *file)
{
	return file->stat.st_mode & (S_IWGRP | S_IWOTH) || is_on_fuse(file) ? MANY_WRITERS
									    : file->stat.st_uid;
}

bool others_can_write(const char *path)
{
	char copy[PATH_MAX], real[PATH_MAX];
	size_t depth = 0;
	struct stat status;
	uint64_t base;

	if (geteuid() != 0 || !path_format(copy, "%s", path))
		return false;
	if (access(path, F_OK) != 0)
		copy[embedded_split_path(path, &base)] = '\0';
	/* A path that does not exist yet is judged by its nearest existing ancestor. */
	for (char *known = copy; !realpath(known, real); known = dirname(known), depth++)
		if (strcmp(known, ".") == 0)
			return false;
	for (char *slash = strchr(real, '\0'); slash; slash = strrchr(real, '/'), depth++) {
		*slash = '\0';
		if (stat(*real ? real : "/", &status) != 0)
			return true;
		/* In a sticky folder such as /tmp, others can add entries but not replace ours. */
		if (depth && status.st_uid == 0 && status.st_mode & S_ISVTX)
			continue;
		if (open_to_others(&status))
			return true;
	}
	return false;
}

static bool has_mode(const char *path, mode_t bits)
{
	struct stat status;

	return stat(path, &status) == 0 && (status.st_mode & bits) == bits;
}

bool path_is_public(const char *path)
{
	char folder[PATH_MAX];

	if (*path != '/' || !has_mode(path, S_IROTH) || !path_format(folder, "%s", path))
		return false;
	for (char *slash; (slash = strrchr(folder, '/')) != folder;) {
		*slash = '\0';
		if (!has_mode(folder, S_IROTH | S_IXOTH))
			return false;
	}
	return true;
}

enum trust trust_in(const struct file *file)
{
	if (sole_writer(file) != 0)
		return TRUST_NONE;
	return file->in_container ? TRUST_CONTAINER : TRUST_HOST;
}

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
