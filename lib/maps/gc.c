#include "maps/gc.h"

#include "base/parallel.h"
#include "process/process.h"

/* A loaded file, or a blob in the store. */
struct candidate {
	uint64_t key;
	struct identity identity;
	const struct loaded_file *loaded;
	const char *blob_path;
	bool exists;
};

struct collector {
	struct store *store;
	const struct path_list *paths;
	string_vec blobs;
	VEC(struct candidate) candidates; /* sorted by key */
};

static void collector_free(struct collector *c)
{
	strings_free(&c->blobs);
	vec_free(&c->candidates);
}

static bool sidecar_names_it(const char *sidecar, const struct identity *identity)
{
	scoped(stored_free) struct stored stored = { 0 };
	scoped_free char *installed = NULL;
	struct deltac_error ignored;

	stored_read(&stored, sidecar, false, &ignored);
	installed = blob_decode_path(&stored.bytes);
	return installed && file_may_have_identity(installed, identity);
}

static bool is_on_disk(const struct collector *c, struct candidate *candidate)
{
	const sidecar_vec *sidecars = &c->store->sidecars;
	const struct loaded_file *loaded = candidate->loaded;
	size_t count;
	const struct path_entry *known = paths_of(c->paths, candidate->key, &count);

	if (loaded) {
		candidate->identity = loaded_identity(loaded);
		if (loaded->path_is_cut ||
		    file_may_have_identity(loaded->path, &candidate->identity))
			return true;
	} else {
		scoped(stored_free) struct stored stored = { 0 };
		struct deltac_error err;

		/* Nothing speaks against a blob that was put there by hand, or by a later release.
		 */
		if (!stored_read(&stored, candidate->blob_path, false, &err))
			return err.code != DELTAC_CORRUPT && err.code != DELTAC_TRUNCATED;
		candidate->identity = stored.info.identity;
		if (!count)
			return true;
	}
	for (size_t i = 0; i < count; i++)
		if (file_may_have_identity(known[i].path, &candidate->identity))
			return true;
	for (size_t i = vec_count_up_to(sidecars, candidate->key);
	     i-- && sidecars->at[i].key == candidate->key;)
		if (sidecar_names_it(sidecars->at[i].path, &candidate->identity))
			return true;
	return false;
}

static void look_on_disk(void *context, size_t index)
{
	struct collector *c = context;

	c->candidates.at[index].exists = is_on_disk(c, &c->candidates.at[index]);
}

/* False if the file cannot be read through this process. */
static bool keep_if_mapped(struct collector *c, pid_t pid, const struct mapping *mapping)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error ignored;
	struct file_id id;
	uint64_t key;

	if (!mapping_open(pid, mapping, &file, &ignored) || !file_id_of(&file, &id, &ignored))
		return false;
	key = file_key(&id);
	for (size_t i = vec_count_up_to(&c->candidates, key);
	     i-- && c->candidates.at[i].key == key;) {
		struct candidate *candidate = &c->candidates.at[i];
		scoped(input_close) struct input input = { 0 };

		candidate->exists = candidate->exists ||
				    (input_open(&input, &file, &ignored) &&
				     input_check_match(&input, &candidate->identity, &ignored));
	}
	return true;
}

static bool look_in_processes(struct collector *c, struct deltac_error *err)
{
	scoped(intern_free) struct intern seen = INTERN_OF(uint64_t[2]);
	scoped_free u64_vec pids = { 0 };

	if (!list_pids("/proc", &pids, err))
		return false;
	vec_each (pid, &pids) {
		scoped(process_free) struct process process = { 0 };
		struct deltac_error ignored;

		if (!process_read(&process, (pid_t)*pid, &ignored))
			continue;
		vec_each (mapping, &process.mappings) {
			const uint64_t file[2] = { mapping->device, mapping->inode };

			/* A vDSO has no inode, and a 32-bit process has another one. */
			if (intern_find(&seen, file) == INTERN_NONE &&
			    keep_if_mapped(c, process.pid, mapping) && mapping->inode)
				intern_add(&seen, file);
		}
	}
	return true;
}

static bool find_candidates(struct collector *c, const struct registry *registry,
			    struct deltac_error *err)
{
	if (c->store->trusted && !list_blobs(c->store->dir, &c->blobs, err))
		return false;
	if (!vec_reserve(&c->candidates, registry->files.len + c->blobs.len))
		return fail_memory(err);
	vec_each (file, &registry->files)
		c->candidates.at[c->candidates.len++] =
			(struct candidate){ .key = file->key, .loaded = file };
	vec_each (path, &c->blobs)
		c->candidates.at[c->candidates.len++] = (struct candidate){
			.key = strtoull(basename(*path), NULL, 16),
			.blob_path = *path,
		};
	vec_sort(&c->candidates, compare_u64);
	return true;
}

static bool drop(const struct collector *c, const struct candidate *candidate,
		 const struct registry *registry, const struct gc_options *options,
		 struct deltac_error *err)
{
	size_t count;
	const struct path_entry *known = paths_of(c->paths, candidate->key, &count);
	const char *name = candidate->loaded ? candidate->loaded->path
			   : count	     ? known->path
					     : candidate->blob_path;

	if (!options->dry_run && candidate->loaded &&
	    !registry_condemn(registry, candidate->loaded, err))
		return false;
	if (!options->dry_run && !candidate->loaded && unlink(candidate->blob_path) != 0 &&
	    errno != ENOENT)
		return fail_errno(err, "cannot remove %s", candidate->blob_path);
	options->report(options->context, candidate->key, name, candidate->blob_path);
	return true;
}

bool gc_run(struct registry *registry, struct store *store, const struct gc_options *options,
	    struct deltac_error *err)
{
	scoped(collector_free) struct collector c = { .store = store, .paths = store_paths(store) };
	bool any_missing = false, ok = true;

	if (!find_candidates(&c, registry, err))
		return false;
	parallel_run(&(struct parallel){
		.count = c.candidates.len,
		.threads = options->threads,
		.context = &c,
		.work = look_on_disk,
	});
	vec_each (candidate, &c.candidates)
		any_missing |= !candidate->exists;
	if (any_missing && !look_in_processes(&c, err))
		return false;
	vec_each (candidate, &c.candidates)
		if (!candidate->exists && !drop(&c, candidate, registry, options, err))
			ok = false;
	if (options->dry_run)
		return ok;
	return (!any_missing || !registry->pins.arch || registry_sweep(registry, NULL, err)) &&
	       (!store->trusted || store_tidy(store, err)) && ok;
}
