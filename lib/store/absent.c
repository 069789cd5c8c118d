/* A set-associative table in a file of 256 KiB, in which a new entry replaces its set's oldest. */
#include "store/absent.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

#define ABSENT_NAME "absent"
#define SETS 2048
#define WAYS 8

struct entry {
	uint64_t question;
	uint64_t time; /* in seconds since the epoch */
};

void absent_open(struct absent *absent, const struct store *store)
{
	*absent = (struct absent){ store, memfd_create(ABSENT_NAME, MFD_CLOEXEC) };
}

void absent_close(struct absent *absent)
{
	drop_fd(&absent->spare_fd);
}

/*
 * The file is opened for each use, so that removing it makes a running watcher forget too. It is
 * private, since it tells which programs have been run.
 */
static int open_table(const struct absent *absent, int flags)
{
	const struct store *store = absent->store;
	struct deltac_error ignored;
	char path[PATH_MAX];
	int fd = -1;

	if (*store->dir && store->trusted && path_format(path, "%s/" ABSENT_NAME, store->dir) &&
	    (!(flags & O_CREAT) || make_folders(store->dir, &ignored)))
		fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
	return fd >= 0 ? fd : fcntl(absent->spare_fd, F_DUPFD_CLOEXEC, 0);
}

static off_t offset_of(uint64_t question, size_t way)
{
	return (off_t)((question % SETS * WAYS + way) * sizeof(struct entry));
}

/* An entry from the future, after the clock was set back, counts as very old. */
static uint64_t age_of(const struct entry *entry)
{
	return time(NULL) - entry->time;
}

bool absent_has(const struct absent *absent, uint64_t question, uint64_t max_seconds)
{
	scoped_fd int fd = open_table(absent, 0);
	struct entry set[WAYS] = { 0 };

	if (pread(fd, set, sizeof(set), offset_of(question, 0)) < 0)
		return false;
	for (size_t i = 0; i < WAYS; i++)
		if (set[i].question == question && age_of(&set[i]) < max_seconds)
			return true;
	return false;
}

void absent_add(const struct absent *absent, uint64_t question)
{
	const struct entry entry = { question, time(NULL) };
	scoped_fd int fd = open_table(absent, O_CREAT);
	struct entry set[WAYS] = { 0 };
	size_t oldest = 0;

	if (pread(fd, set, sizeof(set), offset_of(question, 0)) < 0)
		return;
	for (size_t i = 1; i < WAYS && set[oldest].question != question; i++)
		if (set[i].question == question || age_of(&set[i]) > age_of(&set[oldest]))
			oldest = i;
	(void)!pwrite(fd, &entry, sizeof(entry), offset_of(question, oldest));
}
