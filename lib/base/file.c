/* Opens and reads regular files. The functions of file.h that write are in file_write.c. */
#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/embedded.h"
#include "base/syscalls.h"

/* A file system that keeps no fractions of a second may count in steps of two, as FAT does. */
#define COARSEST_TICK_NS (2 * NS_PER_SECOND)

/*
 * Opens the file behind handle_fd, an O_PATH descriptor that this function closes.
 *
 * Opening a device can have side effects, such as arming a watchdog. An O_PATH open has none,
 * so the file's type is checked on that descriptor first. Reopening it through /proc gives the
 * same inode, even if the path has been replaced in between.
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
	/*
	 * ENOENT from the reopen means that /proc is not mounted, as in some package builders'
	 * chroots. The path has just been seen to be a regular file, so open it directly.
	 */
	return handle_fd >= 0 && err->sys_errno == ENOENT &&
	       file_adopt(file, open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), path, err);
}

bool file_open(struct file *file, const char *path, struct deltac_error *err)
{
	char outer[PATH_MAX];
	uint64_t base;
	size_t length = embedded_split_path(path, &base);
	bool is_open;

	if (!base || access(path, F_OK) == 0 || !path_format(outer, "%.*s", (int)length, path))
		return file_open_for(file, path, O_RDONLY, err);
	is_open = file_open_for(file, outer, O_RDONLY, err);
	file->path = path;
	if (!is_open || embedded_narrow(file, base))
		return is_open;
	file_close(file);
	return fail(err, DELTAC_WRONG_TYPE, "no ELF image begins at that offset");
}

bool file_open_in_root(struct file *file, int root_fd, const char *path, struct deltac_error *err)
{
	int handle_fd =
		sys_open_path(root_fd, path, SYS_RESOLVE_IN_ROOT | SYS_RESOLVE_NO_MAGICLINKS);

	return reopen(file, handle_fd, path, O_RDONLY, err);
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

bool file_dup(struct file *copy, const struct file *file)
{
	*copy = *file;
	copy->fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	if (file->in_container)
		copy->root_fd = fcntl(file->root_fd, F_DUPFD_CLOEXEC, 0);
	return copy->fd >= 0;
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
	return lies_within(offset, size, file_size(file)) ||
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
		ssize_t got = TEMP_FAILURE_RETRY(pread(file->fd, (char *)to + done, size - done,
						       (off_t)(file->base + offset + done)));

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
	if (now.st_size != file->stat.st_size ||
	    timespec_ns(now.st_mtim) != timespec_ns(file->stat.st_mtim))
		return fail(err, DELTAC_MISMATCH, "it changed while it was read");
	return true;
}

bool is_same_version(const struct stat *then, const struct stat *now)
{
	return is_same_inode(then, now) && then->st_size == now->st_size &&
	       timespec_ns(then->st_mtim) == timespec_ns(now->st_mtim) &&
	       (!now->st_nlink || timespec_ns(then->st_ctim) == timespec_ns(now->st_ctim));
}

bool file_is_as_opened(const struct file *file)
{
	struct stat now;

	return fstat(file->fd, &now) == 0 && is_same_version(&file->stat, &now);
}

void file_await_tick(const struct file *file)
{
	const struct timespec changed = file->stat.st_ctim;
	uint64_t until = timespec_ns(changed) + (changed.tv_nsec ? 1 : COARSEST_TICK_NS);

	/* Timestamps come from the coarse clock. One far ahead of it is another host's. */
	while (until - clock_ns(CLOCK_REALTIME_COARSE) - 1 <
	       (changed.tv_nsec ? NS_PER_SECOND / 10 : COARSEST_TICK_NS))
		usleep(500);
}

bool read_kernel_text(char *text, size_t size, const char *format, ...)
{
	scoped_fd int fd = -1;
	char path[PATH_MAX];
	va_list arguments;
	ssize_t got;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	got = fd < 0 ? -1 : read(fd, text, size - 1);
	text[MAX(got, 0)] = '\0';
	return got > 0;
}

/* Each name comes with a NUL after it, and gets a slash before it. */
char *path_join_upwards(const char *names, size_t size)
{
	char *path = malloc(size + 1);

	for (size_t at = 0, length; path && at < size; at += length + 1) {
		length = strnlen(names + at, size - at - 1);
		path[size - at - length - 1] = '/';
		memcpy(path + size - at - length, names + at, length);
	}
	if (path)
		path[size] = '\0';
	return path;
}
