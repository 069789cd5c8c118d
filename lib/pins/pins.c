/*
 * Creates, opens and destroys the set of pins, so that a crash at any point can be
 * repaired. deltac_meta is pinned first and removed last. Its version is 0 while the
 * set is incomplete, and the next command that finds a 0 removes what is there.
 *
 * The public pins are those that deltac/trace.bpf.h declares. A consumer may make them
 * before deltac runs, and holds them from then on. So they are adopted where they are
 * found, and no repair removes them.
 *
 * Pins are a cache. Those of an older version count as absent, and make way for new ones.
 */
#include "pins/pins.h"

#include <deltac/inodes.h>
#include <deltac/native.h>

#include "pins/bpffs.h"
#include "pins/programs.h"

/* Each lost race leaves one more public pin to adopt. */
#define CREATE_TRIES 6

void pins_describe_trace_maps(struct map maps[MAP_ROLES])
{
	const uint32_t key_size = sizeof(struct deltac_inode_key);

	maps[MAP_INODES] = (struct map){
		.name = "deltac_inodes",
		.shape = { BPF_MAP_TYPE_HASH, key_size, sizeof(struct deltac_inode),
			   DELTAC_MAX_INODES, BPF_F_NO_PREALLOC },
	};
	maps[MAP_VDSO] = (struct map){
		.name = "deltac_vdso",
		.shape = { BPF_MAP_TYPE_ARRAY, 4, DELTAC_NATIVE_CHUNK, DELTAC_VDSO_CHUNKS, 0 },
	};
	maps[MAP_MISSES] = (struct map){
		.name = "deltac_misses",
		.shape = { BPF_MAP_TYPE_RINGBUF, 0, 0, DELTAC_MISSES_BYTES, 0 },
	};
	maps[MAP_NAMES] = (struct map){
		.name = "deltac_names",
		.shape = { BPF_MAP_TYPE_ARRAY, 4, sizeof(struct deltac_name_ring), 1,
			   BPF_F_MMAPABLE },
	};
	maps[MAP_WATCH] = (struct map){
		.name = "deltac_watch",
		.shape = { BPF_MAP_TYPE_HASH, key_size, WATCH_RECORD_BYTES, WATCH_RECORDS, 0 },
	};
	maps[MAP_INODE_PATHS] = (struct map){
		.name = "deltac_inode_paths",
		.shape = { BPF_MAP_TYPE_HASH, key_size, sizeof(struct inode_path),
			   DELTAC_MAX_INODES, BPF_F_NO_PREALLOC },
	};
	maps[MAP_OUTER].is_public = maps[MAP_INODES].is_public = true;
	maps[MAP_VDSO].is_public = maps[MAP_MISSES].is_public = maps[MAP_NAMES].is_public = true;
}

static void describe_maps(struct pins *pins, const struct layout *layout,
			  const struct capacities *capacities)
{
	struct map *maps = pins->maps;
	struct map_shape by_file = { BPF_MAP_TYPE_HASH, 8, 0, 0, BPF_F_NO_PREALLOC };

	memset(maps, 0, sizeof(pins->maps));
	layout->describe(capacities, maps);
	if (layout == &layout_native && pins->access != PINS_PRIVATE)
		pins_describe_trace_maps(maps);
	for (size_t i = MAP_OUTER; i < MAP_OUTER + MAX_OUTERS; i++)
		by_file.capacity += maps[i].shape.capacity;
	if (pins_have(pins, MAP_RULES)) {
		by_file.value_size = roundup(maps[MAP_RULES].shape.capacity, 64) / 8;
		maps[MAP_SLOTS] = (struct map){ .name = "deltac_slots",
						.shape = by_file,
						.option = "--max-files" };
	}
	by_file.value_size = sizeof(struct loaded_file);
	maps[MAP_FILES] =
		(struct map){ .name = "deltac_files", .shape = by_file, .option = "--max-files" };
	maps[MAP_META] = (struct map){
		.name = "deltac_meta",
		.shape = { BPF_MAP_TYPE_ARRAY, 4, sizeof(struct deltac_meta), 1, 0 },
	};
	for (size_t i = 0; i < MAP_ROLES; i++)
		maps[i].fd = -1;
}

static void close_maps(struct pins *pins)
{
	for (size_t i = 0; i < MAP_ROLES; i++)
		if (pins_have(pins, i))
			drop_fd(&pins->maps[i].fd);
	pins->arch = NULL;
}

static const char *pin_path(const struct pins *pins, enum map_role role, char *path)
{
	path_format(path, "%s/%s", pins->dir, pins->maps[role].name);
	return path;
}

