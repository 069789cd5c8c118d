/*
 * Writes batches of files to the maps, so that a running unwinder never reads a
 * half-written table and a crash at any point can be repaired. Under the pins' lock:
 *
 * 1. Each job is compared with the file that is loaded under its ID, and room is
 *    reserved for it in every map. Nothing has changed yet if it does not fit.
 *    The inodes of a table that is replaced are dropped if the new one may not serve them.
 * 2. Each file gets a record in MAP_FILES that is marked as not whole. Where a layout
 *    cannot swap a table in one step, the old one is swept away first.
 * 3. Its inner map is created and filled, and only then inserted in the outer map.
 * 4. Its pages are written, if the layout has them, and its record is marked as whole.
 *
 * Whoever takes the lock next and finds a record that is not whole sweeps away that
 * file's entries (pins/registry.h). A failed write is undone in the same way.
 */
#include "load/loader.h"

#include <stdio.h>
#include <sys/resource.h>

#include "base/parallel.h"
#include "pins/origin.h"

#define BATCH_MAX_JOBS 256
#define BATCH_MAX_BYTES (32U << 20)
/* Up to Linux 6.1 each insert into a map of maps waits for RCU, but threads share the wait. */
#define INSERT_THREADS 128

static void count_use(struct loader *loader)
{
	for (size_t role = 0; role < MAP_ROLES; role++)
		loader->used[role] = registry_use(&loader->registry, role);
}

static bool take_snapshot(struct loader *loader, struct deltac_error *err)
{
	const loaded_vec *files = &loader->registry.files;

	loader->layout = loader->registry.pins.layout;
	loader->known.len = 0;
	if (!vec_reserve(&loader->known, files->len))
		return fail_memory(err);
	vec_each (file, files)
		loader->known.at[loader->known.len++] = *file;
	return true;
}

bool loader_open(struct loader *loader, const struct pins_options *options, enum pins_access access,
		 struct deltac_error *err)
{
	struct rlimit descriptors = { 0 };
	bool ok;

	*loader = (struct loader){ 0 };
	/* Each job of a batch will hold a descriptor. */
	getrlimit(RLIMIT_NOFILE, &descriptors);
	loader->waiting_max = MIN(BATCH_MAX_JOBS, descriptors.rlim_cur / 4);
	ok = registry_open(&loader->registry, options, access, err);
	pins_unlock(&loader->registry.pins);
	return ok && take_snapshot(loader, err);
}

bool loader_refresh(struct loader *loader, const struct arch *arch, struct deltac_error *err)
{
	struct registry *registry = &loader->registry;
	bool ok = registry_relock(registry, err) &&
		  (!arch || registry->pins.arch || registry_create(registry, arch, err));

	pins_unlock(&registry->pins);
	return ok && take_snapshot(loader, err);
}

void loader_close(struct loader *loader)
{
	vec_free(&loader->known);
	vec_free(&loader->waiting);
	vec_free(&loader->queue);
	inode_vec_free(&loader->dropped);
	registry_close(&loader->registry);
}

static void settle(struct load_job *job, enum load_outcome outcome)
{
	job->outcome = outcome;
	lowered_free(&job->lowered);
	free(job->slots);
	job->slots = NULL;
	drop_fd(&job->inner_fd);
}

static bool is_better(const struct loader *loader, const struct load_job *job,
		      const struct loaded_file *loaded)
{
	return job->file.rank > loaded->rank ||
	       (loader->no_infer && job->file.rank &&
		loaded->sources & ~job->file.sources & SOURCE_BIT(DELTAC_FROM_INFERENCE));
}

static bool has_digests_of(const struct load_job *job, const struct loaded_file *loaded)
{
	struct identity ours = loaded_identity(&job->file), theirs = loaded_identity(loaded);

	return identity_matches(&ours, &theirs);
}

static void refuse(struct load_job *job, const struct loaded_file *loaded, const char *difference)
{
	error_set(
		&job->err, DELTAC_MISMATCH, 0,
		"ID " KEY_FORMAT
		" is already loaded for another file, %.200s, whose %s; the maps hold one file an ID, so unload that one first",
		loaded->key, loaded->path, difference);
	settle(job, LOAD_FAILED);
}

/*
 * Settles the job if its ID is loaded for another file, or from a blob that is as good. Between
 * two authors only the rules can tell, so such a job stays pending until it has been lowered.
 */
