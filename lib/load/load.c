/*
 * Each kind of origin has a prepare_* function, which finds the item's blob and lowers
 * it into a job. They run in parallel, and the loader takes their jobs in order.
 */
#include "load/load.h"

#include "base/parallel.h"
#include "pins/origin.h"
#include "process/host_path.h"
#include "store/maintenance.h"
#include "store/permanent.h"
#include "store/unloaded.h"

#define WINDOW_PER_THREAD 32

void load_run_free(struct load_run *run)
{
	vec_each (item, &run->items)
		free(item->path);
	vec_free(&run->items);
	inode_batch_free(&run->inodes);
}

bool load_add(struct load_run *run, const char *path, enum origin origin, struct deltac_error *err)
{
	return (vec_push(&run->items, (struct load_item){ .origin = origin }) &&
		(vec_last(&run->items)->path = strdup(path))) ||
	       fail_memory(err);
}

struct scan {
	struct load_run *run;
	struct path_list unloaded;
	char pin_dir[PATH_MAX];
};

static bool add_unless_unloaded(struct scan *scan, uint64_t key, const char *path,
				enum origin origin, struct deltac_error *err)
{
	if (!paths_have(&scan->unloaded, key, scan->pin_dir))
		return load_add(scan->run, path, origin, err);
	scan->run->left_out++;
	return true;
}

static bool add_store(struct scan *scan, struct deltac_error *err)
{
	scoped(strings_free) string_vec blobs = { 0 };
	struct store *store = scan->run->store;
	uint64_t last_key = 0;

	if (!list_blobs(store->dir, &blobs, err))
		return false;
	vec_each (path, &blobs) {
		uint64_t key = strtoull(basename(*path), NULL, 16);

		if (permanent_is_for_elsewhere(store, *path, key))
			scan->run->for_elsewhere++;
		else if (!add_unless_unloaded(scan, key, *path, ORIGIN_STORE, err))
			return false;
	}
	vec_each (entry, &store_paths(store)->entries) {
		if (entry->key == last_key || store_has_key(store, entry->key) ||
		    !path_entry_is_current(entry))
			continue;
		/* A user's copy does not stand for the others. */
		last_key = others_can_write(entry->path) ? 0 : entry->key;
		if (!add_unless_unloaded(scan, entry->key, entry->path, ORIGIN_LISTED, err))
			return false;
	}
	return true;
}

static void scan_free(struct scan *scan)
{
	paths_free(&scan->unloaded);
}

bool load_add_everything(struct load_run *run, struct deltac_error *err)
{
	scoped(scan_free) struct scan scan = { .run = run };

	if (!realpath(run->loader->registry.pins.dir, scan.pin_dir))
		return fail_errno(err, "cannot open");
	store_follow_upgrades(run->store);
	unloaded_read(&scan.unloaded, run->store);
	vec_each (sidecar, &run->store->sidecars)
		if (!add_unless_unloaded(&scan, sidecar->key, sidecar->path, ORIGIN_SIDECAR, err))
			return false;
	return !run->store->trusted || add_store(&scan, err);
}

bool load_add_space(struct load_run *run, const struct space *space, struct deltac_error *err)
{
	if (!space->regions.len)
		return fail(err, DELTAC_UNSUITABLE,
			    "it maps no files: it has ended, or is a kernel thread");
	vec_each (region, &space->regions) {
		if (!region->object || region->object->tried_loading)
			continue;
		region->object->tried_loading = true;
		if (!load_add(run, region->object->path, ORIGIN_PROCESS, err))
			return false;
		vec_last(&run->items)->object = region->object;
	}
	return true;
}

/* The path by which `list` names a file, and `gc` finds it. */
static const char *lasting_path(const char *path, char *buffer)
{
	return *path != '[' && realpath(path, buffer) ? buffer : path;
}

/* Describes the job from the header alone, so that what is loaded already is never decoded. */
static void describe_stored(const struct load_run *run, struct load_job *job,
			    const struct stored *stored, const char *path)
{
	struct blob_info info = stored->info;

	if (run->target.compile.no_infer)
		blob_info_drop_inferred(&info);
	loader_describe(run->loader, job, &info, path);
}