static bool pin_exists(const struct pins *pins, enum map_role role)
{
	char path[PATH_MAX];

	return access(pin_path(pins, role, path), F_OK) == 0;
}

static bool open_pin(struct pins *pins, enum map_role role, struct deltac_error *err)
{
	struct map *map = &pins->maps[role];
	struct map_shape wanted = map->shape;
	char path[PATH_MAX];

	if (!map_open(map, pin_path(pins, role, path), !pins->is_locked, err))
		return false;
	if (role == MAP_SLOTS)
		wanted.value_size = roundup(pins->maps[MAP_RULES].shape.capacity, 64) / 8;
	if (map->shape.type != wanted.type || map->shape.key_size != wanted.key_size ||
	    map->shape.value_size != wanted.value_size ||
	    (role >= MAP_INODES && role <= MAP_INODE_PATHS &&
	     memcmp(&map->shape, &wanted, sizeof(wanted)) != 0) ||
	    (role == MAP_RULES && map->shape.capacity > MAX_RULE_SLOTS))
		return fail(err, DELTAC_MISMATCH, "pin %s is not the map that deltac made",
			    map->name);
	return true;
}

static bool write_meta(const struct pins *pins, uint32_t version, const struct arch *arch,
		       struct deltac_error *err)
{
	struct deltac_meta meta = { version, pins->layout->number, arch ? arch->machine : 0, 0 };
	uint32_t index = 0;

	return map_write(&pins->maps[MAP_META], &index, &meta, 1, err);
}

/* The meta pin goes last: while it is there, the next command knows what to remove. */
static bool unlink_pins(struct pins *pins, bool public_too, struct deltac_error *err)
{
	char path[PATH_MAX];

	close_maps(pins);
	pinned_programs_remove(pins->dir);
	if (public_too && path_format(path, "%s/" WATCH_LOCK_NAME, pins->dir))
		rmdir(path);
	for (size_t i = 0; i < MAP_ROLES; i++)
		if (pins_have(pins, i) && (public_too || !pins->maps[i].is_public) &&
		    unlink(pin_path(pins, i, path)) != 0 && errno != ENOENT)
			return fail_errno(err, "cannot remove pin %s", pins->maps[i].name);
	return true;
}

/* Opens a pin that may be a consumer's, and checks it. */
static bool adopt(struct pins *pins, enum map_role role, struct deltac_error *err)
{
	struct map *map = &pins->maps[role];
	uint32_t flags = map->shape.flags;
	char path[PATH_MAX];
	struct stat status;

	err->sys_errno = 0;
	if (lstat(pin_path(pins, role, path), &status) != 0)
		return fail_errno(err, "cannot open pin %s", map->name);
	if (status.st_uid != 0 && status.st_uid != geteuid())
		return fail(err, DELTAC_MISMATCH, "pin %s is another user's: remove it", map->name);
	if (!S_ISREG(status.st_mode) || !open_pin(pins, role, err) || map->shape.flags != flags ||
	    (map->inner.type && !map_takes_inner(map)))
		return (err->sys_errno != EACCES && err->sys_errno != EPERM) &&
		       fail(err, DELTAC_MISMATCH,
			    "%s was not pinned by deltac, nor for deltac/trace.bpf.h: remove it, or use another --pin-dir",
			    path);
	return true;
}

static bool set_access(const struct pins *pins, enum map_role role, struct deltac_error *err)
{
	const struct pins_options *options = &pins->options;
	char path[PATH_MAX];

	pin_path(pins, role, path);
	if ((options->has_group && chown(path, -1, options->group) != 0) ||
	    chmod(path, options->mode ?: 0600) != 0)
		return fail_errno(err, "cannot set the mode and group of %s",
				  pins->maps[role].name);
	return true;
}

bool pins_update_access(const struct pins *pins, struct deltac_error *err)
{
	for (size_t i = 0; (pins->options.mode || pins->options.has_group) && i < MAP_ROLES; i++)
		if (pins_have(pins, i) && !set_access(pins, i, err))
			return false;
	return true;
}

static bool pin(const struct pins *pins, enum map_role role, struct deltac_error *err)
{
	char path[PATH_MAX];

	return bpf_obj_pin(pins->maps[role].fd, pin_path(pins, role, path)) == 0 ||
	       fail_bpf(err, "pin", &pins->maps[role]);
}

