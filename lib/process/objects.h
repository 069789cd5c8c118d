/*
 * The files that processes have mapped as code. There is one object for each
 * file, however many processes map it, and its rules and symbols are read on
 * demand. The set owns its objects, which stay where they are until it is freed.
 * It is for one thread at a time.
 */
#ifndef PROCESS_OBJECTS_H
#define PROCESS_OBJECTS_H

#include <deltac/runtime.h>

#include "process/procfs.h"
#include "store/target.h"
#include "symbols/symbolizer.h"

struct object {
	uint32_t number; /* its index in objects->list */
	char *path;	 /* as the process sees it */
	struct file file;
	struct image image;
	bool is_usable; /* as an ELF file; else err says why not */
	struct deltac_error err;
	/* The first mapping of it that was seen, by which object_reopen finds it. */
	pid_t pid;
	struct mapping mapping;

	bool tried_rules, tried_symbols, tried_runtime;
	struct blob blob;
	struct deltac_runtime runtime;
	struct symbols symbols;
	struct symbolizer *symbolizer;

	bool is_released; /* until objects_get meets its file again; it is then not usable */

	bool tried_loading;
	uint64_t loaded_key; /* the key under which BPF maps hold its rules, or 0 */
};

struct objects {
	struct store *store;
	struct target_options target;
	/*
	 * Set it to close each file once its headers are read, so that a process with
	 * thousands of libraries takes no descriptors. Objects then give only a load
	 * bias and object_reopen.
	 */
	bool closes_files;
	struct debuginfod servers;
	struct intern known; /* a struct object_key for each item of the list */
	VEC(struct object *) list;
};

void objects_init(struct objects *objects, struct store *store,
		  const struct target_options *target);
void objects_free(struct objects *objects);

/* The file behind a mapping. NULL only without memory. */
struct object *objects_get(struct objects *objects, pid_t pid, const struct mapping *mapping);
/* Takes over a file that was opened by other means. With a failure, the object is unusable. */
struct object *objects_adopt(struct objects *objects, const char *path, struct file *file,
			     const struct deltac_error *failure);

/* Closes the file, and frees its rules and symbols. Its number and path stay. */
void object_release(struct object *object);

/* Opens the file of an object from objects_get once more. Any thread may call it. */
bool object_reopen(const struct object *object, struct file *file, struct deltac_error *err);

/* NULL, after one warning, if it has none. */
const struct blob *object_rules(struct objects *objects, struct object *object);
/* NULL if it holds no interpreter; or, after one warning, if that one's frames cannot be read. */
const struct deltac_runtime *object_runtime(const struct objects *objects, struct object *object);
struct symbols *object_symbols(const struct objects *objects, struct object *object);
/* Names an address of a usable object, as symbolizer_find does. */
bool object_name(struct objects *objects, struct object *object, uint64_t vaddr, bool inlines,
		 struct naming *naming);

#endif
