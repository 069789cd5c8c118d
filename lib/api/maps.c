/* The public functions for BPF maps: loading and unloading, and giving them to a BPF object. */
#include "api/api.h"

#include "load/bind.h"
#include "load/load.h"

struct deltac_maps {
	struct loader loader;
	char *store_dir;
	struct map inodes; /* private, unless the maps are native pins; made when first needed */
};

static bool open_maps(struct deltac_maps *maps, const struct deltac_maps_options *given,
		      struct deltac_error *err)
{
	struct deltac_maps_options options = { 0 };
	struct pins_options pins = { 0 };
	bool is_private;

	maps->inodes.fd = -1;
	if (!options_import(&options, sizeof(options), given, err))
		return false;
	is_private = options.flags & DELTAC_PRIVATE_MAPS;
	if (options.flags & ~(__u64)DELTAC_PRIVATE_MAPS)
		return fail(err, DELTAC_TOO_NEW, "a flag is newer than this libdeltac");
	if (is_private && options.pin_dir)
		return fail(err, DELTAC_INVALID, "private maps have no pin_dir");
	if (options.layout && !(pins.layout = layout_by_name(options.layout)))
		return fail(err, DELTAC_INVALID, "unknown layout '%.64s'", options.layout);
	if (options.store && !(maps->store_dir = strdup(options.store)))
		return fail_memory(err);
	pins.dir = options.pin_dir;
	/* Older pins go at once: the caller may next load an object that opens them by name. */
	return (loader_open(&maps->loader, &pins, is_private ? PINS_PRIVATE : PINS_CREATE, err) &&
		(!maps->loader.registry.pins.is_outdated ||
		 loader_refresh(&maps->loader, arch_of_host(), err))) ||
	       fail_in(err, maps->loader.registry.pins.dir);
}

struct deltac_maps *deltac_maps_open(const struct deltac_maps_options *options,
				     struct deltac_error *err)
{
	struct deltac_maps *maps = calloc(1, sizeof(*maps));

	ENSURE_ERROR(err);
	if ((maps || fail_memory(err)) && open_maps(maps, options, err))
		return maps;
	deltac_maps_close(maps);
	return NULL;
}

void deltac_maps_close(struct deltac_maps *maps)
{
	if (!maps)
		return;
	loader_close(&maps->loader);
	drop_fd(&maps->inodes.fd);
	free(maps->store_dir);
	free(maps);
}

int deltac_maps_load(struct deltac_maps *maps, const struct deltac_blob *blob,
		     struct deltac_error *err)
{
	ENSURE_ERROR(err);
	return result_of(
		loader_load_blob(&maps->loader, &blob->blob, blob->blob.path ?: blob->origin, err));
}

int deltac_maps_unload(struct deltac_maps *maps, __u64 id, struct deltac_error *err)
{
	struct registry *registry = &maps->loader.registry;
	struct loaded_file file;

	ENSURE_ERROR(err);
	return result_of(
		loader_refresh(&maps->loader, NULL, err) &&
		(registry_find(registry, id, &file) || fail(err, DELTAC_MISMATCH, "not loaded")) &&
		registry_unload(registry, &(loaded_vec){ &file, 1, 1 }, err));
}

/* Sets the private map of inodes, or NULL if the pins have one. */
static bool find_inodes(struct deltac_maps *maps, const struct map **inodes,
			struct deltac_error *err)
{
	*inodes = pins_have(&maps->loader.registry.pins, MAP_INODES) ? NULL : &maps->inodes;
	return !*inodes || maps->inodes.fd >= 0 || inodes_create_private(&maps->inodes, err);
}

int deltac_maps_bind(struct deltac_maps *maps, struct bpf_object *object, struct deltac_error *err)
{
	const struct map *inodes;

	ENSURE_ERROR(err);
	return result_of(find_inodes(maps, &inodes, err) &&
			 bind_object(object, &maps->loader, inodes, err));
}

static void note_failure(void *first, const struct load_item *item)
{
	struct deltac_error *err = first;

	if (!item->is_loaded && !item->skipped && !err->code) {
		*err = item->job->err;
		error_prefix(err, item->path);
	}
}

/* Loads the file at the path, or with NULL those of the process, and enters their inodes. */
static bool load_files(struct deltac_maps *maps, const char *path, pid_t pid,
		       struct deltac_error *err)
{
	scoped(store_close) struct store store = { 0 };
	scoped(objects_free) struct objects objects = { 0 };
	scoped(space_free) struct space space = { 0 };
	struct deltac_error first = { 0 };
	scoped(load_run_free) struct load_run run = {
		.loader = &maps->loader,
		.store = &store,
		.target = { .compile.threads = 1, .save = true },
		.report = note_failure,
		.context = &first,
	};
	const struct map *inodes;

	objects_init(&objects, &store, &run.target);
	objects.closes_files = true;
	if (!loader_refresh(run.loader, NULL, err) || !find_inodes(maps, &inodes, err) ||
	    !store_open(&store, maps->store_dir, NULL, err))
		return false;
	if (path ? !load_add(&run, path, ORIGIN_NAMED, err) ||
			    (inodes && !load_add(&run, VDSO_NAME, ORIGIN_VDSO, err))
		 : !space_read(&space, &objects, pid, err) || !load_add_space(&run, &space, err))
		return false;
	inode_batch_start(&run.inodes, &maps->loader.registry.pins, inodes, NULL);
	if (!load_run(&run, err))
		return false;
	*err = first.code ? first : run.inodes.first_failure;
	return !err->code;
}

int deltac_maps_load_file(struct deltac_maps *maps, const char *elf_path, struct deltac_error *err)
{
	ENSURE_ERROR(err);
	return result_of(load_files(maps, elf_path, 0, err));
}

int deltac_maps_add_process(struct deltac_maps *maps, int pid, struct deltac_error *err)
{
	ENSURE_ERROR(err);
	return result_of(load_files(maps, NULL, pid, err));
}

void deltac_maps_remove_process(struct deltac_maps *maps, int pid)
{
	(void)maps, (void)pid;
}
