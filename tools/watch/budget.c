/* Opens and locks the pins, and counts what they hold. eviction.c takes things out. */
#include "watch/budget.h"

#include <sys/file.h>
#include <sys/inotify.h>

/* On top of what was loaded by hand, so that no rescan can leave the watcher without room. */
#define DEFAULT_MAX_BYTES (128U << 20)

static struct pins *pins_of(struct budget *budget)
{
	return &budget->loader.registry.pins;
}

bool budget_open(struct budget *budget, const struct pins_options *options, uint64_t max_bytes,
		 struct deltac_error *err)
{
	struct pins *pins = pins_of(budget);
	char lock[PATH_MAX];

	budget->changes_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	budget->max_bytes = max_bytes ?: DEFAULT_MAX_BYTES;
	budget->is_default_limit = !max_bytes;
	budget->is_stale = true;
	budget->loader.layout = &layout_native;
	if (!pins_open(pins, options, PINS_CREATE, err) ||
	    (!pins->arch && !registry_create(&budget->loader.registry, arch_of_host(), err)) ||
	    !pins_serve_traces(pins, err))
		return false;
	if (pins->arch != arch_of_host())
		return fail(err, DELTAC_MISMATCH, "these pins are not for this host's machine");
	for (size_t role = 0; role < MAP_ROLES; role++)
		budget->fixed_bytes +=
			pins_have(pins, role) ? map_empty_bytes(&pins->maps[role]) : 0;
	/* We never close the lock, and every other command does before it is free for us. */
	path_format(lock, "/proc/self/fd/%d", pins->lock_fd);
	return inotify_add_watch(budget->changes_fd, lock, IN_CLOSE) >= 0 ||
	       fail_errno(err, "cannot watch its lock");
}

void budget_close(struct budget *budget)
{
	if (budget->max_bytes)
		drop_fd(&budget->changes_fd);
	vec_free(&budget->tables);
	vec_free(&budget->candidates);
	vec_free(&budget->evicted);
	vec_free(&budget->evicted_inner);
	loader_close(&budget->loader);
}

struct table_use *budget_table(const struct budget *budget, uint64_t key)
{
	return vec_find(&budget->tables, &key, compare_u64);
}

uint64_t budget_table_bytes(const struct budget *budget, uint64_t inner_bytes)
{
	return inner_bytes + map_entry_bytes(&budget->loader.registry.pins.maps[MAP_FILES]);
}

uint64_t budget_inode_bytes(const struct budget *budget)
{
	const struct map *maps = budget->loader.registry.pins.maps;

	return map_entry_bytes(&maps[MAP_INODES]) + map_entry_bytes(&maps[MAP_INODE_PATHS]);
}

bool budget_count_table(struct budget *budget, uint64_t key, uint64_t inner_bytes, bool is_by_watch)
{
	struct table_use *table = budget_table(budget, key);

	if (!table) {
		size_t at = vec_count_up_to(&budget->tables, key);

		if (!vec_reserve(&budget->tables, 1))
			return false;
		table = budget->tables.at + at;
		memmove(table + 1, table, (budget->tables.len++ - at) * sizeof(*table));
		*table = (struct table_use){ .key = key };
	}
	budget->bytes += budget_table_bytes(budget, inner_bytes) - table->bytes;
	table->bytes = budget_table_bytes(budget, inner_bytes);
	table->is_by_watch = is_by_watch;
	return true;
}

void budget_count_inode(struct budget *budget, uint64_t file, int change)
{
	struct table_use *table = budget_table(budget, file);

	if (table)
		table->inodes += change;
	budget->inodes += change;
	budget->bytes += change * (int64_t)budget_inode_bytes(budget);
}

static bool count_record(void *context, const void *key, void *value)
{
	const struct loaded_file *file = value;
	struct budget *budget = context;
	struct table_use table = { *(const uint64_t *)key,
				   budget_table_bytes(budget, file->inner_bytes), 0,
				   file->flags & LOADED_BY_WATCH };

	budget->needs_repair |= !file->is_whole;
	budget->bytes += table.bytes;
	budget->bytes_by_hand += table.is_by_watch ? 0 : table.bytes;
	return vec_push(&budget->tables, table);
}

static bool count_entry(void *context, const void *key, void *value)
{
	const struct deltac_inode *entry = value;
	struct budget *budget = context;

	if (!((const struct deltac_inode_key *)key)->device)
		return true;
	budget_count_inode(budget, entry->file, 1);
	if (!(entry->flags & DELTAC_INODE_BY_WATCH))
		budget->bytes_by_hand += budget_inode_bytes(budget);
	return true;
}

static bool recount(struct budget *budget, struct deltac_error *err)
{
	const struct map *maps = pins_of(budget)->maps;

	budget->tables.len = budget->inodes = budget->bytes_by_hand = 0;
	budget->bytes = budget->fixed_bytes;
	if (!map_visit(&maps[MAP_FILES], count_record, budget, err))
		return false;
	vec_sort(&budget->tables, compare_u64);
	budget->is_stale = !map_visit(&maps[MAP_INODES], count_entry, budget, err);
	if (budget->is_default_limit)
		budget->max_bytes = DEFAULT_MAX_BYTES + budget->bytes_by_hand;
	return !budget->is_stale;
}

bool budget_lock(struct budget *budget, struct deltac_error *err)
{
	int lock_fd = pins_of(budget)->lock_fd;
	char events[1024];
	struct stat lock;

	if (flock(lock_fd, LOCK_EX) != 0 || fstat(lock_fd, &lock) != 0)
		return fail_errno(err, "cannot lock it");
	if (!lock.st_nlink)
		return fail(err, DELTAC_MISMATCH,
			    "the pins have been destroyed, so the watch ends");
	while (read(budget->changes_fd, events, sizeof(events)) > 0)
		budget->is_stale = true;
	return !budget->is_stale || recount(budget, err);
}

void budget_unlock(struct budget *budget)
{
	flock(pins_of(budget)->lock_fd, LOCK_UN);
}
