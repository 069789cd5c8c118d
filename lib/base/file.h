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
};

#define FILE_CLOSED ((struct file){ .fd = -1 })

/* Refuses anything but a regular file, and never waits for a FIFO. */
bool file_open(struct file *file, const char *path, struct deltac_error *err);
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
 * Writes a file of mode 0644 by renaming a finished one into place, so that a
 * reader sees the old contents or the new. A device or a pipe is written to.
 */
bool file_replace(const char *path, const void *data, size_t size, struct deltac_error *err);
#define FILE_TEMPORARY_PREFIX ".deltac-"

/* Writes a file that the user named. */
bool file_write_output(const char *path, const void *data, size_t size, struct deltac_error *err);

/* Like mkdir -p; the folders that it makes have mode 0755 whatever the umask. */
bool make_folders(const char *path, struct deltac_error *err);

/* Fills a buffer of PATH_MAX bytes; false, with ENAMETOOLONG, if the path is longer. */
bool path_format(char *path, const char *format, ...) PRINTF_LIKE(2, 3);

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
