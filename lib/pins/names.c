/* Reads deltac_names, which BPF programs may be writing at the same time. */
#include "pins/names.h"

#include <deltac/trace.h>

bool names_open(struct array_view *view, const struct pins_options *options,
		struct deltac_error *err)
{
	const char *dir = options->dir ?: DELTAC_PIN_DIR;
	struct map maps[MAP_ROLES] = { 0 }, names;
	char path[PATH_MAX] = "";
	scoped_fd int fd = -1;

	pins_describe_trace_maps(maps);
	names = maps[MAP_NAMES];
	path_format(path, "%s/%s", dir, names.name);
	/* The kernel maps no descriptor that is read-only. */
	if (!map_open(&names, path, false, err))
		return fail_in(err, dir);
	fd = names.fd;
	if (memcmp(&names.shape, &maps[MAP_NAMES].shape, sizeof(names.shape)) != 0)
		return fail(err, DELTAC_MISMATCH, "%s is not the map that deltac made", path);
	return array_view_open(view, &names, sizeof(struct deltac_name_ring), false, err);
}

bool names_find(const struct array_view *view, uint64_t key, struct deltac_name *name)
{
	const struct deltac_name_ring *ring = (const void *)view->at;

	for (uint64_t i = 0; ring && i < DELTAC_NAME_PROBES; i++) {
		uint64_t entry = ring->slots[(key + i) % DELTAC_NAME_SLOTS];

		if (entry >> 32 != key >> 32)
			continue;
		memcpy(name, &ring->words[entry % DELTAC_NAME_RING_WORDS], sizeof(*name));
		if (name->key == key && deltac_name_key(name) == key)
			return true;
	}
	return false;
}
