#include "process/objects.h"

struct object_key {
	struct mapped_file_key file;
	uint64_t version; /* rises each time that the file is found to have been written to */
};

void objects_init(struct objects *objects, struct store *store, const struct target_options *target)
{
	*objects = (struct objects){ .store = store,
				     .target = *target,
				     .known = INTERN_OF(struct object_key) };
	objects->target.save = true;
}

static void object_free(struct object *object)
{
	symbols_free(&object->symbols);
	blob_free(&object->blob);
	image_close(&object->image);
	file_close(&object->file);
	free(object->path);
	free(object);
}

void objects_free(struct objects *objects)
{
	vec_each (object, &objects->list)
		object_free(*object);
	vec_free(&objects->list);
	intern_free(&objects->known);
}

static struct object *add(struct objects *objects, const struct object_key *key, const char *path,
			  struct file *file, const struct deltac_error *failure)
{
	struct object *object = calloc(1, sizeof(*object));

	if (!object)
		return NULL;
	object->file = FILE_CLOSED;
	object->path = strdup(path);
	if (!object->path || !vec_reserve(&objects->list, 1) ||
	    intern_add(&objects->known, key) == INTERN_NONE) {
		object_free(object);
		return NULL;
	}
	object->number = objects->list.len;
	objects->list.at[objects->list.len++] = object;
	if (failure) {
		object->err = *failure;
		return object;
	}
	object->file = *file;
	object->file.path = object->path;
	*file = FILE_CLOSED;
	object->is_usable = image_open(&object->image, &object->file, &object->err);
	return object;
}

struct object *objects_adopt(struct objects *objects, const char *path, struct file *file,
			     const struct deltac_error *failure)
{
	return add(objects, &(struct object_key){ { UINT64_MAX, objects->list.len }, 0 }, path,
		   file, failure);
}

/* An open file keeps its inode, but can be written over, as by cp. */
static bool is_outdated(const struct object *object)
{
	struct deltac_error ignored;

	return object->file.fd < 0 ? object->err.code == DELTAC_SYSTEM
				   : !file_check_unchanged(&object->file, &ignored);
}

struct object *objects_get(struct objects *objects, pid_t pid, const struct mapping *mapping)
{
	struct object_key key = { mapping_file_key(mapping), 0 };
	scoped(file_close) struct file file = FILE_CLOSED;
	struct object *object = NULL;
	struct deltac_error err;
	bool is_open;

	for (uint32_t number; (number = intern_find(&objects->known, &key)) != INTERN_NONE;
	     key.version++)
		object = objects->list.at[number];
	if (object && !is_outdated(object))
		return object;
	is_open = mapping_open(pid, mapping, &file, &err);
	if (!is_open && object && object->file.fd < 0)
		return object;
	object = add(objects, &key, mapping->path, &file, is_open ? NULL : &err);
	if (!object)
		return NULL;
	object->pid = pid;
	object->mapping = *mapping;
	object->mapping.path = object->path;
	if (objects->closes_files)
		file_close(&object->file);
	return object;
}

bool object_reopen(const struct object *object, struct file *file, struct deltac_error *err)
{
	return mapping_open(object->pid, &object->mapping, file, err);
}

const struct blob *object_rules(struct objects *objects, struct object *object)
{
	if (!object->tried_rules &&
	    !(object->is_usable && target_open(objects->store, &object->file, &objects->target,
					       &object->blob, &object->err))) {
		blob_free(&object->blob);
		/* JIT compilers map plain files and shared memory as code. */
		if (object->err.code != DELTAC_WRONG_TYPE)
			warn_about(objects->target.compile.warn, object->path, "no rules: %s",
				   object->err.cause);
	}
	object->tried_rules = true;
	return object->blob.info.arch ? &object->blob : NULL;
}

struct symbols *object_symbols(const struct objects *objects, struct object *object)
{
	if (!object->tried_symbols && object->is_usable)
		symbols_read(&object->symbols, &object->image, &objects->target.compile.debug);
	object->tried_symbols = true;
	return &object->symbols;
}
