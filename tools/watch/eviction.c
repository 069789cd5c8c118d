/*
 * Chooses what leaves the pins, and takes it out in the order that pins/registry.h asks for.
 *
 * The hook notes the time whenever an inode is mapped, and a census does so for all that
 * are. So an inode whose time is older than the last census is mapped by no process, however
 * long ago that census was. A new one is needed only when all of those have been evicted.
 */
#include "watch/ledger.h"

/* The rest of each map is left for loading by hand. */
#define MAX_TABLES (DELTAC_MAX_TABLES / 16UL * 15)
#define MAX_INODES (DELTAC_MAX_INODES / 16UL * 15)

static bool add_candidate(void *context, const void *key, void *value)
{
	const struct deltac_inode *entry = value;
	struct ledger *ledger = context;

	return !(entry->flags & DELTAC_INODE_BY_WATCH) ||
	       vec_push(&ledger->candidates,
			(struct candidate){ hooks_last_use_ns(ledger->hooks, key),
					    *(const struct deltac_inode_key *)key, entry->file,
					    entry->cookie });
}

bool ledger_note_census(struct ledger *ledger, uint64_t began_ns, struct deltac_error *err)
{
	ledger->candidates.len = ledger->next_candidate = 0;
	ledger->census_ns = began_ns;
	vec_each (table, &ledger->tables)
		if (table->is_by_watch && !table->inodes &&
		    !vec_push(&ledger->candidates, (struct candidate){ .file = table->key }))
			return fail_memory(err);
	if (!map_visit(&ledger->loader.registry.pins.maps[MAP_INODES], add_candidate, ledger, err))
		return false;
	vec_sort(&ledger->candidates, compare_u64);
	return true;
}

/* The hook's map may have dropped the inode since the census. */
static bool is_unmapped(const struct ledger *ledger, const struct candidate *candidate)
{
	return !candidate->key.device ||
	       (candidate->used_ns < ledger->census_ns &&
		hooks_last_use_ns(ledger->hooks, &candidate->key) < ledger->census_ns);
}

bool ledger_is_mapped(const struct ledger *ledger, const struct loaded_file *file,
		      const struct deltac_inode_key *except)
{
	const struct map *inodes = &ledger->loader.registry.pins.maps[MAP_INODES];
	struct deltac_inode entry;

	vec_each (candidate, &ledger->candidates)
		if (candidate->file == file->key && !inode_key_is_same(&candidate->key, except) &&
		    !is_unmapped(ledger, candidate) &&
		    inodes_find(inodes, &candidate->key, &entry) && inode_matches(&entry, file))
			return true;
	return false;
}

static void evict_table(struct ledger *ledger, struct table_use *table)
{
	const struct registry *registry = &ledger->loader.registry;
	struct deltac_error ignored;
	struct loaded_file file;

	if (!registry_find(registry, table->key, &file) || !vec_reserve(&ledger->evicted, 1) ||
	    !vec_reserve(&ledger->evicted_inner, 1) ||
	    !registry_mark_for_sweep(registry, &file, &ignored))
		return;
	ledger->evicted.at[ledger->evicted.len++] = file.key;
	if (file.inner_bytes)
		ledger->evicted_inner.at[ledger->evicted_inner.len++] = file.key;
	ledger->evictions++;
	ledger->bytes -= table->bytes;
	memmove(table, table + 1, (vec_last(&ledger->tables) - table) * sizeof(*table));
	ledger->tables.len--;
}

/* The entry may have been replaced since the census, or be entered by hand by now. */
static void evict(struct ledger *ledger, struct candidate *candidate)
{
	const struct pins *pins = &ledger->loader.registry.pins;
	struct inode_record record = { .key = candidate->key };
	struct table_use *table;

	if (record.key.device && inodes_find(&pins->maps[MAP_INODES], &record.key, &record.entry) &&
	    record.entry.file == candidate->file && record.entry.flags & DELTAC_INODE_BY_WATCH) {
		inodes_remove(inode_maps_of(pins, NULL), &record.key, record.entry.check);
		ledger_count_inode(ledger, candidate->file, -1);
		hooks_keep_quiet(ledger->hooks,
				 &(struct inode_id){ record.key, record.entry.state }, 0);
	}
	table = ledger_table(ledger, candidate->file);
	if (table && table->is_by_watch && !table->inodes)
		evict_table(ledger, table);
	*candidate = (struct candidate){ 0 };
}

