/*
 * Chooses what leaves the pins, and takes it out in the order that pins/registry.h asks for.
 *
 * The hook notes the time whenever an inode is mapped, and a scan of all VMAs does so for all that
 * are. So an inode whose time is older than the last scan is mapped by no process, however
 * long ago that scan was. A new one is needed only when all of those have been evicted.
 */
#include "watch/budget.h"

/* The rest of each map is left for loading by hand. */
#define MAX_TABLES (DELTAC_MAX_TABLES / 16UL * 15)
#define MAX_INODES (DELTAC_MAX_INODES / 16UL * 15)

static bool add_candidate(void *context, const void *key, void *value)
{
	const struct deltac_inode *entry = value;
	struct budget *budget = context;

	return !(entry->flags & DELTAC_INODE_BY_WATCH) ||
	       vec_push(&budget->candidates,
			(struct candidate){ hooks_last_use_ns(budget->hooks, key),
					    *(const struct deltac_inode_key *)key, entry->file,
					    entry->cookie });
}

bool budget_note_scan(struct budget *budget, uint64_t began_ns, struct deltac_error *err)
{
	budget->candidates.len = budget->next_candidate = 0;
	budget->scan_ns = began_ns;
	vec_each (table, &budget->tables)
		if (table->is_by_watch && !table->inodes &&
		    !vec_push(&budget->candidates, (struct candidate){ .file = table->key }))
			return fail_memory(err);
	if (!map_visit(&budget->loader.registry.pins.maps[MAP_INODES], add_candidate, budget, err))
		return false;
	vec_sort(&budget->candidates, compare_u64);
	return true;
}

/* The hook's map may have dropped the inode since the scan. */
static bool is_unmapped(const struct budget *budget, const struct candidate *candidate)
{
	return !candidate->key.device ||
	       (candidate->used_ns < budget->scan_ns &&
		hooks_last_use_ns(budget->hooks, &candidate->key) < budget->scan_ns);
}

bool budget_is_mapped(const struct budget *budget, const struct loaded_file *file,
		      const struct deltac_inode_key *except)
{
	const struct map *inodes = &budget->loader.registry.pins.maps[MAP_INODES];
	struct deltac_inode entry;

	vec_each (candidate, &budget->candidates)
		if (candidate->file == file->key && !inode_key_is_same(&candidate->key, except) &&
		    !is_unmapped(budget, candidate) &&
		    inodes_find(inodes, &candidate->key, &entry) && inode_matches(&entry, file))
			return true;
	return false;
}

static void evict_table(struct budget *budget, struct table_use *table)
{
	const struct registry *registry = &budget->loader.registry;
	struct deltac_error ignored;
	struct loaded_file file;

	if (!registry_find(registry, table->key, &file) || !vec_reserve(&budget->evicted, 1) ||
	    !vec_reserve(&budget->evicted_inner, 1) ||
	    !registry_mark_for_sweep(registry, &file, &ignored))
		return;
	budget->evicted.at[budget->evicted.len++] = file.key;
	if (file.inner_bytes)
		budget->evicted_inner.at[budget->evicted_inner.len++] = file.key;
	budget->evictions++;
	budget->bytes -= table->bytes;
	memmove(table, table + 1, (vec_last(&budget->tables) - table) * sizeof(*table));
	budget->tables.len--;
}

/* The entry may have been replaced since the scan, or be entered by hand by now. */
static void evict(struct budget *budget, struct candidate *candidate)
{
	const struct pins *pins = &budget->loader.registry.pins;
	struct inode_record record = { .key = candidate->key };
	struct table_use *table;

	if (record.key.device && inodes_find(&pins->maps[MAP_INODES], &record.key, &record.entry) &&
	    record.entry.file == candidate->file && record.entry.flags & DELTAC_INODE_BY_WATCH) {
		inodes_remove(inode_maps_of(pins, NULL), &record.key, record.entry.check);
		budget_count_inode(budget, candidate->file, -1);
		hooks_keep_quiet(budget->hooks,
				 &(struct inode_id){ record.key, record.entry.state }, 0);
	}
	table = budget_table(budget, candidate->file);
	if (table && table->is_by_watch && !table->inodes)
		evict_table(budget, table);
	*candidate = (struct candidate){ 0 };
}

