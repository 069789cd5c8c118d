/*
 * Reading and writing files. Reads use pread and never mmap, so a file that shrinks meanwhile
 * gives an error instead of SIGBUS. A struct file owns its descriptors until file_close, and
 * borrows its path.
 */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <sys/stat.h>

#include "base/error.h"
#include "base/folder.h"
#include "base/path.h"
#include "base/vec.h"

/* The page size of every machine is a multiple of this. */
#define MIN_PAGE_BYTES 4096

/* An open regular file. */
struct file {
	int fd;
	const char *path; /* the caller's string */
	struct stat stat;
	/*
	 * Set for a file in a container. root_fd is then an owned descriptor of the container's
	 * root directory, or -1 if that is gone.
	 */
	bool in_container;
	int root_fd;
	/*
	 * Unless base is 0, it stands for only this part of what `fd` and `stat` describe, and
	 * offsets count from there. See embedded.h.
	 */
	uint64_t base, embedded_size;
};

static inline uint64_t file_size(const struct file *file)
{
	return file->base ? file->embedded_size : (uint64_t)file->stat.st_size;
}

static inline bool is_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/*
 * Are both the status of one inode with the same contents? `cp -p` can keep all but ctime,
 * and unlinking the file changes only that.
 */
bool is_same_version(const struct stat *then, const struct stat *now);

#define FILE_CLOSED ((struct file){ .fd = -1 })

/*
 * Opens a regular file for reading. Anything else, such as a device or a FIFO, fails with
 * DELTAC_WRONG_TYPE and is never opened. After a failure of this or of the next three
 * functions, file_close is still safe. A path that does not exist may name an embedded image.
 */
bool file_open(struct file *file, const char *path, struct deltac_error *err);
/* Like file_open, with flags for open(2). They must not include O_CREAT. */
bool file_open_for(struct file *file, const char *path, int flags, struct deltac_error *err);
/* Like file_open, as if chrooted to root_fd: no symlink or ".." leads out. Needs Linux 5.6. */
bool file_open_in_root(struct file *file, int root_fd, const char *path, struct deltac_error *err);
/* Wraps the descriptor of a regular file. Takes ownership of fd, also when it fails. */
bool file_adopt(struct file *file, int fd, const char *path, struct deltac_error *err);
/* Copies the data into a memfd. `name` serves as its path. */
bool file_from_memory(struct file *file, const void *data, size_t size, const char *name,
		      struct deltac_error *err);
/* Gives `copy` descriptors of its own. */
bool file_dup(struct file *copy, const struct file *file);
void file_close(struct file *file);

/* Reads exactly size bytes. Fails with DELTAC_TRUNCATED if the file is too short. */
bool file_read(const struct file *file, uint64_t offset, void *to, size_t size,
	       struct deltac_error *err);
/* Like file_read, replacing the contents of `bytes`. Checks the range before it allocates. */
bool file_read_vec(const struct file *file, uint64_t offset, uint64_t size, byte_vec *bytes,
		   struct deltac_error *err);
/* Fails with DELTAC_MISMATCH if the file's size or mtime has changed since it was opened. */
bool file_check_unchanged(const struct file *file, struct deltac_error *err);
/* Stricter: is its status still that of the same version? */
bool file_is_as_opened(const struct file *file);
/*
 * Two writes in one clock tick can leave the same timestamps. This waits until any further
 * write would change the file's ctime: a few milliseconds if it has just been written.
 */
void file_await_tick(const struct file *file);

/*
 * Reads the start of a file of /proc or /sys as a string, from the path that the format gives.
 * False, and the text is "", if the file is empty or cannot be read.
 */
bool read_kernel_text(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* False, with errno set, unless all of it was written. */
bool write_all(int fd, const void *data, size_t size);

/*
 * Writes one of deltac's own files atomically, with mode 0644: a temporary file is renamed
 * into place, so a reader sees either the old contents or the new. A symlink at the path is
 * replaced, not followed.
 */
bool file_replace(const char *path, const void *data, size_t size, struct deltac_error *err);
/* Like file_replace, with a mode. With must_be_new, it fails with EEXIST if the name is taken. */
bool file_install(const char *path, mode_t mode, bool must_be_new, const void *data, size_t size,
		  struct deltac_error *err);
#define FILE_TEMPORARY_PREFIX ".deltac-"

/*
 * Writes a file that the user named, as a shell's `>` would: through symlinks, to devices and
 * pipes, and under the umask. A regular file is still replaced atomically, and keeps its mode
 * and, if we may set it, its owner.
 */
bool file_write_output(const char *path, const void *data, size_t size, struct deltac_error *err);
/* The same, but a new file gets mode 0600 and, unless that is -1, this owner. */
bool file_write_private_output(const char *path, uid_t owner, const void *data, size_t size,
			       struct deltac_error *err);
/* Puts a private file of that user's in the place of whatever has the name. The user may have put a
 * link there. */
bool file_write_for_user(const char *path, uid_t user, gid_t group, const void *data, size_t size,
			 struct deltac_error *err);

/* The absolute path whose names are these, innermost first, each with a NUL. The caller frees it.
 */
char *path_join_upwards(const char *names, size_t size);

#endif
