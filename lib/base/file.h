/*
 * Reading and writing files. Nothing is mapped, so a file that shrinks while it
 * is read gives an error and no signal.
 */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <sys/stat.h>

#include "base/error.h"
#include "base/vec.h"

/* An open regular file. */
struct file {
	int fd;
	const char *path; /* the caller's string */
	struct stat stat;
	/* For a file of another root than ours: that folder, owned, or -1 if it has gone. */
	bool in_container;
	int root_fd;
};

static inline bool is_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

#define FILE_CLOSED ((struct file){ .fd = -1 })

/* Refuses anything but a regular file, without opening it: never a device or a FIFO. */
bool file_open(struct file *file, const char *path, struct deltac_error *err);
/* The same with flags for open(2), of which O_CREAT is not one. */
bool file_open_for(struct file *file, const char *path, int flags, struct deltac_error *err);
/* The same as if after chroot: no link or ".." leads out of the root. Needs Linux 5.6. */
bool file_open_in_root(struct file *file, int root_fd, const char *path, struct deltac_error *err);
/* Takes over fd, even when it fails. */
bool file_adopt(struct file *file, int fd, const char *path, struct deltac_error *err);
/* A nameless file with a copy of the data. */
bool file_from_memory(struct file *file, const void *data, size_t size, const char *name,
		      struct deltac_error *err);
void file_close(struct file *file);

bool file_read(const struct file *file, uint64_t offset, void *to, size_t size,
	       struct deltac_error *err);
/* Replaces the contents of bytes. The range is checked before memory is taken. */
bool file_read_vec(const struct file *file, uint64_t offset, uint64_t size, byte_vec *bytes,
		   struct deltac_error *err);
/* Fails if the file was written to since it was opened. */
bool file_check_unchanged(const struct file *file, struct deltac_error *err);

/*
 * Writes a file of deltac's own, with mode 0644, by renaming a finished one into
 * place. A reader sees the old contents or the new. A link there is replaced.
 */
bool file_replace(const char *path, const void *data, size_t size, struct deltac_error *err);
#define FILE_TEMPORARY_PREFIX ".deltac-"

/*
 * Writes a file that the user named, as a shell's `>` would: through links, to
 * devices and pipes, and under the umask. A regular file is replaced by renaming.
 */
bool file_write_output(const char *path, const void *data, size_t size, struct deltac_error *err);

/* Like mkdir -p; the folders that it makes have mode 0755 whatever the umask. */
bool make_folders(const char *path, struct deltac_error *err);

/* Fills a buffer of PATH_MAX bytes; false, with ENAMETOOLONG, if the path is longer. */
bool path_format(char *path, const char *format, ...) PRINTF_LIKE(2, 3);

/* Does it lead to a file through none of /proc's links to open files? False before Linux 5.6. */
bool path_resolves_plainly(const char *path);

/* Is it the folder or below it, once all links are followed? */
bool path_lies_under(const char *path, const char *folder);

/*
 * Adds the regular files below a folder to paths, sorted, following no link
 * but the folder itself. An unreadable subfolder is passed to the sink and
 * counted in *unreadable.
 */
bool walk_folder(const char *folder, string_vec *paths, warning_sink *sink, size_t *unreadable,
		 struct deltac_error *err);

#endif
