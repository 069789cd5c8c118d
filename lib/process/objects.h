/*
 * The files that processes have mapped as code. There is one object for each
 * file, however many processes map it, and its rules and symbols are read on
 * demand. The set owns its objects, which stay where they are until it is freed.
 * It is for one thread at a time.
 *
 * An object stands for the bytes that its file had when it was first opened. Rules and names
 * are read only after object_open has shown that the file still has them.
 */
#ifndef PROCESS_OBJECTS_H
#define PROCESS_OBJECTS_H

#include <deltac/runtime.h>

#include "process/procfs.h"
#include "store/target.h"
#include "symbols/symbolizer.h"

/* A value for objects->backup_bytes. */
#define OBJECTS_BACKUP_BYTES (128U << 20)

struct object {
	uint32_t number;    /* its index in objects->list */
	char *path;	    /* as the process sees it */
	struct file file;   /* may be closed by any call on the set; see object_open */
	struct image image; /* its headers stay when the file is closed */
	bool is_usable;	    /* as an ELF file; else err says why not */
	struct deltac_error err;
	/* The first mapping of it that was seen, by which object_reopen finds it; or pid is 0. */
	pid_t pid;
	struct mapping mapping;
	uint64_t base; /* where it begins in the mapped file; see objects_get_embedded */

	/* What shows that a file has the object's bytes. */
	bool was_opened, has_identity;
	struct stat status; /* when it was first opened */
	struct identity identity;
	byte_vec backup;  /* all of those bytes, or empty */
	bool is_restored; /* `file` is a memfd with the backup */
	bool is_lost;	  /* no file has those bytes any more, and err says why */
	bool has_warned_of_loss;

	bool is_on_overlay;
	bool is_former;	       /* then `status` is that of the version that followed it */
	struct object *former; /* see objects_get_former */
	int namespace_fd;      /* of its container's mounts, or -1 */
	bool may_close;
	uint64_t used_at;

	bool tried_rules, tried_starts, tried_symbols, tried_runtime;
	struct blob_view rules;
	struct blob_view starts; /* for the symbolizer, unless `rules` has them */
	struct deltac_runtime runtime;
	struct symbols symbols;
	struct symbolizer *symbolizer;
	bool has_bad_debug_file; /* one is there, but it is damaged or that of another build */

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
	/* Set it to keep copies of files that get rules, in case they are written over. */
	uint64_t backup_bytes; /* how much room is left */
	bool decodes_lazily;   /* few addresses will be asked of object_rule_at */
	bool hides_losses;     /* the caller reports a lost file, so there is no warning */
	bool stops_in_loader;  /* the caller reads a space after each mmap, before relocation */
	struct debuginfod servers;
	VEC(struct object *) closable; /* those that are open, and may be closed */
	uint64_t uses;
	uint64_t min_saved_age_ns; /* the store gets no blob of a younger file */
	struct intern known;	   /* of struct object_key */
	VEC(struct object *) by_key;
	VEC(struct object *) spare; /* those of the list that were forgotten */
	VEC(struct object *) list;
};

void objects_init(struct objects *objects, struct store *store,
		  const struct target_options *target);
void objects_free(struct objects *objects);

/* The file behind a mapping. NULL only without memory. */
struct object *objects_get(struct objects *objects, pid_t pid, const struct mapping *mapping);
/*
 * The ELF image inside `outer` that an executable mapping of it holds, or else `outer`. There is
 * an object for each file offset that is mapped. NULL without memory, or if `outer` is NULL.
 */
struct object *objects_get_embedded(struct objects *objects, struct object *outer, pid_t pid,
				    const struct mapping *mapping);
/*
 * Takes over a file that was opened by other means, and keeps it open. With a failure, the
 * object is unusable.
 */
struct object *objects_adopt(struct objects *objects, const char *path, struct file *file,
			     const struct deltac_error *failure);
/* An unusable object for an earlier version of the file, which is gone. NULL without memory. */
struct object *objects_get_former(struct objects *objects, struct object *object);
/* Makes an adopted object stand for another file. False without memory. */
bool object_replace(struct objects *objects, struct object *object, struct file *file);
/* Allows the set to close an adopted object's file, and to open it again by its path. */
void object_let_close(struct objects *objects, struct object *object);

/* Closes the file, and frees its rules and symbols. Its number and path stay. */
void object_release(struct objects *objects, struct object *object);

/*
 * Lets other files have the numbers of the released objects, but for those that are marked in
 * `is_needed`. That has a byte for each object, and gets more marks. False without memory.
 */
bool objects_forget(struct objects *objects, uint8_t *is_needed);

/* Sees to it that object->file is open and has the object's bytes. False if it cannot. */
bool object_open(struct objects *objects, struct object *object);
/* Does `later` have the bytes of `earlier`, which has_identity? */
bool object_has_bytes_of(struct objects *objects, struct object *later,
			 const struct object *earlier);
/* Opens the object's file once more, unless it has changed. Any thread may call it. */
bool object_reopen(const struct object *object, struct file *file, struct deltac_error *err);
/* Closes files until some descriptors are free, and half at most are ours. `except` may be NULL. */
void objects_make_room(struct objects *objects, const struct object *except);

/* Its whole blob. NULL, after one warning, if it has none. */
const struct blob *object_rules(struct objects *objects, struct object *object);
/* Sets the rule at an address, and returns the rules' machine; or NULL, as object_rules does. */
const struct arch *object_rule_at(struct objects *objects, struct object *object, uint64_t vaddr,
				  struct deltac_rule *rule);
/* True if object_rule_at would not have to read or decode anything. */
bool object_rule_is_ready(const struct object *object, uint64_t vaddr);
/* Its descriptor, or NULL if that is empty. It warns once if a runtime's frames cannot be read. */
const struct deltac_runtime *object_runtime(struct objects *objects, struct object *object);
struct symbols *object_symbols(struct objects *objects, struct object *object);
/*
 * Names an address of a usable object, as symbolizer_find does. The names last until the next
 * call on the set. False without memory; or, after one warning, if the object is_lost.
 */
bool object_name(struct objects *objects, struct object *object, uint64_t vaddr, bool inlines,
		 struct naming *naming);

#endif