void ledger_finish_evictions(struct ledger *ledger)
{
	const struct map *maps = ledger->loader.registry.pins.maps;
	struct deltac_error ignored;

	if (!map_delete(&maps[MAP_OUTER], ledger->evicted_inner.at, ledger->evicted_inner.len,
			&ignored) ||
	    !map_delete(&maps[MAP_FILES], ledger->evicted.at, ledger->evicted.len, &ignored))
		ledger->is_stale = true;
	ledger->evicted.len = ledger->evicted_inner.len = 0;
}

static bool fits(const struct ledger *ledger, uint64_t bytes)
{
	return ledger->bytes + bytes <= ledger->max_bytes &&
	       (!bytes || (ledger->tables.len < MAX_TABLES && ledger->inodes <= MAX_INODES));
}

/* A table's bytes are shared among its inodes. */
static uint64_t bytes_of(const struct ledger *ledger, const struct candidate *candidate)
{
	const struct table_use *table = ledger_table(ledger, candidate->file);

	return ledger_inode_bytes(ledger) +
	       (table && table->is_by_watch ? table->bytes / MAX(table->inodes, 1) : 0);
}

/* Finds the user who must give way to `owner`, and how many bytes they have too many. */
static uint64_t find_excess(const struct ledger *ledger, uint64_t bytes, uid_t owner, uid_t *user)
{
	scoped(intern_free) struct intern users = INTERN_OF(uint32_t);
	scoped_free u64_vec shares = { 0 };
	uint64_t largest = 0, own = bytes;

	vec_each (candidate, &ledger->candidates) {
		uint32_t number = intern_add(&users, &candidate->owner);

		if (number == INTERN_NONE || (number == shares.len && !vec_push(&shares, 0)))
			return 0;
		shares.at[number] += candidate->key.device ? bytes_of(ledger, candidate) : 0;
	}
	for (uint32_t i = 0; i < shares.len; i++) {
		uid_t id = *(const uint32_t *)intern_at(&users, i);

		if (bytes && id == owner) {
			own += shares.at[i];
		} else if ((id || !bytes) && shares.at[i] > largest) {
			largest = shares.at[i];
			*user = id;
		}
	}
	/* Any user gives way to root. */
	return !bytes || !owner ? largest : largest - MIN(largest, own);
}

static bool take_from_largest(struct ledger *ledger, uint64_t bytes, uid_t owner)
{
	uid_t user = 0;
	uint64_t excess = find_excess(ledger, bytes, owner, &user);
	bool took_any = false;

	vec_each (candidate, &ledger->candidates) {
		if (!excess || fits(ledger, bytes))
			break;
		if (!candidate->key.device || candidate->owner != user)
			continue;
		excess -= MIN(excess, bytes_of(ledger, candidate));
		evict(ledger, candidate);
		took_any = ledger->took_mapped = true;
	}
	return took_any;
}

/* What gives no way to a file of `owner`: those of root's and their own that the census met. */
static uint64_t unyielding_bytes(const struct ledger *ledger, uid_t owner)
{
	uint64_t bytes = ledger->fixed_bytes + ledger->bytes_by_hand;

	vec_each (candidate, &ledger->candidates)
		if (candidate->key.device && candidate->used_ns >= ledger->census_ns &&
		    (!candidate->owner || candidate->owner == owner))
			bytes += bytes_of(ledger, candidate);
	return bytes;
}

enum room ledger_make_room(struct ledger *ledger, uint64_t bytes, uid_t owner, bool is_census_fresh)
{
	if (fits(ledger, bytes))
		return ROOM_MADE;
	/* Nothing is evicted for a file that would not fit even then. */
	if (bytes && ledger->fixed_bytes + ledger->bytes_by_hand + bytes > ledger->max_bytes)
		return ROOM_NONE;
	if (bytes && unyielding_bytes(ledger, owner) + bytes > ledger->max_bytes)
		return is_census_fresh ? ROOM_NONE : ROOM_UNKNOWN;
	while (!fits(ledger, bytes)) {
		if (ledger->next_candidate < ledger->candidates.len) {
			struct candidate *candidate =
				&ledger->candidates.at[ledger->next_candidate++];

			if (is_unmapped(ledger, candidate))
				evict(ledger, candidate);
		} else if (!is_census_fresh) {
			return ROOM_UNKNOWN;
		} else if (!take_from_largest(ledger, bytes, owner)) {
			return ROOM_NONE;
		}
	}
	return ROOM_MADE;
}
