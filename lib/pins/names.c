/* Reads deltac_names, which BPF programs may be writing at the same time. */
#include "pins/names.h"

#include <deltac/trace.h>

/* A name that is in use is written again each second, so a copy can be torn. */
#define READ_TRIES 3

bool names_open(int *fd, const struct pins_options *options, struct deltac_error *err)
{
	const char *dir = options->dir ?: DELTAC_PIN_DIR;
	struct map maps[MAP_ROLES] = { 0 }, names;
	char path[PATH_MAX] = "";

	pins_describe_trace_maps(maps);
	names = maps[MAP_NAMES];
	path_format(path, "%s/%s", dir, names.name);
	if (!map_open(&names, path, true, err))
		return fail_in(err, dir);
	*fd = names.fd;
	if (memcmp(&names.shape, &maps[MAP_NAMES].shape, sizeof(names.shape)) == 0)
		return true;
	drop_fd(fd);
	return fail(err, DELTAC_MISMATCH, "%s is not the map that deltac made", path);
}

bool names_find(int fd, uint64_t key, struct deltac_name *name)
{
	for (uint32_t i = 0; i < DELTAC_NAME_PROBES * READ_TRIES; i++) {
		uint32_t slot = (key + i % DELTAC_NAME_PROBES) % DELTAC_NAME_SLOTS;

		if (bpf_map_lookup_elem(fd, &slot, name) == 0 && name->key == key &&
		    deltac_name_key(name) == key)
			return true;
	}
	return false;
}
