/* Admits each file and counts its bytes, then writes all the tables, and then the inodes. */
#include "watch/admission.h"

#include <deltac/native.h>

#include "watch/conflict.h"
#include "watch/records.h"

static enum admit_status reject_conflict(struct prepared *prepared,
					 const struct loaded_file *loaded)
{
	error_set(&prepared->err, DELTAC_MISMATCH, 0,
		  "its ID " KEY_FORMAT " is loaded for another file, %.150s, whose %s", loaded->key,
		  loaded->path,
		  inode_matches(&prepared->entry, loaded) ? "rules differ" : "digest differs");
	return ADMIT_NO_ROOM;
}

/* Has a process mapped the file shared and writable since the job began to read it? */
static bool has_expired(const struct budget *budget, const struct prepared *prepared)
{
	struct deltac_inode now;

	return inodes_find(&budget->loader.registry.pins.maps[MAP_INODES], &prepared->id.key,
			   &now) &&
	       now.state.size == EXPIRED_SIZE && now.check != prepared->earlier_check;
}

/* Returns ADMIT_DONE if the file may go in, with is_writing if its table must. */
static enum admit_status check_conflict(const struct budget *budget, struct admission *a)
{
	struct prepared *prepared = &a->prepared;
	struct loaded_file loaded;
	enum resolution resolution = RESOLVE_REPLACE;

	if (has_expired(budget, prepared))
		return ADMIT_TOO_LATE;
	a->job.file = prepared->file;
	if (registry_find(&budget->loader.registry, prepared->entry.file, &loaded)) {
		resolution = resolve_conflict(&loaded, &prepared->entry, prepared->trust,
					      &prepared->file);
		/* The file was not compiled to be compared with this table. */
		if (needs_same_rules(&loaded, &prepared->entry, prepared->file.origin.author) &&
		    !loaded_serves(&loaded, &prepared->file.origin) &&
		    !outranks(&prepared->file, &loaded) &&
		    (!prepared->has_table ||
		     memcmp(&loaded.origin, &prepared->loaded_origin, sizeof(loaded.origin)) != 0))
			return ADMIT_TOO_LATE;
		/* A table that takes the place of one loaded by hand counts as such too. */
		if (!(loaded.flags & LOADED_BY_WATCH))
			a->job.file.flags = 0;
	}
	if (resolution == RESOLVE_REPLACE_IF_UNUSED && !a->is_scan_fresh)
		return ADMIT_AFTER_SCAN;
	if (resolution == RESOLVE_REJECT || (resolution == RESOLVE_REPLACE_IF_UNUSED &&
					     budget_is_mapped(budget, &loaded, &prepared->id.key)))
		return reject_conflict(prepared, &loaded);
	a->is_writing = resolution != RESOLVE_REUSE;
	a->job.stays_whole = resolution == RESOLVE_UPGRADE;
	return a->is_writing && !prepared->has_table ? ADMIT_TOO_LATE : ADMIT_DONE;
}

static enum admit_status find_room(struct budget *budget, struct admission *a)
{
	struct prepared *prepared = &a->prepared;
	uint64_t key = prepared->entry.file;
	uint64_t inner_bytes = inner_map_bytes(prepared->chunks, DELTAC_NATIVE_CHUNK);
	uint64_t table_bytes = a->is_writing ? budget_table_bytes(budget, inner_bytes) : 0;
	struct table_use *table = budget_table(budget, key);
	uint64_t bytes = table_bytes - MIN(table_bytes, table ? table->bytes : 0) +
			 budget_inode_bytes(budget);
	enum room room;

	/* The table that the file shares or replaces must not be evicted for it. */
	if (table)
		table->inodes++;
	room = budget_make_room(budget, bytes, prepared->entry.cookie, a->is_scan_fresh);
	if (table)
		budget_table(budget, key)->inodes--;
	if (room == ROOM_UNKNOWN)
		return ADMIT_AFTER_SCAN;
	if (room == ROOM_NONE) {
		error_set(&prepared->err, DELTAC_FULL, 0,
			  "its %" PRIu64 " bytes do not fit in the %" PRIu64
			  " of --max-memory, beside what is in use",
			  bytes, budget->max_bytes);
		return ADMIT_NO_ROOM;
	}
	if (a->is_writing &&
	    !budget_count_table(budget, key, inner_bytes, a->job.file.flags & LOADED_BY_WATCH)) {
		(void)fail_memory(&prepared->err);
		return ADMIT_FAILED;
	}
	budget_count_inode(budget, key, 1);
	return ADMIT_DONE;
}

