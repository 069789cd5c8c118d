/* Opens and locks the pins, and counts what they hold. eviction.c takes things out. */
#include "watch/ledger.h"

#include <sys/file.h>
#include <sys/inotify.h>

/* On top of what was loaded by hand, so that no rescan can leave the watcher without room. */
#define DEFAULT_MAX_BYTES (128U << 20)

static struct pins *pins_of(struct ledger *ledger)
{
	return &ledger->loader.registry.pins;
}

bool ledger_open(struct ledger *ledger, const struct pins_options *options, uint64_t max_bytes,
		 struct deltac_error *err)
{
	struct pins *pins = pins_of(ledger);
	char lock[PATH_MAX];

	ledger->changes_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	ledger->max_bytes = max_bytes ?: DEFAULT_MAX_BYTES;
	ledger->is_default_limit = !max_bytes;
	ledger->is_stale = true;
	ledger->loader.layout = &layout_native;
	if (!pins_open(pins, options, PINS_CREATE, err) ||
	    (!pins->arch && !registry_create(&ledger->loader.registry, arch_of_host(), err)) ||
	    !pins_serve_traces(pins, err))
		return false;
	if (pins->arch != arch_of_host())
		return fail(err, DELTAC_MISMATCH, "these pins are not for this host's machine");
	for (size_t role = 0; role < MAP_ROLES; role++)
		ledger->fixed_bytes +=
			pins_have(pins, role) ? map_empty_bytes(&pins->maps[role]) : 0;
	/* We never close the lock, and every other command does before it is free for us. */
	path_format(lock, "/proc/self/fd/%d", pins->lock_fd);
	return inotify_add_watch(ledger->changes_fd, lock, IN_CLOSE) >= 0 ||
	       fail_errno(err, "cannot watch its lock");
}

void ledger_close(struct ledger *ledger)
{
	if (ledger->max_bytes)
		drop_fd(&ledger->changes_fd);
	vec_free(&ledger->tables);
	vec_free(&ledger->candidates);
	vec_free(&ledger->evicted);
	vec_free(&ledger->evicted_inner);
	loader_close(&ledger->loader);
}

struct table_use *ledger_table(const struct ledger *ledger, uint64_t key)
{
	return vec_find(&ledger->tables, &key, compare_u64);
}

uint64_t ledger_table_bytes(const struct ledger *ledger, uint64_t inner_bytes)
{
	return inner_bytes + map_entry_bytes(&ledger->loader.registry.pins.maps[MAP_FILES]);
}

uint64_t ledger_inode_bytes(const struct ledger *ledger)
{
	const struct map *maps = ledger->loader.registry.pins.maps;

	return map_entry_bytes(&maps[MAP_INODES]) + map_entry_bytes(&maps[MAP_INODE_PATHS]);
}

bool ledger_count_table(struct ledger *ledger, uint64_t key, uint64_t inner_bytes, bool is_by_watch)
{
	struct table_use *table = ledger_table(ledger, key);

	if (!table) {
		size_t at = vec_count_up_to(&ledger->tables, key);

		if (!vec_reserve(&ledger->tables, 1))
			return false;
		table = ledger->tables.at + at;
		memmove(table + 1, table, (ledger->tables.len++ - at) * sizeof(*table));
		*table = (struct table_use){ .key = key };
	}
	ledger->bytes += ledger_table_bytes(ledger, inner_bytes) - table->bytes;
	table->bytes = ledger_table_bytes(ledger, inner_bytes);
	table->is_by_watch = is_by_watch;
	return true;
}

void ledger_count_inode(struct ledger *ledger, uint64_t file, int change)
{
	struct table_use *table = ledger_table(ledger, file);

	if (table)
		table->inodes += change;
	ledger->inodes += change;
	ledger->bytes += change * (int64_t)ledger_inode_bytes(ledger);
}

static bool count_record(void *context, const void *key, void *value)
{
	const struct loaded_file *file = value;
	struct ledger *ledger = context;
	struct table_use table = { *(const uint64_t *)key,
				   ledger_table_bytes(ledger, file->inner_bytes), 0,
				   file->flags & LOADED_BY_WATCH };

	ledger->needs_repair |= !file->is_whole;
	ledger->bytes += table.bytes;
	ledger->bytes_by_hand += table.is_by_watch ? 0 : table.bytes;
	return vec_push(&ledger->tables, table);
}

static bool count_entry(void *context, const void *key, void *value)
{
	const struct deltac_inode *entry = value;
	struct ledger *ledger = context;

	if (!((const struct deltac_inode_key *)key)->device)
		return true;
	ledger_count_inode(ledger, entry->file, 1);
	if (!(entry->flags & DELTAC_INODE_BY_WATCH))
		ledger->bytes_by_hand += ledger_inode_bytes(ledger);
	return true;
}

static bool recount(struct ledger *ledger, struct deltac_error *err)
{
	const struct map *maps = pins_of(ledger)->maps;

	ledger->tables.len = ledger->inodes = ledger->bytes_by_hand = 0;
	ledger->bytes = ledger->fixed_bytes;
	if (!map_visit(&maps[MAP_FILES], count_record, ledger, err))
		return false;
	vec_sort(&ledger->tables, compare_u64);
	ledger->is_stale = !map_visit(&maps[MAP_INODES], count_entry, ledger, err);
	if (ledger->is_default_limit)
		ledger->max_bytes = DEFAULT_MAX_BYTES + ledger->bytes_by_hand;
	return !ledger->is_stale;
}

bool ledger_lock(struct ledger *ledger, struct deltac_error *err)
{
	int lock_fd = pins_of(ledger)->lock_fd;
	char events[1024];
	struct stat lock;

	if (flock(lock_fd, LOCK_EX) != 0 || fstat(lock_fd, &lock) != 0)
		return fail_errno(err, "cannot lock it");
	if (!lock.st_nlink)
		return fail(err, DELTAC_MISMATCH,
			    "the pins have been destroyed, so the watch ends");
	while (read(ledger->changes_fd, events, sizeof(events)) > 0)
		ledger->is_stale = true;
	return !ledger->is_stale || recount(ledger, err);
}

void ledger_unlock(struct ledger *ledger)
{
	flock(pins_of(ledger)->lock_fd, LOCK_UN);
}
