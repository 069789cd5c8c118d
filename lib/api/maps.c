#include "api/api.h"
#include "maps/loader.h"

struct deltac_maps {
	struct pins_options options;
	char dir[PATH_MAX];
};

static bool open_maps(struct deltac_maps *maps, const struct deltac_maps_options *given,
		      struct deltac_error *err)
{
	struct deltac_maps_options options = { 0 };
	scoped(pins_close) struct pins pins = { 0 };

	if (!options_import(&options, sizeof(options), given, err))
		return false;
	if (options.layout && !(maps->options.layout = layout_by_name(options.layout)))
		return fail(err, DELTAC_INVALID, "unknown layout '%.64s'", options.layout);
	maps->options.dir = options.pin_dir;
	if (!pins_open(&pins, &maps->options, PINS_CREATE, err))
		return fail_in(err, pins.dir);
	maps->options.dir = memcpy(maps->dir, pins.dir, sizeof(maps->dir));
	return true;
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
	free(maps);
}

int deltac_maps_load(struct deltac_maps *maps, const struct deltac_blob *blob,
		     struct deltac_error *err)
{
	scoped(loader_close) struct loader loader = { 0 };
	struct load_job job;

	ENSURE_ERROR(err);
	if (!loader_open(&loader, &maps->options, PINS_CREATE, err))
		return -1;
	loader_describe(&loader, &job, &blob->blob.info, blob->blob.path ?: blob->origin, false);
	loader_lower(&loader, &job, &blob->blob.table);
	loader_add(&loader, &job);
	loader_flush(&loader);
	if (job.outcome == LOAD_FAILED)
		*err = job.err;
	return result_of(job.outcome != LOAD_FAILED);
}

int deltac_maps_unload(struct deltac_maps *maps, __u64 id, struct deltac_error *err)
{
	scoped(registry_close) struct registry registry = { 0 };
	struct loaded_file file;

	ENSURE_ERROR(err);
	return result_of(
		registry_open(&registry, &maps->options, PINS_CHANGE, err) &&
		(registry_find(&registry, id, &file) || fail(err, DELTAC_MISMATCH, "not loaded")) &&
		registry_condemn(&registry, &file, err) && registry_sweep(&registry, NULL, err));
}