/* Two files with one ID or one inode cannot be judged in one batch. */
static bool conflicts_in_batch(struct admission *const *admissions, size_t index)
{
	const struct prepared *prepared = &admissions[index]->prepared;

	for (size_t i = 0; i < index; i++)
		if (admissions[i]->status == ADMIT_DONE &&
		    (admissions[i]->prepared.entry.file == prepared->entry.file ||
		     inode_key_is_same(&admissions[i]->prepared.id.key, &prepared->id.key)))
			return true;
	return false;
}

static void write_tables(struct budget *budget, struct admission *const *admissions, size_t count)
{
	struct loader *loader = &budget->loader;
	struct load_job *jobs[MAX_JOBS];
	size_t writing = 0;

	for (size_t i = 0; i < count; i++) {
		struct load_job *job = &admissions[i]->job;

		if (admissions[i]->status != ADMIT_DONE || !admissions[i]->is_writing)
			continue;
		job->arch = arch_of_host();
		job->layout = &layout_native;
		job->inner_fd = -1;
		job->is_forced = true;
		jobs[writing++] = job;
	}
	loader->used[MAP_FILES] = loader->used[MAP_OUTER] = budget->tables.len - writing;
	loader_write(loader, jobs, writing);
	/* If the loader had to sweep, it has listed every file and may have removed inodes. */
	budget->is_stale |= loader->registry.files.len > 0;
	vec_free(&loader->registry.files);
	/* Those that are still mapped come back with the next scan, and are judged anew. */
	vec_each (record, &loader->dropped) {
		hooks_keep_quiet(budget->hooks,
				 &(struct inode_id){ record->key, record->entry.state }, 0);
		budget->is_stale = budget->took_mapped = true;
	}
	inode_vec_free(&loader->dropped);
}

static bool enter_inode(struct budget *budget, struct admission *a)
{
	const struct registry *registry = &budget->loader.registry;
	const struct map *inodes = &registry->pins.maps[MAP_INODES];
	struct prepared *prepared = &a->prepared;
	struct inode_record record = { prepared->id.key, prepared->entry, prepared->path,
				       prepared->file.origin };
	struct loaded_file loaded;
	struct deltac_inode old;

	if (a->is_writing && a->job.outcome == LOAD_FAILED) {
		prepared->err = a->job.err;
		return false;
	}
	a->is_provisional =
		a->may_improve && registry_find(registry, record.entry.file, &loaded) &&
		!(a->has_servers && loaded.revision >= COMPILER_REVISION &&
		  loaded.sources & SOURCE_BIT(DELTAC_FROM_INFERENCE)) &&
		can_improve(&loaded, &record.entry, prepared->trust, record.origin.author);
	record.entry.flags = a->is_provisional ? DELTAC_INODE_PROVISIONAL : 0;
	record.entry.flags |= DELTAC_INODE_BY_WATCH;
	if (inodes_find(inodes, &record.key, &old)) {
		budget_count_inode(budget, old.file, -1);
		/* An inode that was entered by hand stays so after a chmod. */
		if (old.file == record.entry.file && !(old.flags & DELTAC_INODE_BY_WATCH))
			record.entry.flags &= ~DELTAC_INODE_BY_WATCH;
	}
	return inode_entry_put_btrfs(inode_maps_of(&registry->pins, NULL), &prepared->btrfs,
				     &prepared->err) &&
	       inode_entry_put(registry, NULL, &record, &prepared->err);
}

void admit_files(struct budget *budget, struct admission *const *admissions, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct admission *a = admissions[i];

		a->status = conflicts_in_batch(admissions, i) ? ADMIT_NOT_YET
							      : check_conflict(budget, a);
		if (a->status == ADMIT_DONE)
			a->status = find_room(budget, a);
	}
	budget_finish_evictions(budget);
	write_tables(budget, admissions, count);
	for (size_t i = 0; i < count; i++) {
		if (admissions[i]->status != ADMIT_DONE || enter_inode(budget, admissions[i]))
			continue;
		admissions[i]->status = ADMIT_FAILED;
		budget->is_stale = true;
	}
}