/* Has a consumer that was compiled for smaller entries of inodes made the public pins? */
static bool has_older_consumer(const struct pins *pins)
{
	struct map found = pins->maps[MAP_INODES];
	struct map_shape older = found.shape;
	char path[PATH_MAX];

	if (!pins_have(pins, MAP_INODES) ||
	    !map_open(&found, pin_path(pins, MAP_INODES, path), true, &(struct deltac_error){ 0 }))
		return false;
	drop_fd(&found.fd);
	older.value_size = found.shape.value_size;
	return older.value_size < sizeof(struct deltac_inode) &&
	       memcmp(&found.shape, &older, sizeof(older)) == 0;
}

/* For a folder without a whole set of pins. It cannot fail. */
static bool expect_new_maps(struct pins *pins)
{
	describe_maps(pins, pins->layout, &pins->options.capacities);
	pins->is_outdated = has_older_consumer(pins);
	return true;
}

static bool open_maps(struct pins *pins, struct deltac_error *err)
{
	const struct capacities defaults = { 0 };
	const struct layout *found;
	struct deltac_meta meta;
	uint32_t index = 0;

	if (!open_pin(pins, MAP_META, err))
		return err->sys_errno == ENOENT && expect_new_maps(pins);
	if (bpf_map_lookup_elem(pins->maps[MAP_META].fd, &index, &meta) != 0)
		return fail_bpf(err, "read", &pins->maps[MAP_META]);
	close_maps(pins);
	found = layout_by_number(meta.layout);
	if (!found || meta.version > found->version ||
	    (meta.version && !arch_by_machine(meta.machine)))
		return fail(err, DELTAC_TOO_NEW, "these pins were made by a newer deltac");
	describe_maps(pins, found, &defaults);
	if (!meta.version)
		return (!pins->is_locked || unlink_pins(pins, false, err)) && expect_new_maps(pins);
	if (pins->options.layout && pins->options.layout != found)
		return fail(
			err, DELTAC_MISMATCH,
			"these pins have layout %s, not %s: use another --pin-dir, or `deltac unload --destroy` first",
			found->name, pins->options.layout->name);

	pins->layout = found;
	pins->is_outdated = meta.version < found->version;
	if (pins->is_outdated)
		return true;
	for (size_t i = 0; i < MAP_ROLES; i++) {
		if (!pins_have(pins, i) || open_pin(pins, i, err))
			continue;
		if (err->sys_errno == ENOENT)
			error_set(err, DELTAC_CORRUPT, 0,
				  "pin %s is missing: run `deltac unload --destroy` and load again",
				  pins->maps[i].name);
		return false;
	}
	pins->arch = arch_by_machine(meta.machine);
	return true;
}

static bool lock_folder(struct pins *pins, enum pins_access access, struct deltac_error *err)
{
	do {
		if (access == PINS_CREATE && !bpffs_make_folder(pins->dir, err))
			return false;
		if (!bpffs_lock(pins->dir, &pins->lock_fd, err))
			return access == PINS_READ && geteuid() != 0;
	} while (pins->lock_fd < 0 && access == PINS_CREATE);
	pins->is_locked = pins->lock_fd >= 0;
	return true;
}

bool pins_open(struct pins *pins, const struct pins_options *options, enum pins_access access,
	       struct deltac_error *err)
{
	char meta[PATH_MAX];
	struct stat status;

	*pins = (struct pins){ .options = *options,
			       .access = access,
			       .layout = options->layout ?: &layout_native };
	pins->options.dir = NULL;
	describe_maps(pins, pins->layout, &options->capacities);
	if (access == PINS_PRIVATE)
		return true;
	if (!(options->dir ? path_format(pins->dir, "%s", options->dir)
			   : path_format(pins->dir, PIN_ROOT "/deltac/%s", pins->layout->name)) ||
	    strlen(pins->dir) > PATH_MAX - 64)
		return fail(err, DELTAC_INVALID, "the folder's name is too long");
	if (access != PINS_CREATE) {
		if (bpffs_excludes(pins->dir))
			return fail(err, DELTAC_INVALID, "not on a bpffs");
		/* Leave no lock in a folder that is not ours. */
		if (access == PINS_READ && stat(pin_path(pins, MAP_META, meta), &status) != 0 &&
		    errno == ENOENT)
			return expect_new_maps(pins);
	}
	return lock_folder(pins, access, err) && open_maps(pins, err);
}

void pins_unlock(struct pins *pins)
{
	if (pins->is_locked)
		drop_fd(&pins->lock_fd);
	pins->is_locked = false;
}

void pins_close(struct pins *pins)
{
	close_maps(pins);
	pins_unlock(pins);
}

