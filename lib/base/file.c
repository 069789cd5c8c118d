#include "base/file.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

/* From linux/openat2.h, which is newer than the oldest headers that we build with. */
#define NR_OPENAT2 437
#define RESOLVE_NO_MAGIC_LINKS 0x02
#define RESOLVE_INSIDE_ROOT 0x10

static int resolve(int dir_fd, const char *path, uint64_t restrictions)
{
	const uint64_t open_how[3] = { O_PATH | O_CLOEXEC, 0, restrictions };

	return (int)syscall(NR_OPENAT2, dir_fd, path, open_how, sizeof(open_how));
}

bool path_resolves_plainly(const char *path)
{
	scoped_fd int fd = resolve(AT_FDCWD, path, RESOLVE_NO_MAGIC_LINKS);

	return fd >= 0;
}

/*
 * Opening a device can have effects, such as arming a watchdog. An O_PATH
 * descriptor has none, so the type is checked on one of those. Reopening that
 * through /proc gives the same inode, whatever has happened to the path since.
 */
static bool reopen(struct file *file, int handle_fd, const char *path, int flags,
		   struct deltac_error *err)
{
	scoped(file_close) struct file handle = FILE_CLOSED;
	char link[32];

	*file = FILE_CLOSED;
	if (!file_adopt(&handle, handle_fd, path, err))
		return false;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle.fd);
	handle_fd = open(link, flags | O_CLOEXEC | O_NONBLOCK);
	if (handle_fd < 0)
		return fail_errno(err, "cannot open");
	*file = (struct file){ .fd = handle_fd, .path = path, .stat = handle.stat };
	return true;
}

bool file_open_for(struct file *file, const char *path, int flags, struct deltac_error *err)
{
	int handle_fd = open(path, O_PATH | O_CLOEXEC | (flags & O_NOFOLLOW));

	if (reopen(file, handle_fd, path, flags & ~O_NOFOLLOW, err))
		return true;
	/* A package builder's chroot may have no /proc. The path led to a regular file just now. */
	return handle_fd >= 0 && err->sys_errno == ENOENT &&
	       file_adopt(file, open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), path, err);
}

bool file_open(struct file *file, const char *path, struct deltac_error *err)
{
	return file_open_for(file, path, O_RDONLY, err);
}

bool file_open_in_root(struct file *file, int root_fd, const char *path, struct deltac_error *err)
{
	return reopen(file, resolve(root_fd, path, RESOLVE_INSIDE_ROOT | RESOLVE_NO_MAGIC_LINKS),
		      path, O_RDONLY, err);
}

bool file_adopt(struct file *file, int fd, const char *path, struct deltac_error *err)
{
	scoped_fd int owned = fd;

	*file = (struct file){ .fd = -1, .path = path };
	if (fd < 0 || fstat(fd, &file->stat) != 0)
		return fail_errno(err, "cannot open");
	if (!S_ISREG(file->stat.st_mode))
		return fail(err, DELTAC_WRONG_TYPE, "%s",
			    S_ISDIR(file->stat.st_mode) ? "is a folder" : "not a regular file");
	file->fd = take_fd(&owned);
	return true;
}

bool file_from_memory(struct file *file, const void *data, size_t size, const char *name,
		      struct deltac_error *err)
{
	scoped_fd int fd = memfd_create("deltac", MFD_CLOEXEC);

	if (fd < 0 || write(fd, data, size) != (ssize_t)size)
		return fail_errno(err, "cannot copy");
	return file_adopt(file, take_fd(&fd), name, err);
}

void file_close(struct file *file)
{
	drop_fd(&file->fd);
	if (file->in_container)
		drop_fd(&file->root_fd);
	file->in_container = false;
}

static bool check_range(const struct file *file, uint64_t offset, uint64_t size,
			struct deltac_error *err)
{
	return lies_within(offset, size, file->stat.st_size) ||
	       fail(err, DELTAC_TRUNCATED,
		    "cut short: %" PRIu64 " bytes at offset 0x%" PRIx64 " lie past its end", size,
		    offset);
}

bool file_read(const struct file *file, uint64_t offset, void *to, size_t size,
	       struct deltac_error *err)
{
	if (!check_range(file, offset, size, err))
		return false;
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(file->fd, (char *)to + done, size - done, (off_t)(offset + done)));

		if (got < 0)
			return fail_errno(err, "cannot read");
		if (got == 0)
			return fail(err, DELTAC_TRUNCATED, "it shrank while it was read");
		done += got;
	}
	return true;
}

bool file_read_vec(const struct file *file, uint64_t offset, uint64_t size, byte_vec *bytes,
		   struct deltac_error *err)
{
	bytes->len = 0;
	if (!check_range(file, offset, size, err))
		return false;
	if (!vec_reserve(bytes, size))
		return fail_memory(err);
	if (!file_read(file, offset, bytes->at, size, err))
		return false;
	bytes->len = size;
	return true;
}

bool file_check_unchanged(const struct file *file, struct deltac_error *err)
{
	struct stat now;

	if (fstat(file->fd, &now) != 0)
		return fail_errno(err, "cannot read");
	if (now.st_size != file->stat.st_size || now.st_mtim.tv_sec != file->stat.st_mtim.tv_sec ||
	    now.st_mtim.tv_nsec != file->stat.st_mtim.tv_nsec)
		return fail(err, DELTAC_MISMATCH, "it changed while it was read");
	return true;
}

bool make_folders(const char *path, struct deltac_error *err)
{
	char part[PATH_MAX];
	const char *end = path;

	while (*end) {
		end = strchrnul(end + 1, '/');
		if (!path_format(part, "%.*s", (int)(end - path), path) ||
		    (mkdir(part, 0755) == 0 ? chmod(part, 0755) != 0 : errno != EEXIST))
			return fail_errno(err, "cannot create %s", path);
	}
	return true;
}

bool path_format(char *path, const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, PATH_MAX, format, args);
	va_end(args);
	if (length >= 0 && length < PATH_MAX)
		return true;
	errno = ENAMETOOLONG;
	return false;
}

bool path_lies_under(const char *path, const char *folder)
{
	char real[PATH_MAX], top[PATH_MAX];
	size_t size;

	if (!realpath(path, real) || !realpath(folder, top))
		return false;
	size = top[1] ? strlen(top) : 0;
	return strncmp(real, top, size) == 0 && (real[size] == '/' || !real[size]);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void drop_fts(FTS **fts)
{
	if (*fts)
		fts_close(*fts);
}

bool walk_folder(const char *folder, string_vec *paths, warning_sink *sink, size_t *unreadable,
		 struct deltac_error *err)
{
	char *roots[] = { (char *)folder, NULL };
	scoped(drop_fts) FTS *fts =
		fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);

	if (!fts)
		return fail_errno(err, "cannot read");
	for (FTSENT *entry; (entry = fts_read(fts));) {
		int info = entry->fts_info;
		struct statfs system;

		/* These hold no programs, and reading some of their files has effects. */
		if (info == FTS_D && entry->fts_level > 0 &&
		    entry->fts_statp->st_dev != entry->fts_parent->fts_statp->st_dev &&
		    statfs(entry->fts_path, &system) == 0 &&
		    (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC))
			fts_set(fts, entry, FTS_SKIP);
		if (info == FTS_F && !strings_add(paths, entry->fts_path))
			return fail_memory(err);
		if ((info == FTS_DNR || info == FTS_ERR || info == FTS_NS) &&
		    entry->fts_errno != ENOENT) {
			warn_about(sink, entry->fts_path, "cannot read: %s",
				   strerror(entry->fts_errno));
			++*unreadable;
		}
	}
	return true;
}
