/* Reads and writes deltac_inodes, and the paths that go with its entries. */
#include "pins/inodes.h"

#include "base/clock.h"

#include <deltac/native.h>

#include <stdio.h>

static const struct deltac_inode_key vdso_key;

void inode_vec_free(inode_vec *records)
{
	vec_each (record, records)
		free(record->path);
	vec_free(records);
}

bool inode_vec_add(inode_vec *records, const struct deltac_inode_key *key,
		   const struct deltac_inode *entry, const char *path)
{
	char *copy = vec_reserve(records, 1) ? strdup(path) : NULL;

	if (copy)
		records->at[records->len++] =
			(struct inode_record){ .key = *key, .entry = *entry, .path = copy };
	return copy;
}

void inode_record_paths(const struct inode_record *record, string_vec *paths)
{
	if (strlen(record->path) == sizeof((struct inode_path){ 0 }.path) - 1)
		complete_path(record->path, paths);
	else
		strings_add(paths, record->path);
}

bool inodes_create_private(struct map *inodes, struct deltac_error *err)
{
	struct map maps[MAP_ROLES] = { 0 };

	pins_describe_trace_maps(maps);
	*inodes = maps[MAP_INODES];
	return map_create(inodes, err);
}

struct inode_maps inode_maps_of(const struct pins *pins, const struct map *private)
{
	if (private || !pins->arch || !pins_have(pins, MAP_INODES))
		return (struct inode_maps){ .entries = private };
	return (struct inode_maps){ &pins->maps[MAP_INODES], &pins->maps[MAP_INODE_PATHS] };
}

bool inodes_find(const struct map *inodes, const struct deltac_inode_key *key,
		 struct deltac_inode *entry)
{
	return bpf_map_lookup_elem(inodes->fd, key, entry) == 0 &&
	       entry->check == deltac_inode_check(key, entry);
}

static bool write_entry(const struct map *map, const struct deltac_inode_key *key,
			const void *value, struct deltac_error *err)
{
	if (bpf_map_update_elem(map->fd, key, value, BPF_ANY) == 0)
		return true;
	return errno == E2BIG ? fail(err, DELTAC_FULL,
				     "map %s is full (%u entries): make room with `deltac gc`",
				     map->name, map->shape.capacity)
			      : fail_bpf(err, "write to", map);
}

bool inodes_put(struct inode_maps maps, struct inode_record *record, struct deltac_error *err)
{
	struct inode_path path = { .file = record->entry.file };
	struct deltac_inode old;

	if (maps.paths && record->key.device) {
		snprintf(path.path, sizeof(path.path), "%s", record->path);
		if (!write_entry(maps.paths, &record->key, &path, err))
			return false;
	}
	record->entry.check = deltac_inode_check(&record->key, &record->entry);
	if (inodes_find(maps.entries, &record->key, &old) && old.check == record->entry.check)
		return true;
	if (!write_entry(maps.entries, &record->key, &record->entry, err))
		return false;
	/* BPF programs then search each process for it. */
	return !deltac_has_spans(&record->entry.runtime) ||
	       write_entry(maps.entries, &(struct deltac_inode_key){ .inode = DELTAC_SPANS_MAGIC },
			   &(struct deltac_inode){ .file = clock_ns(CLOCK_REALTIME) }, err);
}

void inodes_remove(struct inode_maps maps, const struct deltac_inode_key *key, uint64_t check)
{
	struct deltac_inode now;

	if (!maps.entries || (inodes_find(maps.entries, key, &now) && now.check != check))
		return;
	bpf_map_delete_elem(maps.entries->fd, key);
	if (maps.paths)
		bpf_map_delete_elem(maps.paths->fd, key);
}

bool inode_matches(const struct deltac_inode *entry, const struct loaded_file *file)
{
	return entry->file == file->key && entry->digest == file->digest &&
	       deltac_code_digests_match(file->code_digest, entry->code_digest);
}

struct gathering {
	uint64_t file;
	inode_vec *records;
};

static bool gather(void *context, const void *key, void *value)
{
	const struct gathering *gathering = context;
	const struct deltac_inode *entry = value;

	return entry->file != gathering->file || !((const struct deltac_inode_key *)key)->device ||
	       inode_vec_add(gathering->records, key, entry, "");
}

bool inodes_remove_file(const struct pins *pins, uint64_t file, inode_vec *removed,
			struct deltac_error *err)
{
	size_t first = removed->len;

	if (pins_have(pins, MAP_INODES) &&
	    !map_visit(&pins->maps[MAP_INODES], gather, &(struct gathering){ file, removed }, err))
		return false;
	for (size_t i = first; i < removed->len; i++)
		inodes_remove(inode_maps_of(pins, NULL), &removed->at[i].key,
			      removed->at[i].entry.check);
	return true;
}

bool inodes_list(const struct pins *pins, inode_vec *records, struct deltac_error *err)
{
	scoped(map_entries_free) struct map_entries entries = { 0 };

	if (!pins->arch || !pins_have(pins, MAP_INODES))
		return true;
	if (!map_read(&pins->maps[MAP_INODES], &entries, err))
		return false;
	for (size_t i = 0; i < entries.count; i++) {
		const struct deltac_inode_key *key = (struct deltac_inode_key *)entries.keys.at + i;
		struct inode_path path = { 0 };

		if (!key->device)
			continue;
		bpf_map_lookup_elem(pins->maps[MAP_INODE_PATHS].fd, key, &path);
		path.path[sizeof(path.path) - 1] = '\0';
		if (!inode_vec_add(records, key, (struct deltac_inode *)entries.values.at + i,
				   path.path))
			return fail_memory(err);
	}
	return true;
}

bool inodes_have_vdso(const struct pins *pins)
{
	struct deltac_inode entry;

	return pins->arch && pins_have(pins, MAP_INODES) &&
	       inodes_find(&pins->maps[MAP_INODES], &vdso_key, &entry);
}

void inodes_remove_vdso(const struct pins *pins)
{
	if (inodes_have_vdso(pins))
		bpf_map_delete_elem(pins->maps[MAP_INODES].fd, &vdso_key);
}
