/* Admits each file and counts its bytes, then writes all the tables, and then the inodes. */
#include "watch/placing.h"

#include <deltac/native.h>

#include "watch/contest.h"
#include "watch/records.h"

static enum placed lose_contest(struct prepared *prepared, const struct loaded_file *loaded)
{
	error_set(&prepared->err, DELTAC_MISMATCH, 0,
		  "its ID " KEY_FORMAT " is loaded for another file, %.150s, whose %s", loaded->key,
		  loaded->path,
		  inode_matches(&prepared->entry, loaded) ? "rules differ" : "digest differs");
	return PLACED_NO_ROOM;
}

/* Has a process mapped the file shared and writable since the job began to read it? */
static bool has_expired(const struct ledger *ledger, const struct prepared *prepared)
{
	struct deltac_inode now;

	return inodes_find(&ledger->loader.registry.pins.maps[MAP_INODES], &prepared->id.key,
			   &now) &&
	       now.state.size == EXPIRED_SIZE && now.check != prepared->earlier_check;
}

/* Returns PLACED_DONE if the file may go in, with is_writing if its table must. */
static enum placed settle_contest(const struct ledger *ledger, struct placement *p)
{
	struct prepared *prepared = &p->prepared;
	struct loaded_file loaded;
	enum contest contest = CONTEST_WIN;

	if (has_expired(ledger, prepared))
		return PLACED_TOO_LATE;
	p->job.file = prepared->file;
	if (registry_find(&ledger->loader.registry, prepared->entry.file, &loaded)) {
		contest = contest_with(&loaded, &prepared->entry, prepared->trust, &prepared->file);
		/* The file was not compiled to be compared with this table. */
		if (needs_same_rules(&loaded, &prepared->entry, prepared->file.origin.author) &&
		    !loaded_serves(&loaded, &prepared->file.origin) &&
		    !outranks(&prepared->file, &loaded) &&
		    (!prepared->has_table ||
		     memcmp(&loaded.origin, &prepared->rival, sizeof(loaded.origin)) != 0))
			return PLACED_TOO_LATE;
		/* A table that takes the place of one loaded by hand counts as such too. */
		if (!(loaded.flags & LOADED_BY_WATCH))
			p->job.file.flags = 0;
	}
	if (contest == CONTEST_TIE && !p->is_census_fresh)
		return PLACED_AFTER_CENSUS;
	if (contest == CONTEST_LOSE ||
	    (contest == CONTEST_TIE && ledger_is_mapped(ledger, &loaded, &prepared->id.key)))
		return lose_contest(prepared, &loaded);
	p->is_writing = contest != CONTEST_SHARE;
	p->job.stays_whole = contest == CONTEST_IMPROVE;
	return p->is_writing && !prepared->has_table ? PLACED_TOO_LATE : PLACED_DONE;
}

static enum placed find_room(struct ledger *ledger, struct placement *p)
{
	struct prepared *prepared = &p->prepared;
	uint64_t key = prepared->entry.file;
	uint64_t inner_bytes = inner_map_bytes(prepared->chunks, DELTAC_NATIVE_CHUNK);
	uint64_t table_bytes = p->is_writing ? ledger_table_bytes(ledger, inner_bytes) : 0;
	struct table_use *table = ledger_table(ledger, key);
	uint64_t bytes = table_bytes - MIN(table_bytes, table ? table->bytes : 0) +
			 ledger_inode_bytes(ledger);
	enum room room;

	/* The table that the file shares or replaces must not be evicted for it. */
	if (table)
		table->inodes++;
	room = ledger_make_room(ledger, bytes, prepared->entry.cookie, p->is_census_fresh);
	if (table)
		ledger_table(ledger, key)->inodes--;
	if (room == ROOM_UNKNOWN)
		return PLACED_AFTER_CENSUS;
	if (room == ROOM_NONE) {
		error_set(&prepared->err, DELTAC_FULL, 0,
			  "its %" PRIu64 " bytes do not fit in the %" PRIu64
			  " of --max-memory, beside what is in use",
			  bytes, ledger->max_bytes);
		return PLACED_NO_ROOM;
	}
	if (p->is_writing &&
	    !ledger_count_table(ledger, key, inner_bytes, p->job.file.flags & LOADED_BY_WATCH)) {
		(void)fail_memory(&prepared->err);
		return PLACED_FAILED;
	}
	ledger_count_inode(ledger, key, 1);
	return PLACED_DONE;
}

