/* The files that processes run, each opened once, with its rules and names made on demand. */
#ifndef UNWIND_OBJECTS_H
#define UNWIND_OBJECTS_H

#include "process/process.h"
#include "store/target.h"
#include "symbols/symbols.h"

struct object {
	uint32_t number; /* its place in objects->list */
	char *path;
	struct file file;
	struct image image;
	bool is_usable; /* as an ELF file; else err says why not */
	struct deltac_error err;

	bool tried_rules, tried_symbols;
	struct blob blob;
	struct symbols symbols;
	uint64_t loaded_key; /* for whoever puts it into maps */
	bool tried_loading;
};

struct objects {
	struct store *store;
	struct target_options target;
	struct intern known; /* device and inode */
	VEC(struct object *) list;
};

void objects_init(struct objects *objects, struct store *store,
		  const struct target_options *target);
void objects_free(struct objects *objects);

/* The file behind a mapping. NULL only without memory. */
struct object *objects_get(struct objects *objects, pid_t pid, const struct mapping *mapping);
/* For a file that was opened by other means, which it takes over; or one that could not be. */
struct object *objects_adopt(struct objects *objects, const char *path, struct file *file,
			     const struct deltac_error *failure);

/* NULL, after one warning, if it has none. */
const struct blob *object_rules(struct objects *objects, struct object *object);
struct symbols *object_symbols(const struct objects *objects, struct object *object);

#endif