static void lower_blob(const struct load_run *run, struct load_job *job, const struct blob *blob,
		       const char *path)
{
	loader_describe(run->loader, job, &blob->info, path);
	loader_lower(run->loader, job, blob);
}

static bool lower_stored(const struct load_run *run, struct load_job *job,
			 const struct stored *stored, const char *path)
{
	scoped(blob_free) struct blob blob = { 0 };

	describe_stored(run, job, stored, path);
	if (job->outcome != LOAD_PENDING)
		return true;
	if (!blob_decode(&stored->bytes, &blob, &job->err) ||
	    (run->target.compile.no_infer && !blob_drop_inferred(&blob, &job->err)))
		return false;
	lower_blob(run, job, &blob, path);
	return true;
}

/* Another author's table serves a file only if that has the same rules, so it is compiled alike. */
static void imitate_loaded(const struct load_run *run, const struct input *input,
			   struct compile_options *options)
{
	const struct loaded_file *loaded = vec_find(
		&run->loader->known, &(uint64_t){ file_key(&input->identity.id) }, compare_u64);
	struct table_origin own = { 0 };

	if (!loaded || loaded_is_trusted(loaded))
		return;
	own.author = author_of(input->binary.image.file);
	if (own.author == AUTHOR_TRUSTED || loaded_serves(loaded, &own))
		return;
	if (!(loaded->flags & LOADED_BY_WATCH))
		options->no_infer = !(loaded->sources & SOURCE_BIT(DELTAC_FROM_INFERENCE));
	options->is_thorough = loaded->sources & SOURCES_THOROUGH;
	options->debug.host_only = loaded->rank;
}

/* A loaded table may stay, and the file's entry must then have the digests that it has. */
static bool add_digests_of_loaded(const struct load_run *run, struct input *input,
				  struct deltac_error *err)
{
	const struct loaded_file *loaded = vec_find(
		&run->loader->known, &(uint64_t){ file_key(&input->identity.id) }, compare_u64);
	const struct identity theirs = loaded ? loaded_identity(loaded) : (struct identity){ 0 };

	return input_add_digests(input, &theirs, err);
}

static bool lower_input(struct load_run *run, struct load_item *item, struct input *input,
			const char *path)
{
	scoped(plan_free) struct plan plan = { 0 };
	scoped(blob_free) struct blob blob = { 0 };
	struct target_options options = run->target;
	struct load_job *job = item->job;

	/* A bare `load` takes the whole store, so only what the host itself runs goes there. */
	options.save &= !item->object || !process_has_own_root(item->object->pid);
	/* Each copy counts for gc, not only the one that was compiled. */
	if (options.save && run->store->trusted)
		store_note_path(run->store, input);
	imitate_loaded(run, input, &options.compile);
	if (!add_digests_of_loaded(run, input, &job->err))
		return false;
	target_plan(&plan, run->store, input, &options.compile);
	/* Unless the maps need it, a blob is never fetched, and is compiled only to be saved. */
	if (!plan.must_compile || run->store->remote ||
	    !target_will_save(run->store, input, &options)) {
		struct blob_info info = target_expect(&plan, &options.compile);

		loader_describe(run->loader, job, &info, path);
		if (job->outcome != LOAD_PENDING)
			return true;
	}
	if (!target_follow_plan(&plan, run->store, &options, &blob, &job->err))
		return false;
	identity_merge(&input->identity, &blob.info.identity);
	lower_blob(run, job, &blob, path);
	return true;
}

static bool prepare_elf(struct load_run *run, struct load_item *item, const struct file *file)
{
	const struct inode_snapshot snapshot = inode_batch_snapshot(
		&run->inodes, file, item->object ? object_page_offset(item->object) : 0);
	scoped(input_close) struct input input = { 0 };
	char buffer[PATH_MAX];
	const char *path = !file->in_container ? lasting_path(file->path, buffer)
			   : find_host_path(file, item->object->pid, buffer) ? buffer
									     : file->path;

	if (!target_open_input(&input, file, &item->job->err) ||
	    !lower_input(run, item, &input, path))
		return false;
	inode_batch_add(&run->inodes, &snapshot, &input, path, &item->job->file.origin,
			&input.identity, origin_is_scan(item->origin));
	return true;
}