/* Two files with one ID or one inode cannot be judged in one batch. */
static bool has_rival(struct placement *const *placements, size_t index)
{
	const struct prepared *prepared = &placements[index]->prepared;

	for (size_t i = 0; i < index; i++)
		if (placements[i]->placed == PLACED_DONE &&
		    (placements[i]->prepared.entry.file == prepared->entry.file ||
		     inode_key_is_same(&placements[i]->prepared.id.key, &prepared->id.key)))
			return true;
	return false;
}

static void write_tables(struct ledger *ledger, struct placement *const *placements, size_t count)
{
	struct loader *loader = &ledger->loader;
	struct load_job *jobs[INODE_PROBE_SLOTS];
	size_t writing = 0;

	for (size_t i = 0; i < count; i++) {
		struct load_job *job = &placements[i]->job;

		if (placements[i]->placed != PLACED_DONE || !placements[i]->is_writing)
			continue;
		job->arch = arch_of_host();
		job->layout = &layout_native;
		job->inner_fd = -1;
		job->is_forced = true;
		jobs[writing++] = job;
	}
	loader->used[MAP_FILES] = loader->used[MAP_OUTER] = ledger->tables.len - writing;
	loader_write(loader, jobs, writing);
	/* If the loader had to sweep, it has listed every file and may have removed inodes. */
	ledger->is_stale |= loader->registry.files.len > 0;
	vec_free(&loader->registry.files);
	/* Those that are still mapped come back with the next census, and are judged anew. */
	vec_each (record, &loader->dropped) {
		hooks_keep_quiet(ledger->hooks,
				 &(struct inode_id){ record->key, record->entry.state }, 0);
		ledger->is_stale = ledger->took_mapped = true;
	}
	inode_vec_free(&loader->dropped);
}

static bool enter_inode(struct ledger *ledger, struct placement *p)
{
	const struct registry *registry = &ledger->loader.registry;
	const struct map *inodes = &registry->pins.maps[MAP_INODES];
	struct prepared *prepared = &p->prepared;
	struct inode_record record = { prepared->id.key, prepared->entry, prepared->path,
				       prepared->file.origin };
	struct loaded_file loaded;
	struct deltac_inode old;

	if (p->is_writing && p->job.outcome == LOAD_FAILED) {
		prepared->err = p->job.err;
		return false;
	}
	p->is_provisional =
		p->may_improve && registry_find(registry, record.entry.file, &loaded) &&
		can_improve(&loaded, &record.entry, prepared->trust, record.origin.author);
	record.entry.flags = p->is_provisional ? DELTAC_INODE_PROVISIONAL : 0;
	record.entry.flags |= DELTAC_INODE_BY_WATCH;
	if (inodes_find(inodes, &record.key, &old)) {
		ledger_count_inode(ledger, old.file, -1);
		/* An inode that was entered by hand stays so after a chmod. */
		if (old.file == record.entry.file && !(old.flags & DELTAC_INODE_BY_WATCH))
			record.entry.flags &= ~DELTAC_INODE_BY_WATCH;
	}
	return inode_entry_put_btrfs(inode_maps_of(&registry->pins, NULL), &prepared->btrfs,
				     &prepared->err) &&
	       inode_entry_put(registry, NULL, &record, &prepared->err);
}

void place_files(struct ledger *ledger, struct placement *const *placements, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct placement *p = placements[i];

		p->placed = has_rival(placements, i) ? PLACED_NOT_YET : settle_contest(ledger, p);
		if (p->placed == PLACED_DONE)
			p->placed = find_room(ledger, p);
	}
	ledger_finish_evictions(ledger);
	write_tables(ledger, placements, count);
	for (size_t i = 0; i < count; i++) {
		if (placements[i]->placed != PLACED_DONE || enter_inode(ledger, placements[i]))
			continue;
		placements[i]->placed = PLACED_FAILED;
		ledger->is_stale = true;
	}
}
