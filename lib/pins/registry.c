/* Reads the list of loaded files, and sweeps away the entries of all others. */
#include "pins/registry.h"

#include <deltac/inodes.h>

/* Ends the path, which is longer in the records of earlier releases. Returns whether the file is
 * whole. */
static bool check_record(struct loaded_file *file)
{
	char *last = &file->path[sizeof(file->path) - 1];

	file->path_is_cut |= *last != '\0';
	*last = '\0';
	return file->is_whole && file->outer < MAX_OUTERS;
}

struct listing {
	loaded_vec *files;
	bool has_broken;
};

static bool list_if_whole(void *context, const void *key, void *value)
{
	struct listing *listing = context;

	(void)key;
	if (check_record(value))
		return vec_push(listing->files, *(struct loaded_file *)value);
	listing->has_broken = true;
	return true;
}

/* Lists the whole files; *has_broken says whether there are others. */
static bool refresh(struct registry *registry, bool *has_broken, struct deltac_error *err)
{
	struct listing listing = { .files = &registry->files };

	registry->files.len = 0;
	if (!map_visit(&registry->pins.maps[MAP_FILES], list_if_whole, &listing, err))
		return false;
	vec_sort(&registry->files, compare_u64);
	*has_broken = listing.has_broken;
	return true;
}

/* Also repairs the pins, if they are locked. */
static bool list_files(struct registry *registry, struct deltac_error *err)
{
	bool has_broken;

	return !registry->pins.arch ||
	       (refresh(registry, &has_broken, err) &&
		(!has_broken || !registry->pins.is_locked || registry_sweep(registry, NULL, err)));
}

bool registry_read_slots(struct registry *registry, struct deltac_error *err)
{
	if (!registry->pins.arch || !pins_have(&registry->pins, MAP_RULES) || registry->slots.map ||
	    slots_read(&registry->slots, &registry->pins.maps[MAP_RULES], err))
		return true;
	slots_free(&registry->slots);
	registry->slots.map = NULL;
	return false;
}

bool registry_open(struct registry *registry, const struct pins_options *options,
		   enum pins_access access, struct deltac_error *err)
{
	*registry = (struct registry){ 0 };
	return pins_open(&registry->pins, options, access, err) && list_files(registry, err);
}

void registry_close(struct registry *registry)
{
	slots_free(&registry->slots);
	vec_free(&registry->files);
	pins_close(&registry->pins);
}

bool registry_relock_unlisted(struct registry *registry, struct deltac_error *err)
{
	struct pins_options options = registry->pins.options;
	enum pins_access access = registry->pins.access;
	char dir[PATH_MAX];

	if (access == PINS_PRIVATE)
		return true;
	options.dir = memcpy(dir, registry->pins.dir, sizeof(dir));
	registry_close(registry);
	*registry = (struct registry){ 0 };
	return pins_open(&registry->pins, &options, access, err);
}

bool registry_relock(struct registry *registry, struct deltac_error *err)
{
	return registry_relock_unlisted(registry, err) && list_files(registry, err);
}

bool registry_create(struct registry *registry, const struct arch *arch, struct deltac_error *err)
{
	/* Adopted maps may hold what an interrupted `unload --destroy` left. */
	return pins_create(&registry->pins, arch, err) && registry_read_slots(registry, err) &&
	       (!registry->pins.maps[MAP_OUTER].is_public || registry_sweep(registry, NULL, err));
}

bool registry_find(const struct registry *registry, uint64_t key, struct loaded_file *file)
{
	return registry->pins.arch &&
	       bpf_map_lookup_elem(registry->pins.maps[MAP_FILES].fd, &key, file) == 0 &&
	       check_record(file);
}

bool registry_put(const struct registry *registry, const struct loaded_file *file,
		  struct deltac_error *err)
{
	return map_write(&registry->pins.maps[MAP_FILES], &file->key, file, 1, err);
}

bool registry_mark_for_sweep(const struct registry *registry, const struct loaded_file *file,
			     struct deltac_error *err)
{
	struct loaded_file marked = *file;

	marked.is_whole = false;
	return registry_put(registry, &marked, err);
}

/* The file's key begins an entry's key, or for an inode its value. The vDSO is no file. */
static bool is_wanted(const struct registry *registry, enum map_role role, const void *key,
		      const void *value)
{
	if (role != MAP_INODES && role != MAP_INODE_PATHS)
		return vec_find(&registry->files, key, compare_u64);
	return !((const struct deltac_inode_key *)key)->device ||
	       vec_find(&registry->files, value, compare_u64);
}

/* Deletes the entries of files that are not whole. With `kept`, the others' values are ORed into
 * it. */
static bool sweep_map(const struct registry *registry, enum map_role role, struct slot_bitmap *kept,
		      struct deltac_error *err)
{
	const struct map *map = &registry->pins.maps[role];
	size_t key_size = map->shape.key_size, words = map->shape.value_size / 8;
	scoped(map_entries_free) struct map_entries entries = { 0 };
	size_t unwanted = 0;

