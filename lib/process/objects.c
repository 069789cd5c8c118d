/*
 * A VMA's device and inode number find a short list of objects, and the file's status
 * picks among them: those numbers stay when a file is rewritten, and on overlayfs and
 * btrfs different files share them.
 */
#include "process/objects.h"

#include "interp/runtime.h"

struct object_key {
	struct mapped_file_key file;
	uint64_t version; /* counts the objects that share `file` */
};

void objects_init(struct objects *objects, struct store *store, const struct target_options *target)
{
	*objects = (struct objects){ .store = store,
				     .target = *target,
				     .known = INTERN_OF(struct object_key) };
	objects->target.save = true;
}

void object_release(struct object *object)
{
	symbolizer_free(object->symbolizer);
	symbols_free(&object->symbols);
	blob_free(&object->blob);
	image_close(&object->image);
	file_close(&object->file);
	*object = (struct object){ .number = object->number,
				   .path = object->path,
				   .file = object->file,
				   .is_released = true };
}

static void object_free(struct object *object)
{
	object_release(object);
	free(object->path);
	free(object);
}

void objects_free(struct objects *objects)
{
	vec_each (object, &objects->list)
		object_free(*object);
	vec_free(&objects->list);
	intern_free(&objects->known);
	debuginfod_close(&objects->servers);
}

static void take_file(struct object *object, struct file *file, const struct deltac_error *failure)
{
	object->is_released = false;
	if (failure) {
		object->err = *failure;
		return;
	}
	object->file = *file;
	object->file.path = object->path;
	*file = FILE_CLOSED;
	object->is_usable = image_open(&object->image, &object->file, &object->err);
}

static struct object *add(struct objects *objects, const struct object_key *key, const char *path)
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
	return object;
}

struct object *objects_adopt(struct objects *objects, const char *path, struct file *file,
			     const struct deltac_error *failure)
{
	struct object *object =
		add(objects, &(struct object_key){ { UINT64_MAX, objects->list.len }, 0 }, path);

	if (object)
		take_file(object, file, failure);
	return object;
}

/* An open file keeps its inode, but can be written over, as by cp. */
static bool is_outdated(const struct object *object)
{
	struct deltac_error ignored;

	return object->file.fd >= 0 && !file_check_unchanged(&object->file, &ignored);
}

/*
 * The latest object for a file with this status; or with none, for a file of the mapping's
 * name. It leaves key->version at the first that is free.
 */
static struct object *find(const struct objects *objects, struct object_key *key,
			   const struct mapping *mapping, const struct stat *status)
{
	struct object *found = NULL;
	uint32_t number;

	for (key->version = 0; (number = intern_find(&objects->known, key)) != INTERN_NONE;
	     key->version++) {
		struct object *object = objects->list.at[number];

		if (status ? is_same_version(&object->file.stat, status)
			   : strncmp(object->path, mapping->path,
				     length_undeleted(mapping->path)) == 0)
			found = object;
	}
	return found;
}

struct object *objects_get(struct objects *objects, pid_t pid, const struct mapping *mapping)
{
	struct object_key key = { mapping_file_key(mapping), 0 };
	scoped(file_close) struct file file = FILE_CLOSED;
	struct object *object = NULL;
	struct deltac_error err;
	struct stat status;
	bool is_open;

	if (!mapping->inode || mapping_stat(pid, mapping, &status))
		object = find(objects, &key, mapping, mapping->inode ? &status : NULL);
	if (object && !object->is_released)
		return object;
	is_open = mapping_open(pid, mapping, &file, &err);
	object = find(objects, &key, mapping, is_open && mapping->inode ? &file.stat : NULL);
	if (object && !object->is_released && (is_open || !is_outdated(object)))
		return object;
	if (!object || !object->is_released)
		object = add(objects, &key, mapping->path);
	if (!object)
		return NULL;
	if (is_open && mapping->inode)
		file_await_tick(&file);
	take_file(object, &file, is_open ? NULL : &err);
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

const struct deltac_runtime *object_runtime(const struct objects *objects, struct object *object)
{
	struct deltac_error err;

	if (!object->tried_runtime && object->is_usable &&
	    !runtime_find(&object->image, &object->runtime, &err))
		warn_about(objects->target.compile.warn, object->path, "%s", err.cause);
	object->tried_runtime = true;
	return object->runtime.interpreter ? &object->runtime : NULL;
}

struct symbols *object_symbols(const struct objects *objects, struct object *object)
{
	if (!object->tried_symbols && object->is_usable)
		symbols_read(&object->symbols, &object->image, &objects->target.compile.debug);
	object->tried_symbols = true;
	return &object->symbols;
}

bool object_name(struct objects *objects, struct object *object, uint64_t vaddr, bool inlines,
		 struct naming *naming)
{
	const struct compile_options *options = &objects->target.compile;
	const struct debug_sources sources = { &options->debug, &objects->servers, options->warn };

	if (!object->symbolizer)
		object->symbolizer = symbolizer_new(&object->image, object->path, &sources);
	return object->symbolizer && symbolizer_find(object->symbolizer, vaddr, inlines, naming);
}
