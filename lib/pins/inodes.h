/*
 * The entries that lead deltac/trace.bpf.h from an inode to its file's rules. Beside
 * each, the pins keep the path by which it was entered. An inode_vec owns its paths.
 * Whoever changes pinned entries holds the pins' lock. load/inode_entry.h makes them.
 */
#ifndef PINS_INODES_H
#define PINS_INODES_H

#include <deltac/inodes.h>

#include "pins/registry.h"

struct inode_record {
	struct deltac_inode_key key;
	struct deltac_inode entry;
	char *path;
	struct table_origin origin; /* of its file's own table; for inode_entry_put */
};

typedef VEC(struct inode_record) inode_vec;

void inode_vec_free(inode_vec *records);
/* Appends a record with a copy of the path. False without memory. */
bool inode_vec_add(inode_vec *records, const struct deltac_inode_key *key,
		   const struct deltac_inode *entry, const char *path);
/*
 * The pins have room for some 900 bytes of a path. This appends the record's path, or if that
 * was cut, those of the files that it may have been. It reads folders, so do not hold the lock.
 */
void inode_record_paths(const struct inode_record *record, string_vec *paths);

/* A map like deltac_inodes, for an unwinder whose tables are not in native pins. Close its fd. */
bool inodes_create_private(struct map *inodes, struct deltac_error *err);

/* Where entries go. A private map has no paths, and pins without inodes have neither. */
struct inode_maps {
	const struct map *entries, *paths;
};

/* The private map, or if that is NULL, the pinned ones. Valid until the pins are reopened. */
struct inode_maps inode_maps_of(const struct pins *pins, const struct map *private);

/* False if there is no entry. */
bool inodes_find(const struct map *inodes, const struct deltac_inode_key *key,
		 struct deltac_inode *entry);
/* Sets the entry's checksum, and writes it unless the map has the same one. */
bool inodes_put(struct inode_maps maps, struct inode_record *record, struct deltac_error *err);
/* Removes the entry with that checksum. One that has been written since then stays. */
void inodes_remove(struct inode_maps maps, const struct deltac_inode_key *key, uint64_t check);

/* Would a BPF program accept the loaded file's table for this entry? */
bool inode_matches(const struct deltac_inode *entry, const struct loaded_file *file);

/* Removes all entries that lead to one file, and appends them without their paths. */
bool inodes_remove_file(const struct pins *pins, uint64_t file, inode_vec *removed,
			struct deltac_error *err);

/* Appends the entries of files, without the vDSO's. Pins without the maps have none. */
bool inodes_list(const struct pins *pins, inode_vec *records, struct deltac_error *err);

bool inodes_have_vdso(const struct pins *pins);
void inodes_remove_vdso(const struct pins *pins);

#endif
