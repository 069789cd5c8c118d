/*
 * What is loaded, and taking it out again. A file's entry in MAP_FILES is
 * written before anything else of it and removed after, and is_whole only in
 * between. So one sweep serves to unload, to undo and to repair after a crash:
 * it removes whatever belongs to no whole file.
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
	struct slots slots;
};

/* Repairs what a dead loader left, if it holds the lock. A zeroed value may be closed. */
bool registry_open(struct registry *registry, const struct pins_options *options,
		   enum pins_access access, struct deltac_error *err);
void registry_close(struct registry *registry);

/*
 * Nobody reads users' files or prints under the lock, since either can block
 * for good. After pins_unlock the registry is a snapshot; this takes the lock
 * again, and opens the pins afresh, since they may have been destroyed.
 */
bool registry_relock(struct registry *registry, struct deltac_error *err);

/* Makes the maps, in a registry that has none. */
bool registry_create(struct registry *registry, const struct arch *arch, struct deltac_error *err);

/* Asks the kernel, so any thread may. */
bool registry_find(const struct registry *registry, uint64_t key, struct loaded_file *file);
bool registry_put(const struct registry *registry, const struct loaded_file *file,
		  struct deltac_error *err);
/* Marks a file for the next sweep. */
bool registry_condemn(const struct registry *registry, const struct loaded_file *file,
		      struct deltac_error *err);

/*
 * Rule slots in `claimed`, which may be NULL, stay although no whole file uses
 * them. The marks then stay too, so that a repair would come for those slots.
 */
bool registry_sweep(struct registry *registry, const struct slot_bitmap *claimed,
		    struct deltac_error *err);

/*
 * Relocks, and unloads those of the files that are still loaded as they were
 * when they were listed. The others are taken off the list. Unlocks.
 */
bool registry_unload(struct registry *registry, loaded_vec *files, struct deltac_error *err);

/* The kernel memory of the maps that all files share, and of the loader's own. */
uint64_t registry_fixed_bytes(const struct registry *registry);

/* The entries that the listed files take in a map. */
size_t registry_use(const struct registry *registry, enum map_role role);

struct identity loaded_identity(const struct loaded_file *file);

#endif
