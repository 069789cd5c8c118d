/*
 * The record of which files are loaded, and their removal. A registry owns its pins,
 * and a copy of the list of files as it was when the pins were last locked.
 *
 * A file's entry in MAP_FILES is written before its entries in any other map, and
 * deleted after them. Its is_whole flag is set only while all of those are in place.
 * The sweep deletes every entry that belongs to no whole file, so the same code
 * unloads a file, undoes a failed load, and repairs the pins after a crash.
 */
#ifndef PINS_REGISTRY_H
#define PINS_REGISTRY_H

#include "pins/pins.h"
#include "pins/slots.h"

typedef VEC(struct loaded_file) loaded_vec;

struct registry {
	struct pins pins;
	/* The whole files, sorted by key, as of the last refresh or sweep. */
	loaded_vec files;
	struct slots slots; /* from registry_read_slots until the next relock */
};

/* Repairs what a dead loader left, if it holds the lock. A zeroed value may be closed. */
bool registry_open(struct registry *registry, const struct pins_options *options,
		   enum pins_access access, struct deltac_error *err);
void registry_close(struct registry *registry);

/*
 * Takes the lock again after pins_unlock, and reopens the pins, which another command
 * may have destroyed. Do not read users' files or print while holding the lock: either
 * can block for ever, and would stall every other loader.
 */
bool registry_relock(struct registry *registry, struct deltac_error *err);
/* The same for a caller that needs only registry_find: it neither lists the files nor repairs. */
bool registry_relock_unlisted(struct registry *registry, struct deltac_error *err);
/* Reads the rule slots unless that is done, or the layout has none. It takes milliseconds. */
bool registry_read_slots(struct registry *registry, struct deltac_error *err);

/* Makes the maps, in a registry that has none. */
bool registry_create(struct registry *registry, const struct arch *arch, struct deltac_error *err);

/* Looks a whole file up in the kernel's map, not in the copy, so any thread may call it. */
bool registry_find(const struct registry *registry, uint64_t key, struct loaded_file *file);
bool registry_put(const struct registry *registry, const struct loaded_file *file,
		  struct deltac_error *err);
/* Clears the file's is_whole, so that the next sweep removes it. */
bool registry_mark_for_sweep(const struct registry *registry, const struct loaded_file *file,
			     struct deltac_error *err);

/*
 * Removes all that belongs to no whole file. `claimed`, if not NULL, has rule slots
 * that a load in progress needs. They stay, and so do the entries in MAP_FILES that
 * are not whole, so that a crash still leads to a sweep that frees those slots.
 */
bool registry_sweep(struct registry *registry, const struct slot_bitmap *claimed,
		    struct deltac_error *err);

/*
 * Relocks, and unloads those of the files that are still loaded as they were
 * when they were listed. The others are taken off the list. Unlocks.
 */
bool registry_unload(struct registry *registry, loaded_vec *files, struct deltac_error *err);

/* The kernel memory of the maps that all files share, and of the loader's own. */
uint64_t registry_fixed_bytes(const struct registry *registry, size_t inodes);

/* How many entries of a map the loaded files use. Inodes are not counted, nor unread slots. */
size_t registry_use(const struct registry *registry, enum map_role role);

struct identity loaded_identity(const struct loaded_file *file);

/* Fails if the ID is not loaded, or is loaded for another file whose digests differ. */
bool find_loaded(const struct registry *registry, const struct identity *identity,
		 struct loaded_file *file, struct deltac_error *err);

/* Reads a file's rules as an unwinder would find them. The caller frees the table in any case. */
bool read_back(const struct registry *registry, const struct loaded_file *file, struct table *table,
	       struct deltac_error *err);

#endif
