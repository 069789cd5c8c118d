/* Mounting a bpffs, and creating and locking a folder on it. */
#include "pins/bpffs.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "pins/options.h"

/* bpffs holds no regular files and pins cannot be opened, so the lock is a folder of mode 0700. */
#define LOCK_NAME "deltac_lock"
#define MOUNT_LOCK "/run/deltac-mount.lock"
#define NEEDS_ROOT "BPF maps need root (CAP_BPF and CAP_SYS_ADMIN): use sudo"

static bool fail_in_folder(struct deltac_error *err, const char *action)
{
	int cause = errno;

	if (geteuid() == 0 || (cause != EACCES && cause != EPERM))
		return fail_errno(err, "cannot %s", action);
	error_set(err, DELTAC_SYSTEM, 0, "cannot %s: %s; " NEEDS_ROOT, action, strerror(cause));
	err->sys_errno = cause;
	return false;
}

static bool is_bpffs(const struct statfs *status)
{
	return (uint32_t)status->f_type == BPF_FS_MAGIC;
}

bool bpffs_excludes(const char *path)
{
	struct statfs status;

	return statfs(path, &status) == 0 && !is_bpffs(&status);
}

static bool bpffs_holds(const char *path)
{
	struct statfs status;

	return statfs(path, &status) == 0 && is_bpffs(&status);
}

static bool mount_bpffs(struct deltac_error *err)
{
	/* Two loaders would mount one file system over the other, and hide its pins. */
	scoped_fd int lock = open(MOUNT_LOCK, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	flock(lock, LOCK_EX);
	return bpffs_holds(PIN_ROOT) ||
	       mount("bpf", PIN_ROOT, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0755") == 0 ||
	       fail_in_folder(err, "mount a bpffs on " PIN_ROOT);
}

bool bpffs_make_folder(const char *dir, struct deltac_error *err)
{
	char copy[PATH_MAX];
	char *existing = copy;
	struct statfs system;
	struct stat link;

	if (strncmp(dir, PIN_ROOT "/", sizeof(PIN_ROOT)) == 0 && !bpffs_holds(PIN_ROOT) &&
	    !mount_bpffs(err))
		return false;
	path_format(copy, "%s", dir);
	while (statfs(existing, &system) != 0) {
		if (errno != ENOENT || strcmp(existing, ".") == 0)
			return fail_in_folder(err, "open it");
		for (size_t end = strlen(existing); end > 1 && existing[end - 1] == '/';)
			existing[--end] = '\0';
		if (lstat(existing, &link) == 0 && S_ISLNK(link.st_mode))
			return fail(err, DELTAC_INVALID,
				    "a symbolic link in its path leads nowhere");
		existing = dirname(existing);
	}
	if (!is_bpffs(&system))
		return fail(
			err, DELTAC_INVALID,
			"not on a bpffs: mount one with `mount -t bpf bpf DIR`, or leave out --pin-dir");
	/* `unload --destroy` can remove the folder while it is being made. */
	if (make_folders(dir, err) || (err->sys_errno == ENOENT && make_folders(dir, err)))
		return true;
	errno = err->sys_errno;
	return errno == EPERM && geteuid() == 0
		       ? fail(err, DELTAC_INVALID,
			      "cannot create it: a bpffs allows no dot in a name")
		       : fail_in_folder(err, "create it");
}

static bool is_ours(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == geteuid();
}

/* Is the folder safe from other users? One who can write to a parent could replace it. */
static bool is_guarded(int folder)
{
	char path[PATH_MAX] = ".";
	struct stat status, below = { 0 };

	for (size_t end = 1; end + 4 < sizeof(path); end += 3) {
		if (fstatat(folder, path, &status, 0) != 0)
			return errno == ENOENT;
		if (end > 1 && (status.st_dev != below.st_dev || status.st_ino == below.st_ino))
			return true;
		if (!is_ours(&status) ||
		    (status.st_mode & (S_IWGRP | S_IWOTH) && !(status.st_mode & S_ISVTX)))
			return false;
		below = status;
		memcpy(path + end, "/..", 4);
	}
	return false;
}

bool bpffs_lock(const char *dir, int *fd, struct deltac_error *err)
{
	for (*fd = -1; *fd < 0;) {
		scoped_fd int folder = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
		scoped_fd int lock = -1;
		struct stat status;

		if (folder < 0)
			return errno == ENOENT || fail_in_folder(err, "open it");
		if (!is_guarded(folder))
			return fail(
				err, DELTAC_MISMATCH,
				"another user owns or can write to this folder or one above it, and could replace the pins");
		if (mkdirat(folder, LOCK_NAME, 0700) == 0 || errno == EEXIST)
			lock = openat(folder, LOCK_NAME,
				      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (lock < 0 && errno == ENOENT)
			continue;
		if (lock < 0 || fstat(lock, &status) != 0)
			return fail_in_folder(err, "lock it");
		if (!is_ours(&status) || status.st_mode & (S_IRWXG | S_IRWXO))
			return fail(err, DELTAC_MISMATCH,
				    "another user could hold its lock: remove the folder " LOCK_NAME
				    " in it");
		if (TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) != 0 || fstat(lock, &status) != 0)
			return fail_in_folder(err, "lock it");
		/* With no links, it was removed while we waited: try again. */
		if (status.st_nlink)
			*fd = take_fd(&lock);
	}
	return true;
}

void bpffs_remove_folder(const char *dir)
{
	char lock[PATH_MAX];

	if (path_format(lock, "%s/" LOCK_NAME, dir))
		rmdir(lock);
	rmdir(dir);
}