/* Enters each file that the store knows under a key. */
static void enter_copies(struct load_run *run, const struct identity *identity)
{
	size_t count;
	const struct path_entry *known =
		paths_of(store_paths(run->store), file_key(&identity->id), &count);

	for (size_t i = 0; i < count; i++)
		inode_batch_add_path(&run->inodes, known[i].path, identity);
}

/*
 * Finds a file that a stored blob belongs to, so that it can be compiled again. One that only root
 * can write is preferred, since its table serves all the others.
 */
static bool open_origin(struct store *store, const struct stored *stored, struct file *file)
{
	const struct identity *identity = &stored->info.identity;
	struct deltac_error ignored;
	size_t count;
	const struct path_entry *known =
		paths_of(store_paths(store), file_key(&identity->id), &count);
	const char *chosen = NULL;

	for (size_t i = 0; i < count && (!chosen || others_can_write(chosen)); i++)
		if (*known[i].path == '/' && file_may_have_identity(known[i].path, identity))
			chosen = known[i].path;
	return chosen && file_open(file, chosen, &ignored);
}

static bool prepare_blob(struct load_run *run, struct load_item *item)
{
	bool scanned = item->origin == ORIGIN_STORE;
	scoped(file_close) struct file origin = FILE_CLOSED;
	scoped(stored_free) struct stored stored = { 0 };
	scoped_free char *installed = NULL;
	const char *name = NULL;
	char buffer[PATH_MAX];

	if (!stored_read(&stored, item->path, scanned && !run->store->named, &item->job->err))
		return false;
	if (scanned && stored.info.arch != arch_of_host())
		return fail(&item->job->err, DELTAC_UNSUITABLE, "it is for %s",
			    stored.info.arch->name);
	if (scanned)
		enter_copies(run, &stored.info.identity);
	if (scanned && !blob_can_serve(&stored.info, &run->target.compile) &&
	    open_origin(run->store, &stored, &origin))
		return prepare_elf(run, item, &origin);
	name = installed = blob_decode_path(&stored.bytes);
	if (installed)
		inode_batch_add_path(&run->inodes, installed, &stored.info.identity);
	else if (scanned)
		name = store_name_of(run->store, file_key(&stored.info.identity.id));
	return lower_stored(run, item->job, &stored, name ?: lasting_path(item->path, buffer));
}

static bool use_sidecar(struct load_run *run, struct load_job *job, const struct stored *stored,
			const struct file *file)
{
	const struct inode_snapshot snapshot = inode_batch_snapshot(&run->inodes, file, 0);
	scoped(input_close) struct input input = { 0 };
	struct identity identity = stored->info.identity;

	/* Rescans mostly meet files that are loaded; their code need not be read again. */
	describe_stored(run, job, stored, file->path);
	if (job->outcome == LOAD_KEPT)
		identity.code_digest = identity.excerpt_digest = 0;
	if (!input_open(&input, file, &job->err) ||
	    !input_check_match(&input, &identity, &job->err))
		return fail_in(&job->err, "stale");
	/* Should an upgrade drop the sidecar, the path still leads to the new file. */
	if (run->store->trusted)
		store_note_path(run->store, &input);
	inode_batch_add(&run->inodes, &snapshot, &input, file->path, &job->file.origin,
			&stored->info.identity, true);
	return lower_stored(run, job, stored, file->path);
}