static void compare_with_loaded(const struct loader *loader, struct load_job *job,
				const struct loaded_file *loaded)
{
	if (job->is_forced || (loaded->flags & LOADED_BY_WATCH && job->file.rank))
		return;
	if (!has_digests_of(job, loaded)) {
		refuse(job, loaded, "digest differs");
	} else if (!loaded_serves(loaded, &job->file.origin)) {
		if (origin_has_hash(&job->file.origin))
			refuse(job, loaded, "rules differ");
	} else if (!is_better(loader, job, loaded) || !loaded_may_pass_on(loaded, &job->file)) {
		job->file.rows = job->file.rows ?: loaded->rows;
		settle(job, LOAD_KEPT);
	}
}

void loader_describe(const struct loader *loader, struct load_job *job,
		     const struct blob_info *info, const char *path)
{
	const struct loaded_file *loaded;

	*job = (struct load_job){
		.file = {
			.key = file_key(&info->identity.id),
			.digest = info->identity.digest,
			.code_digest = identity_code_digests(&info->identity),
			.id = info->identity.id,
			.rows = info->rows,
			.rank = info->is_untrusted ? 0 : blob_rank(info->sources, info->revision),
			.revision = info->revision,
			.sources = info->sources,
			.path_is_cut = strlen(path) >= sizeof(job->file.path),
			.origin.author = info->author,
		},
		.arch = info->arch,
		.layout = loader->layout,
		.inner_fd = -1,
	};
	snprintf(job->file.path, sizeof(job->file.path), "%s", path);
	loaded = vec_find(&loader->known, &job->file.key, compare_u64);
	if (loaded)
		compare_with_loaded(loader, job, loaded);
}

void loader_lower(const struct loader *loader, struct load_job *job, const struct blob *blob)
{
	const struct layout *layout = loader->layout;

	if (job->outcome == LOAD_PENDING &&
	    !(origin_hash_rules(&job->file.origin, &blob->table, &job->err) &&
	      layout->lower(layout, blob, &job->lowered, &job->err)))
		settle(job, LOAD_FAILED);
}

static bool check_pins(struct loader *loader, struct load_job *job)
{
	const struct pins *pins = &loader->registry.pins;

	if (pins->layout != job->layout)
		return fail(&job->err, DELTAC_MISMATCH,
			    "another command has given the pins layout %s meanwhile",
			    pins->layout->name);
	if (!pins->arch)
		return registry_create(&loader->registry, job->arch, &job->err);
	return pins->arch == job->arch ||
	       fail(&job->err, DELTAC_UNSUITABLE,
		    "it is for %s, and these pins hold files for %s: use another --pin-dir",
		    job->arch->name, pins->arch->name);
}

static void count_file(size_t *used, const struct loaded_file *file, int sign)
{
	used[MAP_FILES] += sign;
	used[MAP_PAGES] += sign * (int64_t)file->pages;
	used[MAP_OUTER + file->outer] += file->inner_bytes ? sign : 0;
}

/* Done before anything changes, so that a file that does not fit costs nothing. */
static bool reserve_room(struct loader *loader, struct load_job *job, const struct loaded_file *old)
{
	const struct map *maps = loader->registry.pins.maps;
	const struct lowered *lowered = &job->lowered;
	size_t used[MAP_ROLES];

	job->file.outer = lowered->outer;
	job->file.pages = lowered->pages.len;
	job->file.inner_bytes = inner_map_bytes(lowered->entries,
						maps[MAP_OUTER + lowered->outer].inner.value_size);
	memcpy(used, loader->used, sizeof(used));
	if (old)
		count_file(used, old, -1);
	count_file(used, &job->file, 1);
	for (size_t role = 0; role < MAP_ROLES; role++)
		if (role != MAP_RULES && used[role] > maps[role].shape.capacity)
			return fail_full(&job->err, &maps[role]);

	job->slots = calloc(lowered->infos.count + 1, sizeof(*job->slots));
	if (!job->slots || !vec_reserve(&loader->queue, 1))
		return fail_memory(&job->err);
	if (!slots_claim(&loader->registry.slots, &lowered->infos, job->slots, &job->err))
		return false;
	memcpy(loader->used, used, sizeof(used));
	return true;
}

static bool drop_inodes(struct loader *loader, struct deltac_error *err)
{
	size_t before = loader->dropped.len;

	vec_each (queued, &loader->queue)
		if ((*queued)->drops_inodes &&
		    !inodes_remove_file(&loader->registry.pins, (*queued)->file.key,
					&loader->dropped, err))
			return false;
	/* A running unwinder that has found such an entry must not go on to the new table. */
	if (loader->dropped.len > before)
		wait_for_readers();
	return true;
}

