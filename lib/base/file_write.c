/* Writes files by renaming, so that a failure or a kill leaves the old contents intact. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/file.h"

bool write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (put < 0)
			return false;
		done += put;
	}
	return true;
}

/* Closes fd whether or not the write succeeds. On failure, errno holds the cause. */
static bool write_and_close(int fd, const void *data, size_t size)
{
	int cause;

	if (fd < 0)
		return false;
	if (write_all(fd, data, size))
		return close(fd) == 0;
	cause = errno;
	close(fd);
	errno = cause;
	return false;
}

/*
 * Creates a temporary file in the folder of `path`, and puts its name in `temporary`. Unlike
 * mkstemp, this subjects the mode to the umask and to the folder's default ACL.
 */
static int create_beside(const char *path, mode_t mode, char *temporary)
{
	const char *slash = strrchr(path, '/');
	/* A name that is used again is quicker, since its part of the folder stays in the cache. */
	uint32_t unique = syscall(SYS_gettid);

	while (path_format(temporary, "%.*s" FILE_TEMPORARY_PREFIX "%06x",
			   slash ? (int)(slash - path + 1) : 0, path, unique & 0xffffff)) {
		int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

		if (fd >= 0 || errno != EEXIST || getrandom(&unique, sizeof(unique), 0) < 0)
			return fd;
	}
	return -1;
}

/* Like rename, but fails with EEXIST. NFS has no RENAME_NOREPLACE, so this makes a link. */
static int rename_to_new(const char *from, const char *to)
{
	if (link(from, to) == 0)
		return unlink(from);
	/* FAT and the mounts of object stores have no links. */
	return errno == EEXIST ? -1 : rename(from, to);
}

/* If `like` is not NULL, the new file gets its mode and owner. A uid of -1 sets no owner. */
static bool write_and_move(const char *path, const struct stat *like, const void *data, size_t size,
			   int (*move)(const char *from, const char *to))
{
	char temporary[PATH_MAX];
	int fd = create_beside(path, like ? like->st_mode & ACCESSPERMS : 0666, temporary), cause;

	if (fd < 0)
		return false;
	/* These may fail: only root can chown, and some file systems lack owners and modes. */
	if (like && like->st_uid != (uid_t)-1)
		(void)!fchown(fd, like->st_uid, like->st_gid);
	if (like)
		(void)fchmod(fd, like->st_mode & ACCESSPERMS);
	if (write_and_close(fd, data, size) && move(temporary, path) == 0)
		return true;
	cause = errno;
	unlink(temporary);
	errno = cause;
	return false;
}

static bool write_by_renaming(const char *path, const struct stat *like, const void *data,
			      size_t size)
{
	return write_and_move(path, like, data, size, rename);
}

bool file_install(const char *path, mode_t mode, bool must_be_new, const void *data, size_t size,
		  struct deltac_error *err)
{
	const struct stat like = { .st_mode = mode, .st_uid = -1 };

	return write_and_move(path, &like, data, size, must_be_new ? rename_to_new : rename) ||
	       fail_errno(err, "cannot write %s", path);
}

bool file_replace(const char *path, const void *data, size_t size, struct deltac_error *err)
{
	return file_install(path, 0644, false, data, size, err);
}

/* `fresh` has the mode and owner for a new file, or is NULL. */
static bool write_output(const char *path, const struct stat *fresh, const void *data, size_t size,
			 struct deltac_error *err)
{
	char target[PATH_MAX];
	struct stat old;
	bool ok;

	if (lstat(path, &old) != 0)
		ok = write_by_renaming(path, fresh, data, size);
	else if (S_ISREG(old.st_mode))
		ok = write_by_renaming(path, &old, data, size);
	else if (stat(path, &old) == 0 && S_ISREG(old.st_mode) && path_resolves_plainly(path) &&
		 realpath(path, target))
		ok = write_by_renaming(target, &old, data, size);
	else /* a device, a pipe, a dangling link, or a descriptor such as /dev/fd/3 */
		ok = write_and_close(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY,
					  fresh ? fresh->st_mode : 0666),
				     data, size);
	return ok || fail_errno(err, "cannot write %s", path);
}

bool file_write_output(const char *path, const void *data, size_t size, struct deltac_error *err)
{
	return write_output(path, NULL, data, size, err);
}

bool file_write_private_output(const char *path, uid_t owner, const void *data, size_t size,
			       struct deltac_error *err)
{
	const struct stat fresh = { .st_mode = 0600, .st_uid = owner, .st_gid = -1 };

	return write_output(path, &fresh, data, size, err);
}

bool file_write_for_user(const char *path, uid_t user, gid_t group, const void *data, size_t size,
			 struct deltac_error *err)
{
	const struct stat like = { .st_mode = 0600, .st_uid = user, .st_gid = group };

	return write_by_renaming(path, &like, data, size) ||
	       fail_errno(err, "cannot write %s", path);
}
