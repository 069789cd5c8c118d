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

static const struct map described = {
	.fd = -1,
	.name = WATCH_STATUS_NAME,
	.shape = { BPF_MAP_TYPE_HASH, sizeof(struct deltac_inode_key), sizeof(struct refusal),
		   MAX_REFUSALS + 1, 0 },
};

union record {
	struct refusal refusal;
	struct watcher_record watcher;
};

static const char *path_in(const char *dir, const char *name, char *path)
{
	path_format(path, "%s/%s", dir, name);
	return path;
}

static int open_lock(const char *dir)
{
	char path[PATH_MAX];

	return open(path_in(dir, WATCH_LOCK_NAME, path),
		    O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool open_map(struct map *map, const char *dir, bool read_only, struct deltac_error *err)
{
	char path[PATH_MAX];

	*map = described;
	return map_open(map, path_in(dir, map->name, path), read_only, err) &&
	       (memcmp(&map->shape, &described.shape, sizeof(map->shape)) == 0 ||
		fail(err, DELTAC_MISMATCH, "pin %s is not the map that deltac made", map->name));
}

static bool take_lock(struct watch_status *status, const char *dir, struct deltac_error *err)
{
	union record other = { 0 };
	char path[PATH_MAX];
	struct stat lock;

	mkdir(path_in(dir, WATCH_LOCK_NAME, path), 0700);
	status->lock_fd = open_lock(dir);
	if (status->lock_fd < 0 || fstat(status->lock_fd, &lock) != 0)
		return fail_errno(err, "cannot open " WATCH_LOCK_NAME);
	if (lock.st_uid != geteuid() || lock.st_mode & (S_IRWXG | S_IRWXO))
		return fail(
			err, DELTAC_MISMATCH,
			"another user could hold the watcher's lock: remove the folder " WATCH_LOCK_NAME);
	for (int i = 0; i < LOCK_TRIES; i++, usleep(LOCK_PAUSE_US))
		if (flock(status->lock_fd, LOCK_EX | LOCK_NB) == 0)
			return true;
	if (open_map(&status->map, dir, true, err))
		bpf_map_lookup_elem(status->map.fd, &watcher_key, &other);
	return fail(err, DELTAC_MISMATCH,
		    "another `deltac watch` is already running on these pins, as process %u",
		    other.watcher.pid);
}

bool watch_status_claim(struct watch_status *status, const struct pins *pins,
			const struct watcher_record *watcher, struct deltac_error *err)
{
	union record record = { 0 };
	char path[PATH_MAX];
	struct stat meta;

	/* The rescan may have made the pins, without the watcher's mode and group. */
	if (!take_lock(status, pins->dir, err) || !pins_update_access(pins, err))
		return false;
	if (!open_map(&status->map, pins->dir, false, err)) {
		if (err->sys_errno != ENOENT || !map_create(&status->map, err))
			return false;
		if (bpf_obj_pin(status->map.fd, path_in(pins->dir, described.name, path)) != 0)
			return fail_bpf(err, "pin", &status->map);
	}
	if (stat(path_in(pins->dir, pins->maps[MAP_META].name, path), &meta) != 0 ||
	    chown(path_in(pins->dir, described.name, path), -1, meta.st_gid) != 0 ||
	    chmod(path, meta.st_mode & ACCESSPERMS) != 0)
		return fail_errno(err, "cannot set the mode and group of %s", described.name);
	record.watcher = *watcher;
	return map_write(&status->map, &watcher_key, &record, 1, err);
}

void watch_status_close(struct watch_status *status)
{
	drop_fd(&status->map.fd);
	drop_fd(&status->lock_fd);
}

bool refusal_find(const struct watch_status *status, const struct deltac_inode_key *key,
		  struct refusal *refusal)
{
	return key->device && bpf_map_lookup_elem(status->map.fd, key, refusal) == 0;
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

void refusal_put(const struct watch_status *status, const struct refusal *refusal)
{
	struct refusal oldest = { .time_ns = UINT64_MAX };
	struct deltac_error ignored;

	if (map_write(&status->map, &refusal->key, refusal, 1, &ignored) ||
	    !map_visit(&status->map, keep_oldest, &oldest, &ignored))
		return;
	refusal_remove(status, &oldest.key);
	map_write(&status->map, &refusal->key, refusal, 1, &ignored);
}

void refusal_remove(const struct watch_status *status, const struct deltac_inode_key *key)
{
	if (key->device)
		bpf_map_delete_elem(status->map.fd, key);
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
	scoped(watch_status_close) struct watch_status status = WATCH_STATUS_CLOSED;

	*report = (struct watch_report){ 0 };
	if (!pins->arch || pins->layout != &layout_native)
		return true;
	if (!open_map(&status.map, pins->dir, true, err))
		return err->sys_errno == ENOENT;
	if (!map_visit(&status.map, add_to_report, report, err))
		return false;
	drop_overtaken(pins, &report->refusals);
	vec_sort(&report->refusals, compare_u64);
	report->has_run = true;
	report->kernel_bytes = map_kernel_bytes(&status.map, 0);
	status.lock_fd = open_lock(pins->dir);
	/* Only root can open the lock. For others, the process must tell. */
	if (status.lock_fd >= 0)
		report->is_alive = flock(status.lock_fd, LOCK_SH | LOCK_NB) != 0;
	else
		report->is_alive = report->watcher.pid &&
				   (kill((pid_t)report->watcher.pid, 0) == 0 || errno == EPERM);
	return true;
}