const char *pins_unmet_option(const struct pins *pins)
{
	const struct pins_options *options = &pins->options;
	const uint32_t wanted[MAP_ROLES] = {
		[MAP_OUTER] = options->capacities.files,
		[MAP_PAGES] = options->capacities.pages,
		[MAP_RULES] = options->capacities.rules,
	};
	char path[PATH_MAX];
	struct stat status;

	if (!pins->arch || stat(pin_path(pins, MAP_META, path), &status) != 0)
		return NULL;
	for (size_t i = 0; i < MAP_ROLES; i++)
		if (wanted[i] && pins_have(pins, i) && wanted[i] != pins->maps[i].shape.capacity)
			return pins->maps[i].option;
	if (options->has_group && options->group != status.st_gid)
		return "--group";
	return options->mode && options->mode != (status.st_mode & 0777) ? "--mode" : NULL;
}

/* Gives each map a descriptor, and notes those that are pinned already. */
static bool adopt_or_create(struct pins *pins, bool is_adopted[MAP_ROLES], struct deltac_error *err)
{
	describe_maps(pins, pins->layout, &pins->options.capacities);
	for (size_t i = 0; i < MAP_ROLES; i++) {
		struct map *map = &pins->maps[i];

		is_adopted[i] = *pins->dir && pins_have(pins, i) && pin_exists(pins, i);
		if (is_adopted[i] && !map->is_public)
			return fail(err, DELTAC_MISMATCH,
				    "%s/%s was not pinned by deltac: use another --pin-dir",
				    pins->dir, map->name);
		if (i == MAP_FILES && is_adopted[MAP_OUTER])
			map->shape.capacity = pins->maps[MAP_OUTER].shape.capacity;
		if (pins_have(pins, i) &&
		    !(is_adopted[i] ? adopt(pins, i, err) : map_create(map, err)))
			return false;
	}
	return true;
}

static bool pin_all(struct pins *pins, const bool is_adopted[MAP_ROLES], const struct arch *arch,
		    struct deltac_error *err)
{
	struct deltac_error ignored;
	bool ok = write_meta(pins, 0, arch, err);

	for (size_t i = MAP_ROLES; ok && i--;)
		ok = !pins_have(pins, i) ||
		     ((is_adopted[i] || pin(pins, i, err)) && set_access(pins, i, err));
	if (ok && write_meta(pins, pins->layout->version, arch, err))
		return true;
	unlink_pins(pins, false, &ignored);
	return false;
}

/* The public pins go too, so that no older consumer ever reads a newer table. */
static bool remove_outdated(struct pins *pins, struct deltac_error *err)
{
	struct pins_options *options = &pins->options;
	char path[PATH_MAX];
	struct stat old;

	if (stat(pin_path(pins, MAP_META, path), &old) == 0 ||
	    stat(pin_path(pins, MAP_INODES, path), &old) == 0) {
		options->mode = options->mode ?: old.st_mode & ACCESSPERMS;
		options->group = options->has_group ? options->group : old.st_gid;
		options->has_group = true;
	}
	pins->is_outdated = !unlink_pins(pins, true, err);
	return !pins->is_outdated;
}

bool pins_create(struct pins *pins, const struct arch *arch, struct deltac_error *err)
{
	bool is_adopted[MAP_ROLES];

	if (pins->is_outdated && !remove_outdated(pins, err))
		return false;
	for (int tries = 0; tries < CREATE_TRIES; tries++) {
		if (adopt_or_create(pins, is_adopted, err) &&
		    (!*pins->dir || pin_all(pins, is_adopted, arch, err))) {
			pins->arch = arch;
			return true;
		}
		close_maps(pins);
		if (err->sys_errno != EEXIST)
			break;
	}
	return false;
}

bool pins_destroy(struct pins *pins, struct deltac_error *err)
{
	bool has_meta;

	if (!pins->is_locked)
		return true;
	close_maps(pins);
	describe_maps(pins, pins->layout, &(struct capacities){ 0 });
	has_meta = pin_exists(pins, MAP_META);
	if (has_meta && (!open_pin(pins, MAP_META, err) || !write_meta(pins, 0, NULL, err)))
		return false;
	/* Without deltac_meta, pins with OpenTelemetry's names are somebody else's. */
	if ((has_meta || pins->layout == &layout_native) && !unlink_pins(pins, true, err))
		return false;
	bpffs_remove_folder(pins->dir);
	return true;
}

bool pins_serve_traces(const struct pins *pins, struct deltac_error *err)
{
	uint32_t capacity = pins->maps[MAP_OUTER].shape.capacity;

	return capacity == DELTAC_MAX_TABLES ||
	       fail(err, DELTAC_MISMATCH,
		    "these pins are for %u files, and libbpf gives deltac/trace.bpf.h only pins for %u: run `deltac unload --destroy` and load again without --max-files",
		    capacity, DELTAC_MAX_TABLES);
}