	if (!pins_have(&registry->pins, role))
		return true;
	if (!map_read(map, &entries, err))
		return false;
	for (size_t i = 0; i < entries.count; i++) {
		const uint8_t *key = entries.keys.at + i * key_size;

		if (!is_wanted(registry, role, key, entries.values.at + i * map->shape.value_size))
			memmove(entries.keys.at + unwanted++ * key_size, key, key_size);
		else
			for (size_t word = 0; kept && word < words; word++)
				kept->words[word] |=
					((uint64_t *)entries.values.at)[i * words + word];
	}
	return map_delete(map, entries.keys.at, unwanted, err);
}

bool registry_sweep(struct registry *registry, const struct slot_bitmap *claimed,
		    struct deltac_error *err)
{
	struct slot_bitmap kept = claimed ? *claimed : (struct slot_bitmap){ 0 };
	bool has_broken;

	/* In the order of an unwinder's look-ups, so that it finds no entry without its target. */
	if (!refresh(registry, &has_broken, err) || !sweep_map(registry, MAP_INODES, NULL, err) ||
	    !sweep_map(registry, MAP_INODE_PATHS, NULL, err) ||
	    !sweep_map(registry, MAP_PAGES, NULL, err))
		return false;
	for (size_t i = 0; i < MAX_OUTERS; i++)
		if (!sweep_map(registry, MAP_OUTER + i, NULL, err))
			return false;
	if (pins_have(&registry->pins, MAP_RULES)) {
		/* A running unwinder that has found a page may still read the rule slots. */
		if (has_broken)
			wait_for_readers();
		if (!registry_read_slots(registry, err) ||
		    !sweep_map(registry, MAP_SLOTS, &kept, err) ||
		    !slots_release(&registry->slots, &kept, err))
			return false;
	}
	return claimed || sweep_map(registry, MAP_FILES, NULL, err);
}

static bool unload_locked(struct registry *registry, loaded_vec *files, struct deltac_error *err)
{
	size_t kept = 0;

	vec_each (file, files) {
		struct loaded_file now;

		if (!registry_find(registry, file->key, &now) || now.digest != file->digest ||
		    strcmp(now.path, file->path) != 0)
			continue;
		if (!registry_mark_for_sweep(registry, &now, err))
			return false;
		files->at[kept++] = now;
	}
	files->len = kept;
	return !kept || registry_sweep(registry, NULL, err);
}

bool registry_unload(struct registry *registry, loaded_vec *files, struct deltac_error *err)
{
	bool ok = !files->len ||
		  (registry_relock(registry, err) && unload_locked(registry, files, err));

	pins_unlock(&registry->pins);
	return ok;
}

uint64_t registry_fixed_bytes(const struct registry *registry, size_t inodes)
{
	uint64_t bytes = 0;

	for (size_t role = 0; registry->pins.arch && role < MAP_ROLES; role++)
		if (pins_have(&registry->pins, role))
			bytes += map_kernel_bytes(&registry->pins.maps[role],
						  role == MAP_INODES || role == MAP_INODE_PATHS
							  ? inodes
							  : registry_use(registry, role));
	return bytes;
}

size_t registry_use(const struct registry *registry, enum map_role role)
{
	size_t used = 0;

	if (!pins_have(&registry->pins, role) || (role >= MAP_INODES && role <= MAP_INODE_PATHS))
		return 0;
	if (role == MAP_RULES)
		return registry->slots.used;
	if (role > MAP_RULES)
		return role == MAP_META ? 1 : registry->files.len;
	vec_each (file, &registry->files)
		used += role == MAP_PAGES ? file->pages : file->inner_bytes && file->outer == role;
	return used;
}

struct identity loaded_identity(const struct loaded_file *file)
{
	return (struct identity){
		.id = file->id,
		.digest = file->digest,
		.code_digest = (uint32_t)file->code_digest,
		/* Before that revision, the word was all the digest of the code. */
		.excerpt_digest =
			file->revision >= FIRST_REPAIRING_REVISION ? file->code_digest >> 32 : 0,
	};
}

bool find_loaded(const struct registry *registry, const struct identity *identity,
		 struct loaded_file *file, struct deltac_error *err)
{
	struct identity loaded;

	if (!registry_find(registry, file_key(&identity->id), file))
		return fail(err, DELTAC_MISMATCH, "not loaded in %.400s", registry->pins.dir);
	loaded = loaded_identity(file);
	return identity_matches(identity, &loaded) ||
	       fail(err, DELTAC_MISMATCH,
		    "not loaded: its ID is loaded for another file, %.300s, whose digest differs",
		    file->path);
}

bool read_back(const struct registry *registry, const struct loaded_file *file, struct table *table,
	       struct deltac_error *err)
{
	const struct pins *pins = &registry->pins;

	table_init(table, pins->arch);
	return (!file->inner_bytes || pins->layout->read_back(pins->layout, pins->maps, file->key,
							      file->outer, table, err)) &&
	       table_finish(table, err);
}