/* Records every queued file as not yet whole, and removes the tables that they replace. */
static bool begin_files(struct loader *loader, struct deltac_error *err)
{
	struct registry *registry = &loader->registry;
	struct slot_bitmap claimed = { 0 };
	bool must_sweep = false;

	vec_each (queued, &loader->queue) {
		const struct load_job *job = *queued;

		slot_bitmap_add(&claimed, job->slots, job->lowered.infos.count);
		/* Without shared maps, the insert replaces the old inner map in one step. */
		if (!job->replaces || (!pins_have(&registry->pins, MAP_PAGES) &&
				       job->lowered.entries && job->had_table))
			continue;
		must_sweep = true;
		if (!registry_mark_for_sweep(registry, &job->file, err))
			return false;
	}
	if (must_sweep && !registry_sweep(registry, &claimed, err))
		return false;
	vec_each (queued, &loader->queue)
		if (!(*queued)->stays_whole && !registry_put(registry, &(*queued)->file, err))
			return false;
	return slots_write(&registry->slots, err);
}

static bool make_inner(const struct pins *pins, struct load_job *job)
{
	const struct lowered *lowered = &job->lowered;
	struct map inner = { .name = "deltac_file", .shape = pins->maps[lowered->outer].inner };
	scoped(array_view_close) struct array_view view = { 0 };

	inner.shape.capacity = lowered->entries;
	if (!map_create(&inner, &job->err))
		return false;
	job->inner_fd = inner.fd;
	if (!array_view_open(&view, &inner, lowered->used_bytes, true, &job->err))
		return false;
	pins->layout->fill(lowered, job->slots, view.at);
	return true;
}

static void insert_inner(void *context, size_t index)
{
	const struct loader *loader = context;
	struct load_job *job = loader->queue.at[index];

	if (job->inner_fd >= 0 && !map_write(&loader->registry.pins.maps[job->lowered.outer],
					     &job->file.key, &job->inner_fd, 1, &job->err))
		settle(job, LOAD_FAILED);
}

/* An unwinder finds a file by its pages, so they come last. */
static bool publish(const struct registry *registry, struct load_job *job)
{
	const struct lowered *lowered = &job->lowered;
	const struct map *maps = registry->pins.maps;
	struct slot_bitmap bitmap = { 0 };

	slot_bitmap_add(&bitmap, job->slots, lowered->infos.count);
	job->file.is_whole = true;
	return map_write(&maps[MAP_SLOTS], &job->file.key, &bitmap,
			 pins_have(&registry->pins, MAP_SLOTS), &job->err) &&
	       map_write(&maps[MAP_PAGES], lowered->page_keys.at, lowered->pages.at,
			 lowered->pages.len, &job->err) &&
	       registry_put(registry, &job->file, &job->err);
}

static void write_queue(struct loader *loader)
{
	struct registry *registry = &loader->registry;
	bool has_begun, must_undo = false;
	struct deltac_error err;

	if (!loader->queue.len)
		return;
	has_begun = drop_inodes(loader, &err) && begin_files(loader, &err);
	vec_each (queued, &loader->queue) {
		struct load_job *job = *queued;

		if (!has_begun)
			job->err = err;
		if (!has_begun || (job->lowered.entries && !make_inner(&registry->pins, job)))
			settle(job, LOAD_FAILED);
	}
	parallel_run(&(struct parallel){
		.count = loader->queue.len,
		.threads = INSERT_THREADS,
		.context = loader,
		.work = insert_inner,
	});
	vec_each (queued, &loader->queue) {
		struct load_job *job = *queued;

		if (job->outcome == LOAD_PENDING && publish(registry, job))
			settle(job, job->replaces ? LOAD_REPLACED : LOAD_ADDED);
		else
			settle(job, LOAD_FAILED);
		must_undo |= job->outcome == LOAD_FAILED;
	}
	loader->queue.len = 0;
	/* Should this fail too, the next command repairs it. */
	if (must_undo && registry_sweep(registry, NULL, &err))
		count_use(loader);
}

