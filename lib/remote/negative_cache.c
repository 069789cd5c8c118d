/* A set-associative table in a file of 256 KiB, in which a new entry replaces its set's oldest. */
#include "remote/negative_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

#define FILE_NAME "absent"
#define SETS 2048
#define WAYS 8

struct entry {
	uint64_t key;
	uint64_t time; /* in seconds since the epoch */
};

void negative_cache_open(struct negative_cache *cache, const char *dir)
{
	*cache = (struct negative_cache){ dir, memfd_create(FILE_NAME, MFD_CLOEXEC) };
}

void negative_cache_close(struct negative_cache *cache)
{
	drop_fd(&cache->spare_fd);
}

/*
 * The file is opened for each use, so that removing it makes a running watcher forget too. It is
 * private, since it tells which programs have been run.
 */
static int open_table(const struct negative_cache *cache, int flags)
{
	struct deltac_error ignored;
	char path[PATH_MAX];
	int fd = -1;

	if (*cache->dir && path_format(path, "%s/" FILE_NAME, cache->dir) &&
	    (!(flags & O_CREAT) || make_folders(cache->dir, &ignored)))
		fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
	return fd >= 0 ? fd : fcntl(cache->spare_fd, F_DUPFD_CLOEXEC, 0);
}

static off_t offset_of(uint64_t key, size_t way)
{
	return (off_t)((key % SETS * WAYS + way) * sizeof(struct entry));
}

/* An entry from the future, after the clock was set back, counts as very old. */
static uint64_t age_of(const struct entry *entry)
{
	return time(NULL) - entry->time;
}

bool negative_cache_has(const struct negative_cache *cache, uint64_t key, uint64_t max_seconds)
{
	scoped_fd int fd = open_table(cache, 0);
	struct entry set[WAYS] = { 0 };

	if (pread(fd, set, sizeof(set), offset_of(key, 0)) < 0)
		return false;
	for (size_t i = 0; i < WAYS; i++)
		if (set[i].key == key && age_of(&set[i]) < max_seconds)
			return true;
	return false;
}

void negative_cache_add(const struct negative_cache *cache, uint64_t key)
{
	const struct entry entry = { key, time(NULL) };
	scoped_fd int fd = open_table(cache, O_CREAT);
	struct entry set[WAYS] = { 0 };
	size_t oldest = 0;

	if (pread(fd, set, sizeof(set), offset_of(key, 0)) < 0)
		return;
	for (size_t i = 1; i < WAYS && set[oldest].key != key; i++)
		if (set[i].key == key || age_of(&set[i]) > age_of(&set[oldest]))
			oldest = i;
	(void)!pwrite(fd, &entry, sizeof(entry), offset_of(key, oldest));
}
