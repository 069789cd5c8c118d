/* Keeps the watcher's lock, and the map deltac_watch. The record with key 0 is the watcher's. */
#include "pins/watch_status.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#include "pins/inodes.h"

/* A child of a watcher that was just killed may hold the lock for a moment, and so may `list`. */
#define LOCK_TRIES 50
#define LOCK_PAUSE_US 10000

static const struct deltac_inode_key watcher_key;

union record {
	struct refusal refusal;
	struct watcher_record watcher;
};

_Static_assert(sizeof(union record) == WATCH_RECORD_BYTES, "the pinned map's shape");

static int open_lock(const struct pins *pins, bool create)
{
	char path[PATH_MAX];

	if (path_format(path, "%s/" WATCH_LOCK_NAME, pins->dir) && create)
		mkdir(path, 0700);
	return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool watch_status_claim(int *lock_fd, const struct pins *pins, const struct watcher_record *watcher,
			struct deltac_error *err)
{
	const struct map *map = &pins->maps[MAP_WATCH];
	union record record = { 0 };
	struct stat lock;

	*lock_fd = open_lock(pins, true);
	if (*lock_fd < 0 || fstat(*lock_fd, &lock) != 0)
		return fail_errno(err, "cannot open " WATCH_LOCK_NAME);
	if (lock.st_uid != geteuid() || lock.st_mode & (S_IRWXG | S_IRWXO))
		return fail(
			err, DELTAC_MISMATCH,
			"another user could hold the watcher's lock: remove the folder " WATCH_LOCK_NAME);
	record.watcher = *watcher;
	for (int i = 0; i < LOCK_TRIES; i++, usleep(LOCK_PAUSE_US))
		if (flock(*lock_fd, LOCK_EX | LOCK_NB) == 0)
			return map_write(map, &watcher_key, &record, 1, err);
	bpf_map_lookup_elem(map->fd, &watcher_key, &record);
	return fail(err, DELTAC_MISMATCH,
		    "another `deltac watch` is already running on these pins, as process %u",
		    record.watcher.pid);
}

bool refusal_find(const struct pins *pins, const struct deltac_inode_key *key,
		  struct refusal *refusal)
{
	return key->device && bpf_map_lookup_elem(pins->maps[MAP_WATCH].fd, key, refusal) == 0;
}

static bool keep_oldest(void *context, const void *key, void *value)
{
	const struct refusal *refusal = value;
	struct refusal *oldest = context;
	int lead = (refusal->policy == RETRY_WHEN_FOUND) - (oldest->policy == RETRY_WHEN_FOUND);

	if (((const struct deltac_inode_key *)key)->device &&
	    (lead ? lead > 0 : refusal->time_ns < oldest->time_ns))
		*oldest = *refusal;
	return true;
}

void refusal_put(const struct pins *pins, const struct refusal *refusal)
{
	struct refusal oldest = { .time_ns = UINT64_MAX };
	struct deltac_error ignored;

	if (map_write(&pins->maps[MAP_WATCH], &refusal->key, refusal, 1, &ignored) ||
	    !map_visit(&pins->maps[MAP_WATCH], keep_oldest, &oldest, &ignored))
		return;
	refusal_remove(pins, &oldest.key);
	map_write(&pins->maps[MAP_WATCH], &refusal->key, refusal, 1, &ignored);
}

void refusal_remove(const struct pins *pins, const struct deltac_inode_key *key)
{
	if (key->device)
		bpf_map_delete_elem(pins->maps[MAP_WATCH].fd, key);
}

static bool add_to_report(void *context, const void *key, void *value)
{
	struct watch_report *report = context;
	union record *record = value;

	if (!((const struct deltac_inode_key *)key)->device) {
		report->watcher = record->watcher;
		return true;
	}
	record->refusal.cause[sizeof(record->refusal.cause) - 1] = '\0';
	record->refusal.path[sizeof(record->refusal.path) - 1] = '\0';
	return vec_push(&report->refusals, record->refusal);
}

/* The watcher does not learn that a file which it has refused was then loaded by hand. */
static void drop_overtaken(const struct pins *pins, refusal_vec *refusals)
{
	struct deltac_inode entry;
	size_t kept = 0;

	vec_each (refusal, refusals)
		if (!inodes_find(&pins->maps[MAP_INODES], &refusal->key, &entry) ||
		    entry.flags & DELTAC_INODE_BY_WATCH ||
		    !deltac_inode_is_unchanged(&entry.state, &refusal->state))
			refusals->at[kept++] = *refusal;
	refusals->len = kept;
}

bool watch_status_read(const struct pins *pins, struct watch_report *report,
		       struct deltac_error *err)
{
	scoped_fd int lock_fd = -1;

	*report = (struct watch_report){ 0 };
	if (!pins->arch || !pins_have(pins, MAP_WATCH))
		return true;
	if (!map_visit(&pins->maps[MAP_WATCH], add_to_report, report, err))
		return false;
	drop_overtaken(pins, &report->refusals);
	vec_sort(&report->refusals, compare_u64);
	lock_fd = open_lock(pins, false);
	/* Only root can open the lock. For others, the process must tell. */
	if (lock_fd >= 0)
		report->is_alive = flock(lock_fd, LOCK_SH | LOCK_NB) != 0;
	else
		report->is_alive = report->watcher.pid &&
				   (kill((pid_t)report->watcher.pid, 0) == 0 || errno == EPERM);
	return true;
}
