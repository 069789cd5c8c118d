/* Each writer reserves its extent under the lock, and fills it outside. */
#include "archive/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include "base/bounds.h"

#define CHUNK_BYTES (256U << 10)
/* Copies of files leave this much of the file system free, or half of what was free if less. */
#define HEADROOM_BYTES (1ULL << 30)

static const char *folder(void)
{
	const char *named = secure_getenv("TMPDIR");

	return named && *named ? named : "/var/tmp";
}

void spool_close(struct spool *spool)
{
	for (size_t i = 0; i < SPOOL_PLACES; i++)
		drop_fd(&spool->areas[i].fd);
}

static bool open_area(struct spool_area *area, enum spool_place place)
{
	struct statvfs system;

	if (place == SPOOL_MEMORY) {
		area->fd = memfd_create("deltac", MFD_CLOEXEC);
		area->file_limit = LIMIT_SPOOLED_MEMORY_BYTES;
		return area->fd >= 0;
	}
	area->fd = open(folder(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	area->file_limit = UINT64_MAX;
	/* A tmpfs without a size has no blocks. */
	if (area->fd >= 0 && fstatvfs(area->fd, &system) == 0 && system.f_blocks) {
		uint64_t free_bytes = (uint64_t)system.f_bavail * system.f_frsize;

		area->file_limit = free_bytes - MIN(free_bytes / 2, HEADROOM_BYTES);
	}
	return area->fd >= 0;
}

/* Sets extent->at, from its size and place. */
static bool reserve(struct spool *spool, struct extent *extent, bool is_file,
		    struct deltac_error *err)
{
	struct spool_area *area = &spool->areas[extent->place];
	bool ok;

	pthread_mutex_lock(&spool->lock);
	ok = (area->fd >= 0 || open_area(area, extent->place) ||
	      fail_errno(err, "cannot make a temporary file")) &&
	     (!is_file || lies_within(area->size, extent->size, area->file_limit) ||
	      fail(err, DELTAC_TOO_LARGE, "no room for a temporary file"));
	extent->at = area->size;
	area->size += ok ? extent->size : 0;
	pthread_mutex_unlock(&spool->lock);
	return ok;
}

/* After a failure, the whole extent's room is given back. */
static bool write_into(const struct spool *spool, struct extent extent, uint64_t offset,
		       const byte_vec *bytes, struct deltac_error *err)
{
	int fd = spool->areas[extent.place].fd;

	for (size_t done = 0; done < bytes->len;) {
		ssize_t put = TEMP_FAILURE_RETRY(pwrite(fd, bytes->at + done, bytes->len - done,
							(off_t)(extent.at + offset + done)));

		if (put < 0) {
			error_set(err, DELTAC_SYSTEM, errno, "cannot write a temporary file");
			(void)!fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					 (off_t)extent.at, (off_t)extent.size);
			return false;
		}
		done += put;
	}
	return true;
}

bool spool_put(struct spool *spool, const byte_vec *bytes, struct extent *extent,
	       struct deltac_error *err)
{
	for (*extent = (struct extent){ .size = bytes->len }; extent->place < SPOOL_PLACES;
	     extent->place++)
		if (reserve(spool, extent, false, err) && write_into(spool, *extent, 0, bytes, err))
			return true;
	*extent = (struct extent){ 0 };
	return false;
}

bool spool_get(const struct spool *spool, struct extent extent, byte_vec *bytes,
	       struct deltac_error *err)
{
	const struct file file = { .fd = spool->areas[extent.place].fd, .stat.st_size = INT64_MAX };

	return file_read_vec(&file, extent.at, extent.size, bytes, err);
}

static bool copy_into(const struct spool *spool, struct extent extent, const struct file *file,
		      struct deltac_error *err)
{
	scoped_free byte_vec chunk = { 0 };

	for (uint64_t at = 0; at < extent.size; at += chunk.len)
		if (!file_read_vec(file, at, MIN(extent.size - at, CHUNK_BYTES), &chunk, err) ||
		    !write_into(spool, extent, at, &chunk, err))
			return false;
	return true;
}

bool spool_put_file(struct spool *spool, const struct file *file, struct extent *extent,
		    struct deltac_error *err)
{
	for (*extent = (struct extent){ .size = file->stat.st_size }; extent->place < SPOOL_PLACES;
	     extent->place++)
		if (reserve(spool, extent, true, err) && copy_into(spool, *extent, file, err))
			return true;
	*extent = (struct extent){ 0 };
	return false;
}

int spool_get_file(const struct spool *spool, struct extent extent, struct deltac_error *err)
{
	scoped_fd int fd = memfd_create("deltac", MFD_CLOEXEC);
	off_t at = (off_t)extent.at, end = (off_t)(extent.at + extent.size);

	while (fd >= 0 && at < end &&
	       sendfile(fd, spool->areas[extent.place].fd, &at, end - at) > 0)
		;
	if (at == end)
		return take_fd(&fd);
	error_set(err, DELTAC_SYSTEM, errno, "cannot copy");
	return -1;
}