/* Settles the job, or prepares it to take the place of the old table. */
static void succeed(struct loader *loader, struct load_job *job, struct loaded_file *old)
{
	/*
	 * The watcher's table of root's file stays for a user's copy, and
	 * counts as loaded by hand.
	 */
	bool adopts = !job->is_forced && old->flags & LOADED_BY_WATCH && loaded_is_trusted(old) &&
		      !loaded_is_trusted(&job->file) && has_digests_of(job, old) &&
		      !is_better(loader, job, old);

	if (adopts)
		old->flags = 0;
	compare_with_loaded(loader, job, old);
	if (job->outcome == LOAD_KEPT && (adopts || loaded_note_use(old, &job->file.origin)) &&
	    !registry_put(&loader->registry, old, &job->err))
		job->outcome = LOAD_FAILED;
	job->drops_inodes = !loaded_may_pass_on(old, &job->file);
	if (job->drops_inodes || loaded_is_trusted(&job->file))
		return;
	job->file.flags |= old->flags & LOADED_SHARED;
	loaded_note_use(&job->file, &old->origin);
}

static void enqueue(struct loader *loader, struct load_job *job)
{
	struct loaded_file old;

	if (!check_pins(loader, job)) {
		settle(job, LOAD_FAILED);
		return;
	}
	for (size_t i = 0; i < loader->queue.len; i++) {
		struct loaded_file *queued = &loader->queue.at[i]->file;

		if (queued->key != job->file.key)
			continue;
		compare_with_loaded(loader, job, queued);
		if (job->outcome == LOAD_KEPT)
			loaded_note_use(queued, &job->file.origin);
		if (job->outcome != LOAD_PENDING)
			return;
		write_queue(loader);
	}
	job->replaces = registry_find(&loader->registry, job->file.key, &old);
	job->had_table = job->replaces && old.inner_bytes;
	job->stays_whole &= job->had_table && job->lowered.entries && loaded_is_trusted(&job->file);
	if (job->replaces)
		succeed(loader, job, &old);
	if (job->outcome != LOAD_PENDING)
		return;
	if (!reserve_room(loader, job, job->replaces ? &old : NULL)) {
		settle(job, LOAD_FAILED);
		return;
	}
	loader->queue.at[loader->queue.len++] = job;
}

void loader_write(struct loader *loader, struct load_job *const *jobs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		enqueue(loader, jobs[i]);
	write_queue(loader);
}

void loader_flush(struct loader *loader)
{
	struct deltac_error err;
	bool is_locked;

	if (!loader->waiting.len)
		return;
	is_locked = registry_relock(&loader->registry, &err) &&
		    registry_read_slots(&loader->registry, &err);
	count_use(loader);
	loader_write(loader, loader->waiting.at, is_locked ? loader->waiting.len : 0);
	for (size_t i = 0; !is_locked && i < loader->waiting.len; i++) {
		loader->waiting.at[i]->err = err;
		settle(loader->waiting.at[i], LOAD_FAILED);
	}
	pins_unlock(&loader->registry.pins);
	loader->waiting.len = loader->waiting_bytes = 0;
}

void loader_add(struct loader *loader, struct load_job *job)
{
	if (job->outcome != LOAD_PENDING)
		return;
	if (!vec_push(&loader->waiting, job)) {
		(void)fail_memory(&job->err);
		settle(job, LOAD_FAILED);
		return;
	}
	loader->waiting_bytes += job->lowered.used_bytes;
	if (loader->waiting.len >= loader->waiting_max || loader->waiting_bytes >= BATCH_MAX_BYTES)
		loader_flush(loader);
}

/* Like loader_refresh, but afterwards no other file is known. */
static bool refresh_one(struct loader *loader, uint64_t key, struct deltac_error *err)
{
	struct registry *registry = &loader->registry;
	struct loaded_file file;
	bool ok = registry_relock_unlisted(registry, err);

	loader->layout = registry->pins.layout;
	loader->known.len = 0;
	ok = ok && (!registry_find(registry, key, &file) || vec_push(&loader->known, file) ||
		    fail_memory(err));
	pins_unlock(&registry->pins);
	return ok;
}

bool loader_load_blob(struct loader *loader, const struct blob *blob, const char *path,
		      struct deltac_error *err)
{
	struct load_job job;

	if (!refresh_one(loader, file_key(&blob->info.identity.id), err))
		return false;
	loader_describe(loader, &job, &blob->info, path);
	loader_lower(loader, &job, blob);
	loader_add(loader, &job);
	loader_flush(loader);
	*err = job.err;
	return job.outcome != LOAD_FAILED;
}