static bool prepare_sidecar(struct load_run *run, struct load_item *item)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(stored_free) struct stored stored = { 0 };
	struct deltac_error *err = &item->job->err;
	scoped_free char *installed = NULL;
	bool readable;

	if (sidecar_is_exposed(item->path))
		return fail(err, DELTAC_MISMATCH,
			    "not trusted, since others can write to its folder");
	readable = stored_read(&stored, item->path, true, err);
	if (readable && stored.info.arch != arch_of_host())
		return fail(err, DELTAC_UNSUITABLE, "it is for %s", stored.info.arch->name);
	installed = blob_decode_path(&stored.bytes);
	if (!installed)
		return readable && prepare_blob(run, item);
	if (!file_open(&file, installed, err))
		return fail_in(err, installed);
	if (readable && blob_is_outdated(&stored.info, &run->target.compile))
		return prepare_elf(run, item, &file);
	if (readable && use_sidecar(run, item->job, &stored, &file))
		return true;
	warn_about(run->target.compile.warn, item->path, "%s; compiling %s instead", err->cause,
		   installed);
	return prepare_elf(run, item, &file);
}

/* Most files in a folder are no programs, and are not worth asking the kernel about. */
static bool prepare_file(struct load_run *run, struct load_item *item, const struct file *file)
{
	if (file_may_be_elf(file))
		return prepare_elf(run, item, file);
	if (file_is_blob(file))
		return prepare_blob(run, item);
	return target_refuse(file, &item->job->err);
}

static bool prepare(struct load_run *run, struct load_item *item)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error *err = &item->job->err;

	switch (item->origin) {
	case ORIGIN_STORE:
		return prepare_blob(run, item);
	case ORIGIN_SIDECAR:
		return prepare_sidecar(run, item);
	case ORIGIN_PROCESS:
		return object_reopen(item->object, &file, err) && prepare_elf(run, item, &file);
	case ORIGIN_VDSO:
		return vdso_open(&file, err) && prepare_elf(run, item, &file);
	default:
		return file_open(&file, item->path, err) && prepare_file(run, item, &file);
	}
}

static void work(void *context, size_t index)
{
	struct load_run *run = context;
	struct load_item *item = &run->items.at[index];

	item->job = calloc(1, sizeof(*item->job));
	if (!item->job || prepare(run, item))
		return;
	item->job->outcome = LOAD_FAILED;
	/* A blob that nobody named is a cache, and its loss costs nothing that was asked for. */
	item->skipped = origin_is_scan(item->origin);
}

static void report_settled(struct load_run *run, size_t end)
{
	for (; run->reported < end; run->reported++) {
		struct load_item *item = &run->items.at[run->reported];
		struct load_job *job = item->job;

		run->lacked_memory |= !job;
		if (!job)
			continue;
		if (job->outcome == LOAD_PENDING)
			break;
		item->is_loaded = job->outcome != LOAD_FAILED;
		item->key = job->file.key;
		if (item->object && item->is_loaded)
			item->object->loaded_key = item->key;
		if (!item->is_loaded && item->origin != ORIGIN_NAMED)
			item->skipped |= error_means_no_program(&job->err);
		/* Or one large file in the store would fail every rescan. */
		if (!item->is_loaded && origin_is_scan(item->origin))
			item->skipped |=
				job->err.code == DELTAC_FULL || job->err.code == DELTAC_TOO_LARGE;
		if (run->report)
			run->report(run->context, item);
		free(job);
		item->job = NULL;
	}
}

static void finish(void *context, size_t index)
{
	struct load_run *run = context;

	if (run->items.at[index].job)
		loader_add(run->loader, run->items.at[index].job);
	report_settled(run, index + 1);
}

bool load_run(struct load_run *run, struct deltac_error *err)
{
	unsigned int threads = run->target.compile.threads ?: usable_cores();

	run->loader->no_infer = run->target.compile.no_infer;
	if (run->items.len > 1)
		run->target.compile.threads = 1;
	parallel_run(&(struct parallel){
		.count = run->items.len,
		.threads = threads,
		.context = run,
		.work = work,
		.finish = finish,
		.window = (size_t)WINDOW_PER_THREAD * threads,
	});
	loader_flush(run->loader);
	report_settled(run, run->items.len);
	inode_batch_write(&run->inodes, run->loader, &run->target.compile);
	return !run->lacked_memory || fail_memory(err);
}
