#include "maps/load.h"

#include "base/parallel.h"

#define WINDOW_PER_THREAD 32

void load_run_free(struct load_run *run)
{
	vec_each (item, &run->items)
		free(item->path);
	vec_free(&run->items);
	sidecars_free(&run->own_sidecars);
}

bool load_add(struct load_run *run, const char *path, enum origin origin, struct deltac_error *err)
{
	return (vec_push(&run->items, (struct load_item){ .origin = origin }) &&
		(vec_last(&run->items)->path = strdup(path))) ||
	       fail_memory(err);
}

bool load_add_everything(struct load_run *run, struct deltac_error *err)
{
	scoped(strings_free) string_vec blobs = { 0 };

	vec_each (sidecar, &run->store->sidecars)
		if (!load_add(run, sidecar->path, ORIGIN_SIDECAR, err))
			return false;
	if (run->store->trusted && !list_blobs(run->store->dir, &blobs, err))
		return false;
	vec_each (path, &blobs)
		if (!load_add(run, *path, ORIGIN_STORE, err))
			return false;
	return true;
}

bool load_add_process(struct load_run *run, const struct process *process, struct deltac_error *err)
{
	scoped(intern_free) struct intern files = INTERN_OF(uint64_t[2]);
	char folder[PATH_MAX];

	if (!process->mappings.len)
		return fail(err, DELTAC_UNSUITABLE,
			    "it maps no files: it has ended, or is a kernel thread");
	run->process = process;
	run->has_own_root = process_has_own_root(process->pid);
	path_format(folder, "/proc/%d/root" SIDECAR_DIR, process->pid);
	if (run->has_own_root && !sidecars_find(folder, &run->own_sidecars, err))
		return false;
	vec_each (mapping, &process->mappings) {
		uint32_t known = files.count;

		if (intern_add(&files, (uint64_t[2]){ mapping->device, mapping->inode }) < known)
			continue;
		if (!load_add(run, mapping->path, ORIGIN_PROCESS, err))
			return false;
		vec_last(&run->items)->mapping = mapping;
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
			    const struct stored *stored, const char *path, bool untrusted)
{
	struct blob_info info = stored->info;

	if (run->target.compile.no_infer)
		info.sources &= ~SOURCE_BIT(DELTAC_FROM_INFERENCE);
	loader_describe(run->loader, job, &info, path, untrusted);
}

static void lower_blob(const struct load_run *run, struct load_job *job, const struct blob *blob,
		       const char *path, bool untrusted)
{
	loader_describe(run->loader, job, &blob->info, path, untrusted);
	loader_lower(run->loader, job, &blob->table);
}

static bool lower_stored(const struct load_run *run, struct load_job *job,
			 const struct stored *stored, const char *path)
{
	scoped(blob_free) struct blob blob = { 0 };

	describe_stored(run, job, stored, path, false);
	if (job->outcome != LOAD_PENDING)
		return true;
	if (!blob_decode(&stored->bytes, &blob, &job->err) ||
	    (run->target.compile.no_infer && !blob_drop_inferred(&blob, &job->err)))
		return false;
	lower_blob(run, job, &blob, path, false);
	return true;
}

static bool prepare_elf(struct load_run *run, struct load_item *item, const struct file *file)
{
	bool is_foreign = item->origin == ORIGIN_PROCESS && run->has_own_root;
	scoped(input_close) struct input input = { 0 };
	scoped(stored_free) struct stored found = { 0 };
	scoped(blob_free) struct blob blob = { 0 };
	struct target_options options = run->target;
	struct load_job *job = item->job;
	bool untrusted = false;
	char buffer[PATH_MAX];
	const char *path = is_foreign ? file->path : lasting_path(file->path, buffer);

	if (!target_open_input(&input, file, &job->err))
		return false;
	target_find(run->store, &input, &options, &found);
	/* Each copy counts for gc, not only the one that was compiled. */
	if (found.bytes.len && !is_foreign && options.save && run->store->trusted)
		store_note_path(run->store, &input);
	if (is_foreign && !found.bytes.len) {
		sidecars_pick(&run->own_sidecars, false, &input, options.compile.warn, &found);
		untrusted = found.bytes.len;
	}
	if (found.bytes.len) {
		describe_stored(run, job, &found, path, untrusted);
		if (job->outcome != LOAD_PENDING)
			return true;
	}
	options.save &= !is_foreign;
	if (!target_from_input(run->store, &input, &found, &options, &blob, &job->err))
		return false;
	lower_blob(run, job, &blob, path, untrusted);
	return true;
}

static bool prepare_blob(struct load_run *run, struct load_item *item)
{
	bool scanned = item->origin == ORIGIN_STORE;
	scoped(stored_free) struct stored stored = { 0 };
	scoped_free char *installed = NULL;
	const struct path_entry *known;
	char buffer[PATH_MAX];
	size_t count;

	if (!stored_read(&stored, item->path, scanned && !run->store->named, &item->job->err))
		return false;
	if (scanned && stored.info.arch != arch_of_host())
		return fail(&item->job->err, DELTAC_UNSUITABLE, "it is for %s",
			    stored.info.arch->name);
	installed = blob_decode_path(&stored.bytes);
	known = paths_of(store_paths(run->store), file_key(&stored.info.identity.id), &count);
	return lower_stored(run, item->job, &stored,
			    installed	       ? installed
			    : scanned && count ? known[count - 1].path
					       : lasting_path(item->path, buffer));
}

static bool use_sidecar(struct load_run *run, struct load_job *job, const struct stored *stored,
			const struct file *file)
{
	scoped(input_close) struct input input = { 0 };
	struct identity identity = stored->info.identity;

	/* Rescans mostly meet files that are loaded; their code need not be read again. */
	describe_stored(run, job, stored, file->path, false);
	if (job->outcome == LOAD_KEPT)
		identity.code_digest = 0;
	if (!input_open(&input, file, &job->err) ||
	    !input_check_match(&input, &identity, &job->err))
		return fail_in(&job->err, "stale");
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
	if (readable && use_sidecar(run, item->job, &stored, &file))
		return true;
	warn_about(run->target.compile.warn, item->path, "%s; compiling %s instead", err->cause,
		   installed);
	return prepare_elf(run, item, &file);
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
		return mapping_open(run->process->pid, item->mapping, &file, err) &&
		       prepare_elf(run, item, &file);
	case ORIGIN_VDSO:
		return vdso_open(&file, err) && prepare_elf(run, item, &file);
	default:
		return file_open(&file, item->path, err) &&
		       (file_is_blob(&file) ? prepare_blob(run, item)
					    : prepare_elf(run, item, &file));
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
	item->skipped = item->origin == ORIGIN_STORE || item->origin == ORIGIN_SIDECAR;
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
		if (!item->is_loaded && item->origin != ORIGIN_NAMED)
			item->skipped |= error_means_no_program(&job->err);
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
	return !run->lacked_memory || fail_memory(err);
}

bool load_placements(const struct load_run *run, placement_vec *placements,
		     struct deltac_error *err)
{
	vec_each (item, &run->items) {
		scoped(file_close) struct file file = FILE_CLOSED;
		scoped(image_close) struct image image = { 0 };
		struct deltac_error ignored;

		if (!item->mapping || !item->is_loaded ||
		    !mapping_open(run->process->pid, item->mapping, &file, &ignored) ||
		    !image_open_headers(&image, &file, &ignored))
			continue;
		vec_each (mapping, &run->process->mappings) {
			struct placement placement = { mapping->start, mapping->end, item->key, 0 };

			if (mappings_share_file(mapping, item->mapping) &&
			    mapping_bias(mapping, &image, &placement.bias) &&
			    !vec_push(placements, placement))
				return fail_memory(err);
		}
	}
	return true;
}
