/* Each writer reserves its extent under the lock, and fills it outside. */
#include "archive/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define CHUNK_BYTES (256U << 10)

static const char *folder(void)
{
	const char *named = secure_getenv("TMPDIR");

	return named && *named ? named : "/var/tmp";
}

void spool_close(struct spool *spool)
{
	drop_fd(&spool->fd);
}

static bool reserve(struct spool *spool, uint64_t size, struct extent *extent,
		    struct deltac_error *err)
{
	bool ok;

	pthread_mutex_lock(&spool->lock);
	if (spool->fd < 0)
		spool->fd = open(folder(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	/* In a container, the store may be the only folder that can be written. */
	if (spool->fd < 0)
		spool->fd = memfd_create("deltac", MFD_CLOEXEC);
	ok = spool->fd >= 0 || fail_errno(err, "cannot make a temporary file");
	*extent = (struct extent){ spool->size, size };
	spool->size += size;
	pthread_mutex_unlock(&spool->lock);
	return ok;
}

static bool write_at(const struct spool *spool, const byte_vec *bytes, uint64_t at,
		     struct deltac_error *err)
{
	for (size_t done = 0; done < bytes->len;) {
		ssize_t put = TEMP_FAILURE_RETRY(
			pwrite(spool->fd, bytes->at + done, bytes->len - done, (off_t)(at + done)));

		if (put < 0)
			return fail_errno(err, "cannot write a temporary file in %s", folder());
		done += put;
	}
	return true;
}

bool spool_put(struct spool *spool, const byte_vec *bytes, struct extent *extent,
	       struct deltac_error *err)
{
	return reserve(spool, bytes->len, extent, err) && write_at(spool, bytes, extent->at, err);
}

bool spool_get(const struct spool *spool, struct extent extent, byte_vec *bytes,
	       struct deltac_error *err)
{
	const struct file file = { .fd = spool->fd, .stat.st_size = INT64_MAX };

	return file_read_vec(&file, extent.at, extent.size, bytes, err);
}

bool spool_put_file(struct spool *spool, const struct file *file, struct extent *extent,
		    struct deltac_error *err)
{
	scoped_free byte_vec chunk = { 0 };

	if (!reserve(spool, file->stat.st_size, extent, err))
		return false;
	for (uint64_t at = 0; at < extent->size; at += chunk.len)
		if (!file_read_vec(file, at, MIN(extent->size - at, CHUNK_BYTES), &chunk, err) ||
		    !write_at(spool, &chunk, extent->at + at, err))
			return false;
	return true;
}

int spool_get_file(const struct spool *spool, struct extent extent, struct deltac_error *err)
{
	scoped_fd int fd = memfd_create("deltac", MFD_CLOEXEC);
	off_t at = (off_t)extent.at, end = (off_t)(extent.at + extent.size);

	while (fd >= 0 && at < end && sendfile(fd, spool->fd, &at, end - at) > 0)
		;
	if (at == end)
		return take_fd(&fd);
	error_set(err, DELTAC_SYSTEM, errno, "cannot copy");
	return -1;
}
