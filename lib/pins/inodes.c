/* Reads and writes deltac_inodes, and the paths that go with its entries. */
#include "pins/inodes.h"

#include <stdio.h>

#include "pins/origin.h"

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

bool inodes_put(const struct map *inodes, const struct deltac_inode_key *key,
		struct deltac_inode *entry, struct deltac_error *err)
{
	struct deltac_inode old;

	entry->check = deltac_inode_check(key, entry);
	return (inodes_find(inodes, key, &old) && old.check == entry->check) ||
	       write_entry(inodes, key, entry, err);
}

bool inodes_put_btrfs(const struct map *inodes, const struct deltac_btrfs_offsets *offsets,
		      struct deltac_error *err)
{
	return !offsets->root_at ||
	       inodes_put(inodes, &(struct deltac_inode_key){ .inode = DELTAC_BTRFS_MAGIC },
			  &(struct deltac_inode){ .btrfs = *offsets }, err);
}

bool inode_matches(const struct deltac_inode *entry, const struct loaded_file *file)
{
	return entry->file == file->key && entry->digest == file->digest &&
	       (!file->code_digest || entry->code_digest == file->code_digest);
}

bool inodes_enter(const struct registry *registry, const struct map *private,
		  struct inode_record *record, struct deltac_error *err)
{
	const struct map *maps = registry->pins.maps;
	struct inode_path path = { .file = record->entry.file };
	struct loaded_file file;

	if (!registry_find(registry, record->entry.file, &file) ||
	    !inode_matches(&record->entry, &file) || !loaded_serves(&file, &record->origin))
		return true;
	if (loaded_note_use(&file, &record->origin) && !registry_put(registry, &file, err))
		return false;
	record->entry.flags &= ~DELTAC_INODE_HAS_TABLE;
	record->entry.flags |= file.inner_bytes ? DELTAC_INODE_HAS_TABLE : 0;
	if (private)
		return inodes_put(private, &record->key, &record->entry, err);
	snprintf(path.path, sizeof(path.path), "%s", record->path);
	return write_entry(&maps[MAP_INODE_PATHS], &record->key, &path, err) &&
	       inodes_put(&maps[MAP_INODES], &record->key, &record->entry, err);
}

void inodes_remove(const struct pins *pins, const struct inode_record *record)
{
	struct deltac_inode now;

	if (!pins->arch || !pins_have(pins, MAP_INODES) ||
	    (inodes_find(&pins->maps[MAP_INODES], &record->key, &now) &&
	     now.check != record->entry.check))
		return;
	bpf_map_delete_elem(pins->maps[MAP_INODES].fd, &record->key);
	bpf_map_delete_elem(pins->maps[MAP_INODE_PATHS].fd, &record->key);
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
		inodes_remove(pins, &removed->at[i]);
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