void budget_finish_evictions(struct budget *budget)
{
	const struct map *maps = budget->loader.registry.pins.maps;
	struct deltac_error ignored;

	if (!map_delete(&maps[MAP_OUTER], budget->evicted_inner.at, budget->evicted_inner.len,
			&ignored) ||
	    !map_delete(&maps[MAP_FILES], budget->evicted.at, budget->evicted.len, &ignored))
		budget->is_stale = true;
	budget->evicted.len = budget->evicted_inner.len = 0;
}

static bool fits(const struct budget *budget, uint64_t bytes)
{
	return budget->bytes + bytes <= budget->max_bytes &&
	       (!bytes || (budget->tables.len < MAX_TABLES && budget->inodes <= MAX_INODES));
}

/* A table's bytes are shared among its inodes. */
static uint64_t bytes_of(const struct budget *budget, const struct candidate *candidate)
{
	const struct table_use *table = budget_table(budget, candidate->file);

	return budget_inode_bytes(budget) +
	       (table && table->is_by_watch ? table->bytes / MAX(table->inodes, 1) : 0);
}

/* Finds the user who must give way to `owner`, and how many bytes they have too many. */
static uint64_t find_excess(const struct budget *budget, uint64_t bytes, uid_t owner, uid_t *user)
{
	scoped(intern_free) struct intern users = INTERN_OF(uint32_t);
	scoped_free u64_vec bytes_by_user = { 0 };
	uint64_t largest = 0, own = bytes;

	vec_each (candidate, &budget->candidates) {
		uint32_t number = intern_add(&users, &candidate->owner);

		if (number == INTERN_NONE ||
		    (number == bytes_by_user.len && !vec_push(&bytes_by_user, 0)))
			return 0;
		bytes_by_user.at[number] += candidate->key.device ? bytes_of(budget, candidate) : 0;
	}
	for (uint32_t i = 0; i < bytes_by_user.len; i++) {
		uid_t id = *(const uint32_t *)intern_at(&users, i);

		if (bytes && id == owner) {
			own += bytes_by_user.at[i];
		} else if ((id || !bytes) && bytes_by_user.at[i] > largest) {
			largest = bytes_by_user.at[i];
			*user = id;
		}
	}
	/* Any user gives way to root. */
	return !bytes || !owner ? largest : largest - MIN(largest, own);
}

static bool take_from_largest(struct budget *budget, uint64_t bytes, uid_t owner)
{
	uid_t user = 0;
	uint64_t excess = find_excess(budget, bytes, owner, &user);
	bool took_any = false;

	vec_each (candidate, &budget->candidates) {
		if (!excess || fits(budget, bytes))
			break;
		if (!candidate->key.device || candidate->owner != user)
			continue;
		excess -= MIN(excess, bytes_of(budget, candidate));
		evict(budget, candidate);
		took_any = budget->took_mapped = true;
	}
	return took_any;
}

/* What gives no way to a file of `owner`: those of root's and their own that the scan met. */
static uint64_t unyielding_bytes(const struct budget *budget, uid_t owner)
{
	uint64_t bytes = budget->fixed_bytes + budget->bytes_by_hand;

	vec_each (candidate, &budget->candidates)
		if (candidate->key.device && candidate->used_ns >= budget->scan_ns &&
		    (!candidate->owner || candidate->owner == owner))
			bytes += bytes_of(budget, candidate);
	return bytes;
}

enum room budget_make_room(struct budget *budget, uint64_t bytes, uid_t owner, bool is_scan_fresh)
{
	if (fits(budget, bytes))
		return ROOM_MADE;
	/* Nothing is evicted for a file that would not fit even then. */
	if (bytes && budget->fixed_bytes + budget->bytes_by_hand + bytes > budget->max_bytes)
		return ROOM_NONE;
	if (bytes && unyielding_bytes(budget, owner) + bytes > budget->max_bytes)
		return is_scan_fresh ? ROOM_NONE : ROOM_UNKNOWN;
	while (!fits(budget, bytes)) {
		if (budget->next_candidate < budget->candidates.len) {
			struct candidate *candidate =
				&budget->candidates.at[budget->next_candidate++];

			if (is_unmapped(budget, candidate))
				evict(budget, candidate);
		} else if (!is_scan_fresh) {
			return ROOM_UNKNOWN;
		} else if (!take_from_largest(budget, bytes, owner)) {
			return ROOM_NONE;
		}
	}
	return ROOM_MADE;
}
